"""The protocol of every landmark method."""

import cmath
from typing import NamedTuple, Protocol

from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.glare import without_glare
from facefit.imaging.pyramid import Pyramid
from facefit.results import GOOD_FIT
from facefit.runtime.kernel import Doubles

TIGHTER = 0.82
"""The stretch from a loose box to a face's own."""
_RESTARTS = (TIGHTER, cmath.rect(0.95, 0.5), cmath.rect(0.95, -0.5))


class Fit(NamedTuple):
    """One face's landmarks in image pixels, with whatever else the method knows."""

    points: Points
    parameters: Doubles | None = None
    """Of the 3D model, under weak perspective."""
    confidence: float = 1.0
    visibility: Doubles | None = None
    errors: Doubles | None = None
    """The method's own estimate of each point's, in pixels, before calibration."""


class Aligner(Protocol):
    """An immutable model, safe to share between threads."""

    @property
    def shape(self) -> ShapeModel: ...

    def fit_box(self, image: Pyramid, start: Similarity) -> Fit:
        """Fit from a rough box, which may be rotated."""

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        """Fit from landmarks that are nearly right."""


def fit_with_restarts(aligner: Aligner, image: Pyramid, start: Similarity) -> Fit:
    """Fit from a box of unknown origin. While that is doubtful, try it tighter and rotated, and keep the surest."""
    image = without_glare(image, start)
    best = first = aligner.fit_box(image, start)
    if first.confidence >= GOOD_FIT:
        return first
    for stretch in _RESTARTS:
        best = max(best, aligner.fit_box(image, start.moved(0j, stretch)), key=lambda fit: fit.confidence)
        if best.confidence >= GOOD_FIT:
            break
    # The surest of several tries is surer by luck alone, so its odds are shared among them.
    shared = best.confidence / (best.confidence + (1 + len(_RESTARTS)) * (1 - best.confidence))
    return best._replace(confidence=max(first.confidence, shared))
