"""A Kalman filter on the landmarks that holds a still face still, and lets go at once when it moves.

Each point is a random walk. Its process noise is small until the measurements of its part of the
face, taken together, leave what measurement noise can explain; the excess then counts as motion.
So a blink or a spoken word passes at full depth, and lag is never more than the noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.compute.kernel import Array, Doubles, kernel
from facefit.geometry.placement import Points
from facefit.geometry.shapes import ShapeModel

# Jaw, brows, nose, each eye, mouth. Noise is a share of the face's size, plus a little of a pixel.
_PARTS = np.repeat(np.arange(6), [17, 10, 9, 6, 6, 20])
_NOISE = np.array([0.0042, 0.003, 0.0022, 0.002, 0.002, 0.0024])
_NOISE_PIXELS = 0.12
_DRIFT = 0.2  # The variance that a resting point gains in a second, in measurement variances.


class Estimate(NamedTuple):
    points: Points
    variances: Doubles
    gained: Doubles
    """The process noise between the frame before and this one."""


def parts_of(shape: ShapeModel) -> Array:
    """The part of the face that each point moves with. Points of unknown meaning are all one part."""
    return _PARTS[shape.nearest_ibug] if shape.face_model else np.ones(shape.count, _PARTS.dtype)


def filter_points(before: Estimate | None, fit: Fit, parts: Array, size: float, elapsed: float) -> Estimate:
    """The causal estimate, from the last one and a fit made `elapsed` seconds after it."""
    if before is None:  # As if last seen an age ago.
        before, elapsed = Estimate(fit.points, np.zeros(len(fit.points)), np.zeros(len(fit.points))), 1e9
    visibility = np.ones(len(fit.points)) if fit.visibility is None else fit.visibility
    return Estimate(*_update(before.points, before.variances, fit.points, visibility, parts, size, elapsed))


@kernel
def _update(
    before: Points, variances: Doubles, measured: Points, visibility: Doubles, parts: Array, size: float, elapsed: float
) -> tuple[Points, Doubles, Doubles]:
    count = len(measured)
    noise, surprise = np.empty(count), np.empty(count)
    part_surprise, members, overall = np.zeros(len(_NOISE)), np.zeros(len(_NOISE)), 0.0
    for index in range(count):
        noise[index] = ((_NOISE[parts[index]] * size) ** 2 + _NOISE_PIXELS**2) * (4 - 3 * visibility[index])
        gap = measured[index] - before[index]
        surprise[index] = (gap.real**2 + gap.imag**2) / noise[index]
        part_surprise[parts[index]] += surprise[index]
        members[parts[index]] += 1
        overall += surprise[index] / count
    points, after, gained = np.empty(count, np.complex128), np.empty(count), np.empty(count)
    for index in range(count):
        # The fewer the points that show it, the larger a change must be to count.
        part = part_surprise[parts[index]] / members[parts[index]]
        motion = max(overall - 1.5, part - 2.5, surprise[index] - 6, 0.0)
        gained[index] = noise[index] * (_DRIFT * elapsed + motion * (0.3 + 0.1 * motion))
        expected = variances[index] + gained[index]
        gain = expected / (expected + noise[index])
        points[index], after[index] = before[index] + gain * (measured[index] - before[index]), gain * noise[index]
    return points, after, gained


def smooth_backwards(estimates: Sequence[Estimate]) -> list[Points]:
    """Each frame's points in the light of the later ones too (Rauch, Tung and Striebel)."""
    smoothed = [estimates[-1].points]
    for estimate, following in zip(estimates[-2::-1], estimates[:0:-1], strict=True):
        pull = estimate.variances / (estimate.variances + following.gained)
        smoothed.append(estimate.points + pull * (smoothed[-1] - estimate.points))
    return smoothed[::-1]
