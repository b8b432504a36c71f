"""Gou and Ji's coupled cascade regression: SIFT descriptors and linear regressors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit, probability
from facefit.alignment.cascade import Locator, locate
from facefit.alignment.coupling import advance, state_of
from facefit.alignment.sift import Gradients, Sampling, describe
from facefit.compute.kernel import Doubles, Floats
from facefit.geometry.placement import Placement, Points
from facefit.geometry.shapes import ShapeModel
from facefit.imaging.pyramid import Pyramid
from facefit.layers.dense import Dense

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
    """A face between two stages."""

    points: Points
    parameters: Doubles
    gradients: Gradients | None = None
    evidence: tuple[Floats, ...] = ()
    """The last stage's input and update."""


@dataclass(frozen=True, eq=False)
class LinearCascade:
    shape: ShapeModel
    locators: tuple[Locator, ...] = ()
    stages: tuple[Stage, ...] = ()
    judge: Dense | None = None
    """The log odds of a good fit, from the last stage's evidence."""

    def __post_init__(self) -> None:
        if any(stage.regressors.biases.size < self.shape.state_size for stage in self.stages):
            raise ValueError("the cascade's parts do not match")

    def fit_box(self, image: Pyramid, start: Placement) -> Fit:
        return self._finish(self.run(image, self.start(image, start), self.stages))

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        step = Step(*self.shape.relaxed(start.points, start.parameters))
        return self._finish(self.run(image, step, self.stages[-_STAGES_FROM_A_SHAPE:]))

    def trace(self, image: Pyramid, start: Placement) -> Iterator[Step]:
        """The face before the first stage, and after each."""
        yield (step := self.start(image, start))
        for stage in self.stages:
            yield (step := self.run(image, step, [stage]))

    def start(self, image: Pyramid, frame: Placement) -> Step:
        """The mean face, laid on the located box."""
        return Step(*self.shape.mean_face(locate(self.locators, image, frame)))

    def observe(self, image: Pyramid, step: Step, sampling: Sampling) -> tuple[Gradients, Floats, Floats]:
        """The view, the descriptors at the current points, and the current state."""
        gradients = step.gradients
        if sampling.face_size or gradients is None:
            gradients = sampling.gradients(image, self.shape.frame_of(step.points))
        descriptors = describe(*gradients, step.points, sampling.cell)
        return gradients, descriptors, state_of(step.points, step.parameters, gradients.frame)

    def run(self, image: Pyramid, step: Step, stages: Sequence[Stage]) -> Step:
        for stage in stages:
            gradients, descriptors, state = self.observe(image, step, stage.sampling)
            inputs = np.concatenate((stage.reduction(descriptors), state))
            update = stage.regressors(inputs)
            rates = stage.parameter_rate, stage.point_rate
            moved = advance(state, update, self.shape.count, gradients.frame, self.shape.table, *rates)
            step = Step(*moved, gradients, (inputs, update))
        return step

    @staticmethod
    def evidence(step: Step) -> Floats:
        """What the judge reads. A fit that has settled on a face moves little in its last stage."""
        inputs, update = step.evidence
        return np.concatenate((inputs, np.abs(update)))

    def _finish(self, step: Step) -> Fit:
        confidence = probability(self.judge(self.evidence(step))[0]) if self.judge else 1.0
        return Fit(step.points, step.parameters if len(step.parameters) else None, confidence)
