"""Upright pictures of both eyes. The left is mirrored, so that one network reads either."""

from typing import NamedTuple

import numpy as np

from facefit.geometry.similarity import Points, align
from facefit.imaging.contrast import standardize_by_core
from facefit.imaging.pyramid import Pyramid, warp_into
from facefit.runtime.kernel import Array, Floats, kernel
from facefit.runtime.simd.lanes import LANES

EYE_DISTANCE = 64.0
"""Millimetres, which sets the scale of every patch."""

_WIDTH, _HEIGHT = 48.0, 34.0  # Millimetres. A patch has as many rows as columns, so the lids get the finer ones.
_SOFTNESS = 0.15


class EyePlaces(NamedTuple):
    """Where the subject's right and left eye are in an image."""

    centres: Points
    step: complex
    """One millimetre from the right eye towards the left."""

    def to_image(self, offsets: Points) -> Points:
        """From a place in each patch, in millimetres from its middle."""
        return self.centres + self.step * left_mirrored(offsets)

    def to_patches(self, points: Points) -> Points:
        return left_mirrored((points - self.centres) / self.step)


def left_mirrored(pair: Points) -> Points:
    """Between the upright face's directions and the patches', either way."""
    return np.array([pair[0], -pair[1].conjugate()])


@kernel
def locate_eyes(mean: Points, points: Points, eyes: Array) -> EyePlaces:
    """`eyes` has a row of indices for each. The whole shape sets the scale, since a turn brings the eyes together."""
    centres, across = np.zeros(2, np.complex128), 0j
    for index in range(eyes.shape[1]):
        across += (mean[eyes[1, index]] - mean[eyes[0, index]]) * (1 / eyes.shape[1])
        for eye in range(2):
            centres[eye] += points[eyes[eye, index]] * (1 / eyes.shape[1])
    return EyePlaces(centres, align(mean, points).axis * across * (1 / EYE_DISTANCE))


@kernel
def eye_patches(image: Pyramid, centres: Points, step: complex, side: int) -> Floats:
    """(2, side, side, 1), standardised."""
    area = side * side
    patches = np.empty(2 * area + LANES, np.float32)
    for eye in range(2):
        across, down = step * ((1 - 2 * eye) * _WIDTH / side), step * (1j * _HEIGHT / side)
        warp_into(patches, eye * area, image, centres[eye], across, down, side, side)
        standardize_by_core(patches[eye * area : (eye + 1) * area].reshape(side, side), side * 3 // 4, _SOFTNESS)
    return patches[:-LANES].reshape(2, side, side, 1)
