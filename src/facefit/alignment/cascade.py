"""What the 2D methods share: locators that place the mean face, stages that refine it, and a judge of the result."""

import cmath
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from facefit.alignment.aligner import Fit, probability
from facefit.alignment.sift import Sampling
from facefit.compute.kernel import Floats
from facefit.geometry.placement import Placement, Points
from facefit.geometry.shapes import ShapeModel
from facefit.imaging.pyramid import Pyramid
from facefit.layers.dense import Dense

_GRID = (np.linspace(-0.45, 0.45, 4) + 1j * np.linspace(-0.45, 0.45, 4)[:, None]).ravel()
_JUDGING = Sampling(face_size=32.0, cell=0.07, span=1.4)
_JUDGED_POINTS = 24


@dataclass(frozen=True, eq=False)
class Locator:
    """A linear regressor that moves, scales and turns a rough box onto the face."""

    sampling: Sampling
    regressor: Dense

    @staticmethod
    def features(sampling: Sampling, image: Pyramid, frame: Placement) -> Floats:
        return sampling.describe(image, frame, frame.to_image(_GRID))

    def __call__(self, image: Pyramid, frame: Placement) -> Placement:
        right, down, log_scale, roll = self.regressor(self.features(self.sampling, image, frame))[:4].tolist()
        return frame.moved(complex(right, down), cmath.exp(complex(log_scale, roll)))


def locate(locators: Sequence[Locator], image: Pyramid, frame: Placement) -> Placement:
    for locator in locators:
        frame = locator(image, frame)
    return frame


class Stage(Protocol):
    @property
    def count(self) -> int:
        """Of the points that it moves."""

    def __call__(self, image: Pyramid, frame: Placement, points: Points) -> Points:
        """Better points. Both are in the face coordinates of `frame`."""


@dataclass(frozen=True, eq=False)
class Cascade:
    """A family of methods is a subclass that names its kind of stage."""

    shape: ShapeModel
    locators: tuple[Locator, ...] = ()
    stages: tuple[Stage, ...] = ()
    """From coarse to fine."""
    judge: Dense | None = None
    """The log odds of a good fit, from its evidence."""

    def __post_init__(self) -> None:
        if any(stage.count != self.shape.count for stage in self.stages):
            raise ValueError("the cascade's parts do not match")

    def fit_box(self, image: Pyramid, start: Placement) -> Fit:
        points = locate(self.locators, image, start).to_image(self.shape.mean_points)
        return self._judged(image, self.run(image, points, self.stages))

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        points = self.shape.relaxed(start.points, None)[0]
        return self._judged(image, self.run(image, points, self.stages[len(self.stages) // 3 :]))

    def run(self, image: Pyramid, points: Points, stages: Sequence[Stage]) -> Points:
        for stage in stages:
            frame = self.shape.frame_of(points)
            points = frame.to_image(stage(image, frame, frame.to_face(points)))
        return points

    def evidence(self, image: Pyramid, points: Points) -> Floats:
        """What the judge reads: descriptors at a spread of the points."""
        return _JUDGING.describe(
            image, self.shape.frame_of(points), points[:: 1 + len(points) // _JUDGED_POINTS].copy()
        )

    def _judged(self, image: Pyramid, points: Points) -> Fit:
        return Fit(points, None, probability(self.judge(self.evidence(image, points))[0]) if self.judge else 1.0)
