"""What every alignment method answers."""

import math
from typing import NamedTuple, Protocol

from facefit.compute.kernel import Doubles
from facefit.geometry.morphable import MorphableModel
from facefit.geometry.placement import Placement, Points
from facefit.imaging.pyramid import Pyramid


class Fit(NamedTuple):
    """One face's landmarks in image pixels, with whatever else the method knows."""

    points: Points
    parameters: Doubles | None = None
    """Of the 3D model, under weak perspective."""
    confidence: float = 1.0
    visibility: Doubles | None = None


class Aligner(Protocol):
    """An immutable model, safe to share between threads."""

    @property
    def face_model(self) -> MorphableModel:
        """The 3D model whose landmarks match the method's."""

    def fit_box(self, image: Pyramid, start: Placement) -> Fit:
        """Fit from a rough box, which may be turned."""

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        """Fit from landmarks that are nearly right."""


def probability(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)
