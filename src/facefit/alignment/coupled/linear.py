"""Gou and Ji's coupled cascade regression: SIFT descriptors and linear regressors."""

from dataclasses import astuple, dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.alignment.coupled.coupling import couple, state_of, updated_parameters, updated_points
from facefit.alignment.features.sift import ORIENTATIONS, SCALE_FIELDS, DescriptorScale, describe, orientation_integral
from facefit.alignment.locator import Locator, PackedLocators, initial_face
from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.similarity import Points, Similarity, align
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Array, Doubles, Floats, kernel, pretyped
from facefit.runtime.layers.dense import Dense, PackedDense, joined, multiply, stacked, unstacked
from facefit.runtime.odds import probability

_STAGES_FROM_A_SHAPE = 5
_STAGE_FIELDS = [*SCALE_FIELDS, ("parameter_rate", np.float64), ("point_rate", np.float64)]


@dataclass(frozen=True, eq=False)
class Stage:
    scale: DescriptorScale
    reduction: Dense
    """Each landmark's descriptor to its principal components."""
    regressors: Dense
    """R and Q side by side (equations 3 and 7), from those components and the current state."""
    parameter_rate: float
    """The paper's eta."""
    point_rate: float
    """The paper's xi."""


class Step(NamedTuple):
    """A face after some stages."""

    points: Points
    parameters: Doubles
    frame: Similarity | None = None
    """Of the last stage's view."""
    confidence_features: Floats = np.empty(0, np.float32)
    """The last stage's input, and the size of its update, which is small in a settled fit."""


class _PackedCascade(NamedTuple):
    mean: Points
    table: Floats
    """The 3D model's."""
    stages: Array
    """A record of `_STAGE_FIELDS` for each."""
    reductions: PackedDense
    regressors: PackedDense


@dataclass(frozen=True, eq=False)
class LinearCascade:
    shape: ShapeModel
    locators: tuple[Locator, ...] = ()
    stages: tuple[Stage, ...] = ()
    confidence_head: Dense | None = None
    """The log odds of a good fit, from `Step.confidence_features`."""

    def __post_init__(self) -> None:
        sizes = {(stage.reduction.weights.shape, stage.regressors.weights.shape) for stage in self.stages}
        if len(sizes) > 1 or any(stage.regressors.biases.size < self.shape.state_size for stage in self.stages):
            raise ValueError("the cascade's parts do not match")

    def fit_box(self, image: Pyramid, start: Similarity) -> Fit:
        return self._finish(self.run(image, self.start(image, start)))

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        step = Step(*self.shape.relaxed(start.points, start.parameters))
        return self._finish(self.run(image, step, first=max(len(self.stages) - _STAGES_FROM_A_SHAPE, 0)))

    def trace(self, image: Pyramid, start: Similarity) -> list[Step]:
        """The face before the first stage, and after each."""
        return [self.run(image, self.start(image, start), count=count) for count in range(len(self.stages) + 1)]

    def start(self, image: Pyramid, frame: Similarity) -> Step:
        return Step(*initial_face(image, frame, self.shape.mean_points, self.shape.mean_parameters, self._locators))

    def run(self, image: Pyramid, step: Step, first: int = 0, count: int | None = None) -> Step:
        """The stages from `first` on, of the first `count`."""
        last = len(self.stages) if count is None else count
        return Step(*_run(image, step.points, step.parameters, first, last, self._packed))

    @cached_property
    def _locators(self) -> PackedLocators:
        return PackedLocators.of(self.locators)

    @cached_property
    def _packed(self) -> _PackedCascade:
        records = [(*astuple(each.scale), each.parameter_rate, each.point_rate) for each in self.stages]
        reductions, regressors = [each.reduction for each in self.stages], [each.regressors for each in self.stages]
        layers = stacked(reductions), stacked(regressors)
        stages = np.array(records, _STAGE_FIELDS)
        return pretyped(_PackedCascade(self.shape.mean_points, self.shape.table, stages, *layers))

    def _finish(self, step: Step) -> Fit:
        confidence = probability(self.confidence_head(step.confidence_features)[0]) if self.confidence_head else 1.0
        return Fit(step.points, step.parameters if len(step.parameters) else None, confidence)


@kernel
def _run(
    image: Pyramid, points: Points, parameters: Doubles, first: int, last: int, cascade: _PackedCascade
) -> tuple[Points, Doubles, Similarity, Floats]:
    """Algorithm 2, from the landmarks x and the 3D parameters p."""
    mean, table, stages, reductions, regressors = cascade
    integral, frame, face_size = np.zeros((2, 2, ORIENTATIONS), np.float32), align(mean, points), 1.0
    inputs = update = np.empty(0, np.float32)
    for t in range(first, last):
        # The features Φ(x, I), in an upright view of the face. A stage may read that of the stage before.
        stage = stages[t]
        if stage["face_size"]:
            frame, face_size = align(mean, points), stage["face_size"]
            integral = orientation_integral(image, frame, stage["span"], face_size)
        descriptors = describe(integral, frame, face_size, points, stage["cell"])
        state = state_of(points, parameters, frame)
        inputs = joined(multiply(descriptors, unstacked(reductions, t)), state)

        # The regressions Δx = R(Φ) and Δp = Q(Φ), of equations 3 and 7. They share their input, and so one product.
        update = multiply(inputs, unstacked(regressors, t))
        # Step 1: x* = x + Δx.
        points = updated_points(state, update, len(points), frame)
        # Step 2: p* = p + Δp.
        parameters = updated_parameters(state, update, len(points), frame)
        # Step 3: draw x* and the projection g(p*) together.
        couple(points, parameters, table, stage["parameter_rate"], stage["point_rate"])
    for index in range(len(update)):
        update[index] = abs(update[index])
    return points, parameters, frame, joined(inputs, update)
