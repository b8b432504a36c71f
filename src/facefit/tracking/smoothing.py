"""Kalman filters that hold a still face still and pass its true movements, however small or noisy.

The landmarks are split into channels: the face's place, its size and roll, its turn in depth, and what is left of
each point. A whole head's movement stands out from the noise long before any one point's does. Each channel is a
random walk, whose process noise rises as soon as its recent innovations, with its group's, keep to one side.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.schemes import IBUG_68, per_point
from facefit.geometry.similarity import Points
from facefit.morphable.model import FACE_MILLIMETRES
from facefit.runtime.kernel import Array, Doubles, helper, kernel

_CENTRE, _AXIS, _TURN, _MODES = range(4)
_PARTS = _MODES + per_point(jaw=0, brows=1, nose=2, eyes=3, mouth=4)
_PARTS[list(IBUG_68.left_eye)] = _GROUPS = _MODES + 5  # One eye can wink.

# Most of a point's uncertainty is the same from frame to frame. The share of its variance that is not, its
# jitter, is learned from the fits themselves. The larger that is, the more of it lasts for several frames.
_USUAL_JITTER, _JITTER_SECONDS, _LASTING = 0.05**2, 1.5, 0.4
_MODE_NOISE = (0.3, 2.5, 9.0)  # Variances, in those of one point.
_DRIFT = 0.3  # The process noise of a resting channel in a second, in measurement variances.
_INNOVATION_WEIGHT = 0.4  # Of the latest, in their running mean.
_MODE_GATE, _PART_GATE = 5.0, 3.7  # The mean squared innovation that noise can explain.
_MOTION_GAIN, _MOTION_SQUARED_GAIN = 2.0, 0.1  # From the excess over a gate to process noise.
_MOTION_SECONDS = 0.04  # In which an excess is forgotten.
_SHARED_MOTION = 0.04  # Of the head's, which every point takes on.
_AN_AGE = 1e9  # Seconds, after which nothing of an earlier state counts.


class FilterState(NamedTuple):
    means: Array
    variances: Doubles
    process_noise: Doubles
    """Between the frame before and this one."""


class _Memory(NamedTuple):
    """What a landmark filter keeps beside its state, and changes in place."""

    recent: Points
    """Rows of the last measurements, those before them, and the running mean of the innovations."""
    excess: Doubles
    """Each group's."""
    jitter: Doubles
    """Its log, and the frames that it is from."""


class Channels:
    """The split of one landmark model's shapes."""

    def __init__(self, shape: ShapeModel) -> None:
        if shape.face_model:
            depths, parts = shape.face_model.mean[shape.nearest_ibug, 2], _PARTS[shape.nearest_ibug]
        else:  # A bowl will do.
            depths, parts = FACE_MILLIMETRES * np.abs(shape.mean_points) ** 2, np.full(shape.count, _MODES)
        self.modes = np.array([np.ones(shape.count), shape.mean_points, (depths - depths.mean()) / FACE_MILLIMETRES])
        self.solver = np.ascontiguousarray(np.linalg.pinv(self.modes.T, rtol=1e-4))
        self.groups = np.concatenate([np.arange(_MODES), parts])

    def points_of(self, state: FilterState) -> Points:
        return _joined(state.means, self.modes)


class LandmarkFilter:
    """For one unbroken run of a face's fits."""

    def __init__(self, channels: Channels) -> None:
        count = len(channels.groups)
        self._split = channels.modes, channels.solver, channels.groups
        self._state = FilterState(np.zeros(count, np.complex128), np.zeros(count), np.zeros(count))
        self._memory = _Memory(np.zeros((3, count), np.complex128), np.zeros(_GROUPS + 1), np.zeros(2))

    def __call__(self, points: Points, uncertainty: Doubles, visibility: Doubles, elapsed: float) -> FilterState:
        """The causal estimate, from a fit made `elapsed` seconds after the last."""
        before = self._state.means, self._state.variances, *self._memory
        self._state = FilterState(*_update(*before, points, uncertainty, visibility, *self._split, elapsed))
        return self._state


@helper
def _split(points: Points, modes: Points, solver: Points) -> Points:
    """All but the first two are in the face's frame."""
    channels = np.zeros(_MODES + len(points), np.complex128)
    for mode in range(_MODES):
        for index in range(len(points)):
            channels[mode] += solver[mode, index] * points[index]
    to_face = 1 / (channels[_AXIS] + 1e-9)
    channels[_TURN] *= to_face
    for index in range(len(points)):
        in_face = (points[index] - channels[_CENTRE]) * to_face
        channels[_MODES + index] = in_face - modes[_AXIS, index] - channels[_TURN] * modes[_TURN, index]
    return channels


@kernel
def _joined(channels: Points, modes: Points) -> Points:
    points = np.empty(modes.shape[1], np.complex128)
    for index in range(len(points)):
        in_face = channels[_MODES + index] + modes[_AXIS, index] + channels[_TURN] * modes[_TURN, index]
        points[index] = channels[_CENTRE] + channels[_AXIS] * in_face
    return points


@helper
def _squared(value: complex) -> float:
    return value.real**2 + value.imag**2


@helper
def _learn_jitter(jitter: Doubles, measured: Points, recent: Points, uncertainties: Doubles, elapsed: float) -> float:
    """From the points' second differences. Their geometric mean heeds neither a blink nor speech."""
    jitter[1] += 1
    if jitter[1] > 2:
        logs = 0.0
        for index in range(_MODES, len(measured)):
            bend = _squared(measured[index] - 2 * recent[0, index] + recent[1, index]) / 6
            logs += math.log(bend / uncertainties[index] / _USUAL_JITTER + 0.004) + np.euler_gamma
        weight = max(1 / (jitter[1] - 1.5), min(elapsed / _JITTER_SECONDS, 1))
        jitter[0] += weight * (logs / (len(measured) - _MODES) - jitter[0])
    return _USUAL_JITTER * math.exp(jitter[0] + _LASTING * max(jitter[0], 0))


@kernel
def _update(
    before: Points,
    variances: Doubles,
    recent: Points,
    excess: Doubles,
    jitter: Doubles,
    points: Points,
    uncertainty: Doubles,
    visibility: Doubles,
    modes: Points,
    solver: Points,
    groups: Array,
    elapsed: float,
) -> tuple[Points, Doubles, Doubles]:
    measured, is_first = _split(points, modes, solver), jitter[1] == 0
    count, area, precision = len(measured), _squared(measured[_AXIS]) + 1e-9, 0.0
    squares = np.empty(count)  # Of the uncertainties.
    for index in range(len(points)):
        squares[_MODES + index] = uncertainty[index] ** 2 / area + 1e-12
        precision += 1 / squares[_MODES + index]
    for mode in range(_MODES):
        squares[mode] = _MODE_NOISE[mode] * len(points) / precision * (1 if mode == _TURN else area)
    share = _learn_jitter(jitter, measured, recent, squares, elapsed)

    noise, innovations, sizes = np.empty(count), np.zeros(len(excess)), np.zeros(len(excess))
    for index in range(count):
        # All of a hidden point's uncertainty is noise, so it keeps the place that it had in the face.
        noise[index] = squares[index] * (share + ((1 - visibility[index - _MODES]) ** 2 if index >= _MODES else 0))
        innovation = 0 if is_first else measured[index] - before[index]
        recent[1, index], recent[0, index] = recent[0, index], measured[index]
        recent[2, index] += _INNOVATION_WEIGHT * (innovation - recent[2, index])
        innovations[groups[index]] += _squared(recent[2, index]) / noise[index] * (2 / _INNOVATION_WEIGHT - 1)
        sizes[groups[index]] += 1
    for group in range(len(excess)):
        over = innovations[group] / max(sizes[group], 1) - (_MODE_GATE if group < _MODES else _PART_GATE)
        excess[group] = max(excess[group] * math.exp(-elapsed / _MOTION_SECONDS), over)

    means, after, process_noise = np.empty(count, np.complex128), np.empty(count), np.empty(count)
    shared = _SHARED_MOTION * max(excess[_CENTRE], excess[_AXIS], excess[_TURN])
    for index in range(count):
        motion = max(excess[groups[index]], shared)
        moved = _AN_AGE if is_first else _DRIFT * elapsed + motion * (_MOTION_GAIN + _MOTION_SQUARED_GAIN * motion)
        process_noise[index] = share * squares[index] * moved
        gain = 1 - noise[index] / (variances[index] + process_noise[index] + noise[index]) * (not is_first)
        means[index], after[index] = before[index] + gain * (measured[index] - before[index]), gain * noise[index]
    return means, after, process_noise


def filter_measurements(before: FilterState | None, values: Doubles, seconds: Doubles, elapsed: float) -> FilterState:
    """For estimators' measurements: random walks of unit noise, each smoothed over its `seconds`."""
    means, variances, _ = before or (np.full(len(values), np.nan), values, None)
    return FilterState(*_update_measurements(means, variances, values, seconds, elapsed))


@kernel
def _update_measurements(
    before: Doubles, variances: Doubles, values: Doubles, seconds: Doubles, elapsed: float
) -> tuple[Doubles, Doubles, Doubles]:
    means, gains, process_noise = values.copy(), np.ones(len(values)), np.full(len(values), np.inf)
    for index in range(len(values)):
        if seconds[index] and not np.isnan(before[index] + values[index]):
            process_noise[index] = (elapsed / seconds[index]) ** 2
            gains[index] = 1 - 1 / (variances[index] + process_noise[index] + 1)
            means[index] = before[index] + gains[index] * (values[index] - before[index])
    return means, gains, process_noise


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
