"""A track: one face, followed from frame to frame without a break."""

from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from facefit.alignment.aligner import Fit
from facefit.alignment.uncertainty import Qualities
from facefit.geometry.similarity import Similarity
from facefit.runtime.kernel import Doubles, Floats
from facefit.tracking.likeness import Likeness, Look, unchanged_share
from facefit.tracking.people import Person, Sighting
from facefit.tracking.smoothing import FilterState, LandmarkFilter

_COASTING_SECONDS = 0.5  # For which a lost face is taken to keep its velocity.
_VELOCITY_LAG = 0.012  # Seconds. Over a very short step, the fit's own jitter would pass for speed.

_LOOK_SECONDS, _RECENT_LOOKS = 0.2, 10
_STEADY = 0.3  # The unchanged share of a thumbnail, over which there can have been no cut.
# Least cosine similarities of one person's embeddings, chosen on validation clips.
_SAME_FROM_FRAME_TO_FRAME, _SAME_FOR_A_WHILE = 0.62, 0.5
_DOUBTS = 2  # Looks in a row that must disagree with the earlier ones.


class Observation(NamedTuple):
    fit: Fit
    box: Similarity
    thumbnail: Floats

    @property
    def clarity(self) -> float:
        """0 to 1: how far its embedding can be trusted to be of the face alone."""
        return self.fit.confidence * (1.0 if self.fit.visibility is None else float(self.fit.visibility.mean()) ** 2)


@dataclass(eq=False)
class Track:
    last: Observation
    time: float
    """Of the last observation, on a clock that only runs forwards."""
    velocity: complex = 0j
    is_face: bool = False
    """Until this is settled, and then who the `person` is, it is not reported."""
    person: Person | None = None
    takes_over: tuple[Track, float] | None = None
    """A track that had slid onto this face, and from when."""
    best_confidence: float = 0.0
    likeness: Likeness = field(default_factory=Likeness)
    recent: deque[Look] = field(default_factory=deque)
    """They join `likeness` only once it is plain that they are not of someone fading in."""
    doubts: int = 0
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

    def may_have_changed(self, observation: Observation) -> bool:
        """Whether a cut may have put someone else in the same place."""
        return unchanged_share(observation.thumbnail, self.last.thumbnail) < _STEADY

    def is_due_a_look(self, time: float) -> bool:
        return time - self.recent[-1].time >= _LOOK_SECONDS

    def jumps_to(self, look: Look) -> bool:
        """Whether the next frame plainly shows someone else."""
        return all(
            look.differs_from(each, _SAME_FROM_FRAME_TO_FRAME * min(look.clarity, each.clarity)) for each in self.recent
        )

    def add_look(self, look: Look) -> float | None:
        """If the face has by degrees become another's, as in a dissolve, returns when; and forgets the looks since."""
        earlier = next((each for each in self.recent if each.is_comparable(look)), None)
        is_other = earlier is not None and look.differs_from(earlier, _SAME_FOR_A_WHILE)
        self.doubts = self.doubts + 1 if is_other else 0
        if earlier and self.doubts >= _DOUBTS:
            since = look.time
            while (last := self.recent[-1]).embedding @ look.embedding > last.embedding @ earlier.embedding:
                since = self.recent.pop().time
            return since - _LOOK_SECONDS / 2
        self.recent.append(look)
        if len(self.recent) > _RECENT_LOOKS:
            self.likeness.add(self.recent.popleft())
        return None

    def whole_likeness(self) -> Likeness:
        return self.likeness.with_looks(self.recent)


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
