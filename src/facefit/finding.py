"""From detections to fits: the detector and the landmark fit together decide what is a face."""

import cmath
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral, Real

from facefit.alignment.aligner import Aligner, Fit
from facefit.detection.detector import Detection, Detector
from facefit.errors import FacefitError
from facefit.face import GOOD_FIT
from facefit.geometry.placement import Placement
from facefit.imaging.pyramid import Pyramid

SMALLEST_MIN_FACE = 12

# The most lenient that keep every bundled model under 0.15 false finds a photo on validation scenes.
FIT_WEIGHT = 0.5
FIT_LOGIT_RANGE = (-2.0, 3.0)
ACCEPTED_LOGIT = 0.5
SURE_LOGIT = 4.0
_SLIGHT_ROLL = 0.5  # Radians, which every model copes with.


@dataclass(frozen=True)
class Finder:
    detector: Detector
    aligner: Aligner
    min_face: float | None = None
    max_faces: int | None = None

    def __post_init__(self) -> None:
        if self.min_face is not None and not (
            isinstance(self.min_face, Real) and SMALLEST_MIN_FACE <= self.min_face < math.inf
        ):
            raise FacefitError(f"min_face must be at least {SMALLEST_MIN_FACE} pixels, not {self.min_face!r}")
        if self.max_faces is not None and not (isinstance(self.max_faces, Integral) and int(self.max_faces) >= 1):
            raise FacefitError(f"max_faces must be at least 1, not {self.max_faces!r}")

    def smallest(self, image: Pyramid) -> float:
        return self.min_face or max(24, min(image.height, image.width) / 30)

    def promising(self, image: Pyramid, detections: Iterable[Detection]) -> list[Detection]:
        """Those large enough, and that a good fit could still get accepted."""
        least_size, least_logit = 0.8 * self.smallest(image), ACCEPTED_LOGIT - FIT_WEIGHT * FIT_LOGIT_RANGE[1]
        return [each for each in detections if each.placement.size >= least_size and each.logit > least_logit]

    def fit(self, image: Pyramid, detection: Detection) -> Fit:
        """The detector's roll is now and then far out, so a sure face that fits poorly is tried upright too."""
        box = detection.placement
        fit = self.aligner.fit_box(image, box)
        if fit.confidence >= GOOD_FIT or detection.logit < SURE_LOGIT or abs(cmath.phase(box.axis)) < _SLIGHT_ROLL:
            return fit
        upright = self.aligner.fit_box(image, Placement(box.centre, complex(box.size)))
        return upright if upright.confidence >= GOOD_FIT else fit

    def confirmed(self, detections: Sequence[Detection], fits: Iterable[Fit]) -> list[Fit]:
        """The fits that are faces, each face once, largest first."""
        return [fit for _, fit in self.confirmed_with_logits(detections, fits)]

    def confirmed_with_logits(self, detections: Sequence[Detection], fits: Iterable[Fit]) -> list[tuple[float, Fit]]:
        judged = [(face_logit(detection, fit), fit) for detection, fit in zip(detections, fits, strict=True)]
        taken: list[tuple[Placement, float, Fit]] = []
        for logit, fit in sorted(judged, key=lambda each: -each[0]):
            box = Placement.around(fit.points, 0)
            # A doubtful face around or within a surer one is that face's head, or a part of it.
            is_repeat = same_face if fit.confidence >= GOOD_FIT and logit > SURE_LOGIT else _nested
            if logit > ACCEPTED_LOGIT and not any(is_repeat(box, other) for other, _, _ in taken):
                taken.append((box, logit, fit))
        return [(logit, fit) for _, logit, fit in sorted(taken, key=lambda each: -each[0].size)]


def face_logit(detection: Detection, fit: Fit) -> float:
    """The fit's say is bounded: a plain face that is hard to fit is still a face."""
    logit = math.log((fit.confidence + 1e-9) / (1 - fit.confidence + 1e-9))
    return detection.logit + FIT_WEIGHT * min(max(logit, FIT_LOGIT_RANGE[0]), FIT_LOGIT_RANGE[1])


def same_face(one: Placement, other: Placement) -> bool:
    small, large = sorted((one.size, other.size))
    return large < 2.5 * small and abs(one.centre - other.centre) < 0.2 * (small + large)


def _nested(one: Placement, other: Placement) -> bool:
    return abs(one.centre - other.centre) < 0.5 * max(one.size, other.size)
