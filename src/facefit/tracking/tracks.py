"""A track: one face, followed from frame to frame without a break."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from facefit.alignment.aligner import Fit
from facefit.alignment.uncertainty import Qualities
from facefit.geometry.similarity import Similarity
from facefit.runtime.kernel import Doubles
from facefit.tracking.continuity import Continuity
from facefit.tracking.people import Person, Sighting
from facefit.tracking.smoothing import FilterState, LandmarkFilter

_COASTING_SECONDS = 0.5  # For which a lost face is taken to keep its velocity.
_VELOCITY_LAG = 0.012  # Seconds. Over a very short step, the fit's own jitter would pass for speed.


class Observation(NamedTuple):
    fit: Fit
    box: Similarity


@dataclass(eq=False)
class Track:
    last: Observation
    time: float
    """Of the last observation, on a clock that only runs forwards."""
    continuity: Continuity
    velocity: complex = 0j
    is_face: bool = False
    """Until this is settled, and then who the `person` is, it is not reported."""
    person: Person | None = None
    takes_over: tuple[Track, float] | None = None
    """A track that had slid onto this face, and from when."""
    best_confidence: float = 0.0
    memory: dict[str, Any] = field(default_factory=dict)
    """The strategy's own."""
    filter: LandmarkFilter | None = None
    filtered_at: float = 0.0
    measurements: FilterState | None = None

    def __post_init__(self) -> None:
        self.first = Sighting(self.last.box, self.time)
        self.on_trial_since = self.time

    def shift_by(self, time: float) -> complex:
        return self.velocity * min(time - self.time, _COASTING_SECONDS)

    def move(self, observation: Observation, time: float) -> None:
        elapsed = time - self.time
        innovation = observation.box.centre - self.last.box.centre - self.velocity * elapsed
        self.velocity += innovation / (elapsed + _VELOCITY_LAG)
        self.best_confidence = max(self.best_confidence, observation.fit.confidence)
        self.last, self.time = observation, time


@dataclass(eq=False, slots=True)
class Sample:
    """A track's face in one frame."""

    track: Track
    fit: Fit
    box: Similarity
    time: float
    measured: Doubles
    """By the estimators."""
    qualities: Qualities | None = None
    """None until it has been filtered."""
    landmarks: FilterState | None = None
    measurements: FilterState | None = None
