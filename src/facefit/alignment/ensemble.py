"""A heatmap model and a deep cascade together. They err in different ways, so their mean beats both."""

from dataclasses import dataclass

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.alignment.coupled.deep import DeepCascade
from facefit.alignment.heatmap import HeatmapModel
from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.similarity import Similarity, mean_distance
from facefit.imaging.pyramid import Pyramid
from facefit.morphable.model import change_between

_APART = 0.07  # The mean distance, in faces, beyond which one of the two fits must be wrong.


@dataclass(frozen=True, eq=False)
class Ensemble:
    shape: ShapeModel
    heatmap: HeatmapModel
    cascade: DeepCascade
    cascade_share: float = 0.5

    def __post_init__(self) -> None:
        shapes = self.shape, self.heatmap.shape, self.cascade.shape
        if len({(each.scheme, each.is_coupled) for each in shapes}) > 1:
            raise ValueError("the ensemble's models have different points")

    def fit_box(self, image: Pyramid, start: Similarity) -> Fit:
        """The heatmap model sees the whole face, and is seldom lost. So the cascade starts from its box."""
        first = self.heatmap.fit_box(image, start)
        return self._joined(first, self.cascade.fit_box(image, self.shape.tight_frame_of(first.points)))

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        first = self.heatmap.fit_shape(image, start)
        return self._joined(first, self.cascade.fit_shape(image, first))

    def _joined(self, one: Fit, other: Fit) -> Fit:
        assert one.visibility is not None and other.visibility is not None
        share, confidence = self.cascade_share, float(np.sqrt(one.confidence * other.confidence))
        if mean_distance(one.points, other.points) > _APART * self.shape.frame_of(one.points).size:
            share = float(other.confidence > one.confidence)
        parameters = None
        if one.parameters is not None and other.parameters is not None:
            parameters = one.parameters + share * change_between(one.parameters, other.parameters)
        gaps = other.points - one.points
        errors = None if other.errors is None else other.errors + np.abs(gaps) / 2
        return Fit(one.points + share * gaps, parameters, confidence, (one.visibility + other.visibility) / 2, errors)
