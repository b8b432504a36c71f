"""A Kalman filter on the landmarks that holds a still face still, and lets go at once when it moves.

Each point is a random walk. Its process noise is small until the measurements of its part of the
face, taken together, leave what measurement noise can explain; the excess then counts as motion.
So a blink or a spoken word passes at full depth, and lag is never more than the noise.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.schemes import IBUG_68, PARTS, per_point
from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Array, Doubles, kernel

# A point's measurement noise is a share of the face's size, plus a little of a pixel.
_NOISE = per_point(jaw=0.0042, brows=0.003, nose=0.0022, eyes=0.002, mouth=0.0024)
_NOISE_PIXELS = 0.12
_HIDDEN_NOISE = 3  # Further variances, for a point that cannot be seen.
_PART = per_point(jaw=0, brows=1, nose=2, eyes=3, mouth=4)
_PART[list(IBUG_68.left_eye)] = 5  # One eye can wink.
_PART_COUNT = 6
_DRIFT = 0.2  # The process noise of a resting point in a second, in measurement variances.
# The mean normalised innovation that noise can explain. The fewer points show a change, the larger it must be.
_FACE_GATE, _PART_GATE, _POINT_GATE = 1.5, 2.5, 6.0
_MOTION_GAIN, _MOTION_SQUARED_GAIN = 0.3, 0.1  # From the excess over a gate to process noise.
_AN_AGE = 1e9  # Seconds, after which nothing of an earlier state counts.


class FilterState(NamedTuple):
    means: Array
    variances: Doubles
    process_noise: Doubles
    """Between the frame before and this one."""


def nearest_ibug(shape: ShapeModel) -> Array:
    """The iBUG point that each point moves like. Points of unknown meaning all move like a brow."""
    return shape.nearest_ibug if shape.face_model else np.full(shape.count, PARTS["brows"][0])


def filter_points(before: FilterState | None, fit: Fit, ibug: Array, size: float, elapsed: float) -> FilterState:
    """The causal estimate, from the last one and a fit made `elapsed` seconds after it."""
    if before is None:
        before, elapsed = _unfiltered(fit.points), _AN_AGE
    visibility = np.ones(len(fit.points)) if fit.visibility is None else fit.visibility
    return FilterState(*_update(before.means, before.variances, fit.points, visibility, ibug, size, elapsed))


def filter_measurements(before: FilterState | None, values: Doubles, seconds: Doubles, elapsed: float) -> FilterState:
    """The same for estimators' measurements: random walks of unit noise, each smoothed over its `seconds`."""
    before = before or _unfiltered(np.full(len(values), np.nan))
    is_unbroken = ~np.isnan(before.means + values)
    process_noise = (np.where(is_unbroken, elapsed, _AN_AGE) / (seconds + 1 / _AN_AGE)) ** 2
    gain = (before.variances + process_noise) / (before.variances + process_noise + 1)
    means = np.where(is_unbroken, before.means + gain * (values - before.means), values)
    return FilterState(means, gain, process_noise)


def _unfiltered(values: Array) -> FilterState:
    return FilterState(values, np.zeros(len(values)), np.zeros(len(values)))


@kernel
def _update(
    before: Points, variances: Doubles, measured: Points, visibility: Doubles, ibug: Array, size: float, elapsed: float
) -> tuple[Points, Doubles, Doubles]:
    count = len(measured)
    noise, innovations = np.empty(count), np.empty(count)  # The latter squared, and in units of the former.
    part_sums, part_sizes, overall = np.zeros(_PART_COUNT), np.zeros(_PART_COUNT), 0.0
    for index in range(count):
        noise[index] = (_NOISE[ibug[index]] * size) ** 2 + _NOISE_PIXELS**2
        noise[index] *= 1 + _HIDDEN_NOISE * (1 - visibility[index])
        gap = measured[index] - before[index]
        innovations[index] = (gap.real**2 + gap.imag**2) / noise[index]
        part_sums[_PART[ibug[index]]] += innovations[index]
        part_sizes[_PART[ibug[index]]] += 1
        overall += innovations[index] / count
    points, after, process_noise = np.empty(count, np.complex128), np.empty(count), np.empty(count)
    for index in range(count):
        part = part_sums[_PART[ibug[index]]] / part_sizes[_PART[ibug[index]]]
        motion = max(overall - _FACE_GATE, part - _PART_GATE, innovations[index] - _POINT_GATE, 0.0)
        moved = motion * (_MOTION_GAIN + _MOTION_SQUARED_GAIN * motion)
        process_noise[index] = noise[index] * (_DRIFT * elapsed + moved)
        predicted = variances[index] + process_noise[index]
        gain = predicted / (predicted + noise[index])
        points[index], after[index] = before[index] + gain * (measured[index] - before[index]), gain * noise[index]
    return points, after, process_noise


def smooth_backwards(states: Sequence[FilterState]) -> list[FilterState]:
    """Each frame's means in the light of the later ones too (Rauch, Tung and Striebel)."""
    smoothed = list(states[-1:])
    for following, state in pairwise(reversed(states)):
        means = _step_back(state.means, state.variances, smoothed[-1].means, following.process_noise)
        smoothed.append(FilterState(means, state.variances, state.process_noise))
    return smoothed[::-1]


@kernel
def _step_back(means: Array, variances: Doubles, later: Array, process_noise: Doubles) -> Array:
    result = means.copy()
    for index in range(len(means)):
        if not np.isnan(later[index]):  # Nothing is carried across a measurement that is missing.
            gain = variances[index] / (variances[index] + process_noise[index])
            result[index] += gain * (later[index] - means[index])
    return result
