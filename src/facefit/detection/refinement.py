"""The detector's second stage: a network that reads each proposal upright, scores it and corrects its box."""

import cmath
import math

import numpy as np

from facefit.detection.candidates import Candidates
from facefit.geometry.similarity import Points
from facefit.imaging.pyramid import Pyramid, standardize, warp_into
from facefit.runtime.kernel import Doubles, Floats, kernel
from facefit.runtime.layers.network import Network
from facefit.runtime.simd.lanes import LANES

REFINER_SIDE, REFINER_FACE = 40, 22
"""The side of the picture that the refiner reads, and of the face in it."""
_BATCH = 64  # Views refined at once, which bounds memory in a crowd.


@kernel
def _views(image: Pyramid, centres: Points, axes: Points, mirrored: bool) -> Floats:
    area = REFINER_SIDE * REFINER_SIDE
    views = np.empty(len(centres) * area + LANES, np.float32)
    for index in range(len(centres)):
        step = axes[index] * (1 / REFINER_FACE)
        across = -step if mirrored else step
        warp_into(views, index * area, image, centres[index], across, 1j * step, REFINER_SIDE, REFINER_SIDE)
        standardize(views[index * area : (index + 1) * area].reshape(REFINER_SIDE, REFINER_SIDE))
    return views[:-LANES].reshape(len(centres), REFINER_SIDE, REFINER_SIDE, 1)


def refine(network: Network, image: Pyramid, candidates: Candidates, mirrored: bool = False) -> Candidates:
    """Score each candidate from a view of its own, and correct its position, size and roll."""
    refined = Candidates(candidates.centres.copy(), candidates.axes.copy(), np.empty(len(candidates.centres)))
    for first in range(0, len(refined.centres), _BATCH):
        centres, axes, logits = refined.take(slice(first, first + _BATCH))
        _correct(centres, axes, logits, network(_views(image, centres, axes, mirrored))[0], -1 if mirrored else 1)
    return refined


@kernel
def _correct(centres: Points, axes: Points, logits: Doubles, outputs: Floats, side: int) -> None:
    """In place, by the refiner's outputs. `side` is -1 if it saw mirrored views."""
    for index in range(len(centres)):
        logits[index], right, down, log_size, cosine, sine = outputs[index, 0, 0, :6]
        centres[index] += axes[index] * complex(side * right, down)
        axes[index] *= cmath.rect(math.exp(log_size), math.atan2(side * sine, cosine))
