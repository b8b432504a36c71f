"""What the 2D methods share: locators that place the mean face, stages that refine it, and a confidence head."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from facefit.alignment.aligner import Fit
from facefit.alignment.features.sift import DescriptorScale
from facefit.alignment.locator import Locator, PackedLocators, initial_face
from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.point_distribution import PointDistribution
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Floats
from facefit.runtime.layers.dense import Dense
from facefit.runtime.odds import probability

# Stored confidence heads have learned from these, so they are part of the file format.
_CONFIDENCE_SCALE, _CONFIDENCE_POINTS = DescriptorScale(face_size=32.0, cell=0.07, span=1.4), 24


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
    def refine(self, image: Pyramid, frame: Similarity, points: Points) -> Points:
        """Better points. Both are in the face coordinates of `frame`."""


@dataclass(frozen=True, eq=False)
class Cascade:
    """A family of methods is a subclass that names its kind of stage."""

    shape: ShapeModel
    locators: tuple[Locator, ...] = ()
    stages: tuple[Stage, ...] = ()
    """From coarse to fine."""
    confidence_head: Dense | None = None
    """The log odds of a good fit, from `confidence_features`."""

    def __post_init__(self) -> None:
        if any(stage.count != self.shape.count for stage in self.stages):
            raise ValueError("the cascade's parts do not match")

    def fit_box(self, image: Pyramid, start: Similarity) -> Fit:
        return self._with_confidence(image, self.run(image, self.start(image, start), self.stages))

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        points = self.shape.relaxed(start.points, None)[0]
        return self._with_confidence(image, self.run(image, points, self.stages[len(self.stages) // 3 :]))

    def start(self, image: Pyramid, box: Similarity) -> Points:
        return initial_face(image, box, self.shape.mean_points, self.shape.mean_parameters, self._locators)[0]

    @cached_property
    def _locators(self) -> PackedLocators:
        return PackedLocators.of(self.locators)

    def run(self, image: Pyramid, points: Points, stages: Sequence[Stage]) -> Points:
        for stage in stages:
            points = stage(image, self.shape, points)
        return points

    def confidence_features(self, image: Pyramid, points: Points) -> Floats:
        """Descriptors at a spread of the points."""
        spread = points[:: 1 + len(points) // _CONFIDENCE_POINTS].copy()
        return _CONFIDENCE_SCALE.describe(image, self.shape.frame_of(points), spread)

    def _with_confidence(self, image: Pyramid, points: Points) -> Fit:
        if self.confidence_head is None:
            return Fit(points)
        return Fit(points, confidence=probability(self.confidence_head(self.confidence_features(image, points))[0]))
