"""Gou and Ji's coupled cascade regression: SIFT descriptors and linear regressors."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit, probability
from facefit.alignment.cascade import Locator, PackedLocators, packed_locators, start_on
from facefit.alignment.coupling import advance, state_of
from facefit.alignment.sift import ORIENTATIONS, Sampling, describe, orientation_integral
from facefit.compute.kernel import Doubles, Floats, kernel
from facefit.geometry.placement import Placement, Points, align
from facefit.geometry.shapes import ShapeModel
from facefit.imaging.pyramid import Pyramid
from facefit.layers.dense import Dense, Packed, joined, multiply, stacked

_STAGES_FROM_A_SHAPE = 5


@dataclass(frozen=True, eq=False)
class Stage:
    sampling: Sampling
    reduction: Dense
    """Each landmark's descriptor to its principal components."""
    regressors: Dense
    """R and Q side by side (equations 3 and 7), from those components and the current state."""
    parameter_rate: float
    point_rate: float


class Step(NamedTuple):
    """A face after some stages."""

    points: Points
    parameters: Doubles
    frame: Placement | None = None
    """Of the last stage's view."""
    evidence: Floats = np.empty(0, np.float32)
    """What the judge reads: the last stage's input, and the size of its update, which is small in a settled fit."""


@dataclass(frozen=True, eq=False)
class LinearCascade:
    shape: ShapeModel
    locators: tuple[Locator, ...] = ()
    stages: tuple[Stage, ...] = ()
    judge: Dense | None = None
    """The log odds of a good fit, from the last stage's evidence."""

    def __post_init__(self) -> None:
        sizes = {(stage.reduction.weights.shape, stage.regressors.weights.shape) for stage in self.stages}
        if len(sizes) > 1 or any(stage.regressors.biases.size < self.shape.state_size for stage in self.stages):
            raise ValueError("the cascade's parts do not match")

    def fit_box(self, image: Pyramid, start: Placement) -> Fit:
        return self._finish(self.run(image, self.start(image, start)))

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        step = Step(*self.shape.relaxed(start.points, start.parameters))
        return self._finish(self.run(image, step, first=max(len(self.stages) - _STAGES_FROM_A_SHAPE, 0)))

    def trace(self, image: Pyramid, start: Placement) -> list[Step]:
        """The face before the first stage, and after each."""
        return [self.run(image, self.start(image, start), count=count) for count in range(len(self.stages) + 1)]

    def start(self, image: Pyramid, frame: Placement) -> Step:
        return Step(*start_on(image, frame, self.shape.mean_points, self.shape.mean_parameters, self._locators))

    def run(self, image: Pyramid, step: Step, first: int = 0, count: int | None = None) -> Step:
        """The stages from `first` on, of the first `count`."""
        last = len(self.stages) if count is None else count
        return Step(*_run(image, step.points, step.parameters, first, last, *self._packed))

    @cached_property
    def _locators(self) -> PackedLocators:
        return packed_locators(self.locators)

    @cached_property
    def _packed(self) -> tuple[Points, Floats, Doubles, Packed, Packed]:
        settings = [(*astuple(stage.sampling), stage.parameter_rate, stage.point_rate) for stage in self.stages]
        layers = stacked([each.reduction for each in self.stages]), stacked([each.regressors for each in self.stages])
        return self.shape.mean_points, self.shape.table, np.array(settings, np.float64).reshape(-1, 5), *layers

    def _finish(self, step: Step) -> Fit:
        confidence = probability(self.judge(step.evidence)[0]) if self.judge else 1.0
        return Fit(step.points, step.parameters if len(step.parameters) else None, confidence)


@kernel
def _run(
    image: Pyramid,
    points: Points,
    parameters: Doubles,
    first: int,
    last: int,
    mean: Points,
    table: Floats,
    settings: Doubles,
    reductions: Packed,
    regressors: Packed,
) -> tuple[Points, Doubles, Placement, Floats]:
    sums, frame, viewed_size = np.zeros((2, 2, ORIENTATIONS), np.float32), align(mean, points), 1.0
    inputs = update = np.empty(0, np.float32)
    for stage in range(first, last):
        face_size, cell, span, parameter_rate, point_rate = settings[stage]
        if face_size:
            frame, viewed_size = align(mean, points), face_size
            sums = orientation_integral(image, frame, span, face_size)
        features = multiply(
            describe(sums, frame, viewed_size, points, cell), reductions[0][stage], reductions[1][stage]
        )
        state = state_of(points, parameters, frame)
        inputs = joined(features, state)
        update = multiply(inputs, regressors[0][stage], regressors[1][stage])
        points, parameters = advance(state, update, len(points), frame, table, parameter_rate, point_rate)
    for index in range(len(update)):
        update[index] = abs(update[index])
    return points, parameters, frame, joined(inputs, update)
