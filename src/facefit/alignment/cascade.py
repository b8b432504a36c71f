"""What the 2D methods share: locators that place the mean face, stages that refine it, and a judge of the result."""

import cmath
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from facefit.alignment.aligner import Fit, probability
from facefit.alignment.sift import Sampling, describe_anew
from facefit.compute.kernel import Array, Doubles, Floats, kernel, thin_kernel
from facefit.geometry.distribution import PointDistribution
from facefit.geometry.placement import Placement, Points, carried
from facefit.geometry.shapes import ShapeModel, laid
from facefit.imaging.pyramid import Pyramid
from facefit.layers.dense import Dense, multiply, stacked

_GRID = (np.linspace(-0.45, 0.45, 4) + 1j * np.linspace(-0.45, 0.45, 4)[:, None]).ravel()
# Stored judges have learned from these, so they are part of the file format.
_JUDGING, _JUDGED_POINTS = Sampling(face_size=32.0, cell=0.07, span=1.4), 24


@dataclass(frozen=True, eq=False)
class Locator:
    """A linear regressor that moves, scales and turns a rough box onto the face."""

    sampling: Sampling
    regressor: Dense

    @staticmethod
    def features(sampling: Sampling, image: Pyramid, frame: Placement) -> Floats:
        return sampling.describe(image, frame, frame.to_image(_GRID))

    def __post_init__(self) -> None:
        if not self.sampling.face_size:
            raise ValueError("a locator needs a view of its own")


PackedLocators = tuple[Doubles, Array, Floats]


def packed_locators(locators: Sequence[Locator]) -> PackedLocators:
    samplings = np.array([astuple(each.sampling) for each in locators], np.float64).reshape(-1, 3)
    return samplings, *stacked([each.regressor for each in locators])


@thin_kernel
def locate(image: Pyramid, frame: Placement, samplings: Doubles, weights: Array, rows: Floats) -> Placement:
    for index in range(len(samplings)):
        face_size, cell, span = samplings[index]
        features = describe_anew(image, frame, carried(_GRID, frame), face_size, cell, span)
        move = multiply(features, weights[index], rows[index])
        centre = frame.centre + frame.axis * complex(move[0], move[1])
        frame = Placement(centre, frame.axis * cmath.exp(complex(np.float64(move[2]), move[3])))
    return frame


@kernel
def start_on(
    image: Pyramid, box: Placement, mean: Points, parameters: Doubles, locators: PackedLocators
) -> tuple[Points, Doubles]:
    """The mean face, laid on the located box."""
    return laid(mean, parameters, locate(image, box, locators[0], locators[1], locators[2]))


class Stage(Protocol):
    @property
    def count(self) -> int:
        """Of the points that it moves."""

    def __call__(self, image: Pyramid, shape: ShapeModel, points: Points) -> Points:
        """Better points."""


@dataclass(frozen=True, eq=False)
class DistributionStage(ABC):
    """A stage that weighs what the image says against a distribution of shapes."""

    distribution: PointDistribution
    noise: float
    """The variance of what the image says. The more, the more ordinary the shape stays."""

    @property
    def count(self) -> int:
        return len(self.distribution.mean)

    def __call__(self, image: Pyramid, shape: ShapeModel, points: Points) -> Points:
        frame = shape.frame_of(points)
        return frame.to_image(self.refine(image, frame, frame.to_face(points)))

    @abstractmethod
    def refine(self, image: Pyramid, frame: Placement, points: Points) -> Points:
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
        return self._judged(image, self.run(image, self.start(image, start), self.stages))

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        points = self.shape.relaxed(start.points, None)[0]
        return self._judged(image, self.run(image, points, self.stages[len(self.stages) // 3 :]))

    def start(self, image: Pyramid, box: Placement) -> Points:
        return start_on(image, box, self.shape.mean_points, self.shape.mean_parameters, self._locators)[0]

    @cached_property
    def _locators(self) -> PackedLocators:
        return packed_locators(self.locators)

    def run(self, image: Pyramid, points: Points, stages: Sequence[Stage]) -> Points:
        for stage in stages:
            points = stage(image, self.shape, points)
        return points

    def evidence(self, image: Pyramid, points: Points) -> Floats:
        """What the judge reads: descriptors at a spread of the points."""
        spread = points[:: 1 + len(points) // _JUDGED_POINTS].copy()
        return _JUDGING.describe(image, self.shape.frame_of(points), spread)

    def _judged(self, image: Pyramid, points: Points) -> Fit:
        return Fit(points, None, probability(self.judge(self.evidence(image, points))[0]) if self.judge else 1.0)
