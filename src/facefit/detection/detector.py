"""The protocol of every detector."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

from facefit.detection.overlap import ADJACENT, overlaps
from facefit.geometry.similarity import Similarity
from facefit.imaging.picture import Picture
from facefit.runtime.odds import log_odds

SWEEP_SECONDS = 0.46
"""How often each part of a video's frame is searched for new faces."""


class Detection(NamedTuple):
    box: Similarity
    logit: float
    """The log odds that this is a face."""


@dataclass(frozen=True)
class Thresholds:
    """How a detector's logit and the landmark fit's confidence together decide what is a face."""

    fit_weight: float = 0.5
    min_fit_logit: float = -2.0
    max_fit_logit: float = 3.0
    accepted: float = 0.5
    sure: float = 4.0

    @property
    def lowest_useful(self) -> float:
        """The logit under which even the best fit would not make a detection a face."""
        return self.accepted - self.fit_weight * self.max_fit_logit

    def face_logit(self, detection: Detection, confidence: float) -> float:
        """The fit's say is bounded: a plain face that is hard to fit is still a face."""
        return detection.logit + self.fit_weight * min(
            max(log_odds(confidence), self.min_fit_logit), self.max_fit_logit
        )


Sweep = Callable[[Picture, float, Sequence[Similarity], bool], list[Detection]]
"""Searches a video for new faces, as much as is due. It takes a frame, the seconds since the last one, the
faces already known, and whether one of those has just been lost."""


@runtime_checkable
class Detector(Protocol):
    """An immutable model. A subclass needs only `detect`; the other calls are there for it to do faster."""

    thresholds: Thresholds
    gives_roll: ClassVar[bool] = False
    """Whether its boxes are tight and rotated with the face."""

    def detect(self, picture: Picture, min_face: float | None) -> list[Detection]:
        """Possible faces from about `min_face` pixels up, or from the detector's own default."""

    def detect_near(self, picture: Picture, expected: Similarity) -> list[Detection]:
        """Those within about a face's width of where one is expected."""
        return [each for each in self.detect(picture, None) if overlaps(each.box, expected, ADJACENT)]

    def sweep(self, picture: Picture, min_face: float | None) -> Sweep:
        """A new sweep, for frames of this one's size."""
        waited = 0.0

        def step(picture: Picture, elapsed: float, known: Sequence[Similarity], has_lost: bool) -> list[Detection]:
            nonlocal waited
            waited = 0.0 if waited + elapsed >= SWEEP_SECONDS else waited + elapsed
            return [] if waited else self.detect(picture, min_face)

        return step
