"""From detections to verified fits: the detector and the landmark fit together decide what is a face."""

import cmath
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import TIGHTER, Aligner, Fit, fit_with_restarts
from facefit.detection.detector import Detection, Detector
from facefit.detection.overlap import NESTED, SAME_FACE, overlaps
from facefit.errors import FacefitError
from facefit.geometry.similarity import Similarity
from facefit.imaging.glare import without_glare
from facefit.imaging.picture import Picture
from facefit.imaging.pyramid import Pyramid
from facefit.results import GOOD_FIT
from facefit.runtime.cores import map_in_threads

SMALLEST_MIN_FACE = 12

Region = tuple[float, float, float, float]
"""x0, y0, x1, y1 in pixels; or, if none is over 1, in shares of the width and the height."""

_SLIGHT_ROLL = 0.5  # Radians, which every model copes with.
_SAME_EYE = 0.25  # In faces.
_LARGE_FACE = 48  # Pixels. The fit of a smaller one is poor for want of detail, not of a better start.
_UNFITTED = 0.01


class Verified(NamedTuple):
    fit: Fit
    logit: float
    is_sure: bool
    """Whether it is plainly a face, and not merely accepted as one."""


def _is_box(sides: object) -> bool:
    match sides:
        case [Real() as left, Real() as top, Real() as right, Real() as bottom]:
            return bool(left < right and top < bottom)
    return False


@dataclass(frozen=True)
class FaceFinder:
    detector: Detector
    aligner: Aligner
    min_face: float | None = None
    max_faces: int | None = None
    region: Region | None = None

    def __post_init__(self) -> None:
        size, count = self.min_face, self.max_faces
        if size is not None and not (isinstance(size, Real) and SMALLEST_MIN_FACE <= size < math.inf):
            raise FacefitError(f"`min_face` must be at least {SMALLEST_MIN_FACE} pixels, not {size!r}")
        if count is not None and not (isinstance(count, Integral) and int(count) >= 1):
            raise FacefitError(f"`max_faces` must be at least 1, not {count!r}")
        if self.region is not None and not _is_box(self.region):
            raise FacefitError(
                f"`region` must be x0, y0, x1, y1, with x0 under x1 and y0 under y1, not {self.region!r}"
            )

    def find(self, picture: Picture, threads: int | None = 1) -> list[Fit]:
        """The faces in a still image, largest first."""
        return [each.fit for each in self.verify(picture.pyramid, self.detect(picture), threads)][: self.max_faces]

    def detect(self, picture: Picture) -> list[Detection]:
        return [each for each in self.detector.detect(picture, self.min_face) if self.takes(each.box, picture.size)]

    def takes(self, box: Similarity, size: tuple[int, int]) -> bool:
        """Whether a face's centre is within the region."""
        if self.region is None:
            return True
        left, top, right, bottom = np.multiply(self.region, size * 2 if max(self.region) <= 1 else 1)
        return bool(left <= box.centre.real < right and top <= box.centre.imag < bottom)

    def verify(self, image: Pyramid, detections: Sequence[Detection], threads: int | None = 1) -> list[Verified]:
        """Fit each detection, and keep those that are faces: each face once, largest first."""
        limits, fits = self.detector.thresholds, map_in_threads(partial(self.fit, image), detections, threads)
        logits = [limits.face_logit(each, fit.confidence) for each, fit in zip(detections, fits, strict=True)]
        kept: dict[Similarity, Verified] = {}
        for index in sorted(range(len(fits)), key=lambda index: -logits[index]):
            fit, box, is_sure = fits[index], Similarity.around(fits[index].points, 0), logits[index] > limits.sure
            # A doubtful face around or within a surer one is that face's head, or a part of it.
            rule = SAME_FACE if is_sure and fit.confidence >= GOOD_FIT else NESTED
            is_known = any(
                overlaps(box, other, rule) or self._share_eyes(fit, each.fit, box) for other, each in kept.items()
            )
            if logits[index] > limits.accepted and not is_known:
                kept[box] = Verified(fit, logits[index], is_sure)
        return [kept[box] for box in sorted(kept, key=lambda box: -box.size)]

    def _share_eyes(self, one: Fit, other: Fit, box: Similarity) -> bool:
        """As does a fit that is half a turn out, with its mouth on the forehead."""
        if not (corners := self.aligner.shape.scheme.outer_eye_corners):
            return False
        (right, left), reach = corners, _SAME_EYE * box.size
        return bool(
            max(abs(one.points[right] - other.points[left]), abs(one.points[left] - other.points[right])) < reach
        )

    def fit(self, image: Pyramid, detection: Detection) -> Fit:
        if not self.detector.gives_roll:
            return fit_with_restarts(self.aligner, image, detection.box)
        box, image = detection.box, without_glare(image, detection.box)
        fit = self.aligner.fit_box(image, box)
        if fit.confidence < GOOD_FIT:
            others = (self.aligner.fit_box(image, start) for start in self._other_starts(detection))
            fit = next((each for each in others if each.confidence >= GOOD_FIT), fit)
        if overlaps(self.aligner.shape.frame_of(fit.points), box, NESTED if fit.confidence >= GOOD_FIT else SAME_FACE):
            return fit
        # The fit has run off its face, which is still there.
        return Fit(box.to_image(self.aligner.shape.mean_points), confidence=min(fit.confidence, _UNFITTED))

    def _other_starts(self, detection: Detection) -> Iterator[Similarity]:
        """The detector's roll is now and then far out, and its box can take in the whole head."""
        box = detection.box
        if abs(cmath.phase(box.axis)) > _SLIGHT_ROLL:
            yield Similarity(box.centre, complex(box.size))
        if detection.logit > self.detector.thresholds.sure and box.size >= _LARGE_FACE:
            yield box.moved(0j, TIGHTER)
