"""One person's track, and the rules that decide whose face an observation is."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.detection.overlap import ADJACENT, COINCIDENT, overlaps
from facefit.geometry.assignment import assign
from facefit.geometry.similarity import Similarity
from facefit.runtime.kernel import Doubles, Floats, kernel
from facefit.tracking.adaptation import PersonShape
from facefit.tracking.identity import blended
from facefit.tracking.smoothing import FilterState

REMEMBERED_SECONDS = 2.5
TENTATIVE = -1
"""The id of a track that is not yet reported."""

# Least cosine similarities, chosen on validation faces.
_SAME_FROM_FRAME_TO_FRAME = 0.5
_SAME_WHERE_EXPECTED = 0.33
_SAME_ANYWHERE = 0.5
_EMBEDDING_SECONDS = 1.5  # How long a track's embedding takes to follow a change.
_MOST_EMBEDDING_WEIGHT = 0.2  # Of one frame.
_COASTING_SECONDS = 0.5  # For which a lost face is taken to keep its velocity.
_VELOCITY_LAG = 0.012  # Seconds. Over a very short step, the fit's own jitter would pass for speed.
_GATE = 1.5  # The `Track.distance` beyond which a face is not where this one could be.
_CLEAR = 0.5


class Observation(NamedTuple):
    """A fitted face that may or may not be someone known."""

    fit: Fit
    box: Similarity
    embedding: Floats

    @property
    def clarity(self) -> float:
        """0 to 1: how far the embedding can be trusted to be of the face alone."""
        in_view = 1.0 if self.fit.visibility is None else _mean(self.fit.visibility)
        return self.fit.confidence * in_view**2

    def is_clear(self, others: Sequence[Similarity]) -> bool:
        return self.clarity > _CLEAR and not any(overlaps(self.box, other, ADJACENT) for other in others)


@kernel
def _mean(values: Doubles) -> float:
    return float(values.mean())  # NumPy's own call costs 1% of a tracked frame.


@dataclass(eq=False)
class Track:
    """All that is learned about one person."""

    last: Observation
    time: float
    """Of the last observation."""
    embedding: Floats
    """A running mean."""
    shape: PersonShape
    confirmed_at: float
    """When it stops being tentative, if it has not been lost by then."""
    id: int = TENTATIVE
    velocity: complex = 0j
    landmarks: FilterState | None = None
    """None while the face is out of sight, like `measurements`."""
    measurements: FilterState | None = None
    memories: defaultdict[Any, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    """The estimators' own."""

    def shift_by(self, time: float) -> complex:
        return self.velocity * min(time - self.time, _COASTING_SECONDS)

    def cosine_similarity(self, observation: Observation) -> float:
        return float(observation.embedding.dot(self.embedding))

    def continues_as(self, observation: Observation) -> bool:
        """Whether the next frame's fit is still this person: a cut can put another in the same place."""
        is_unchanged = float(observation.embedding.dot(self.last.embedding)) > _SAME_FROM_FRAME_TO_FRAME
        return is_unchanged or self.cosine_similarity(observation) > _SAME_ANYWHERE

    def distance(self, observation: Observation, time: float) -> float:
        """How far a face is from where, and how large, this one is expected: in its sizes, less as time passes."""
        box, offset = self.last.box, observation.box.centre - self.last.box.centre
        apart = min(abs(offset), abs(offset - self.shift_by(time))) / box.size
        return apart / (1 + time - self.time) + abs(observation.box.size / box.size - 1)

    def is_near(self, observation: Observation, time: float) -> bool:
        return self.distance(observation, time) < _GATE

    def match_score(self, observation: Observation, time: float) -> float:
        """Above 0 if a newly found face is this person. The further from expected, the more alike it must be."""
        farness = min(self.distance(observation, time), 1)
        needed = _SAME_WHERE_EXPECTED + (_SAME_ANYWHERE - _SAME_WHERE_EXPECTED) * farness
        return self.cosine_similarity(observation) - needed

    def update(self, observation: Observation, time: float) -> None:
        elapsed = time - self.time
        if self.landmarks is None:
            self.velocity = 0j
        else:
            innovation = observation.box.centre - self.last.box.centre - self.velocity * elapsed
            self.velocity += innovation / (elapsed + _VELOCITY_LAG)
        weight = min(elapsed / _EMBEDDING_SECONDS, _MOST_EMBEDDING_WEIGHT) * observation.clarity**2
        self.embedding = blended(self.embedding, observation.embedding, weight)
        self.last, self.time = observation, time


def one_track_per_face(found: dict[Track, Observation]) -> dict[Track, Observation]:
    """Where people cross, two tracks can land on one face. It belongs to the one that it looks like."""
    kept: dict[Track, Observation] = {}
    for track in sorted(found, key=lambda track: -track.cosine_similarity(found[track])):
        if not any(overlaps(found[track].box, other.box, COINCIDENT) for other in kept.values()):
            kept[track] = found[track]
    return kept


def match(observations: Sequence[Observation], tracks: Sequence[Track], time: float) -> dict[int, Track]:
    """For the index of each observation that is someone seen before, their track."""
    scores = np.array([[track.match_score(each, time) for track in tracks] for each in observations], ndmin=2)
    return {row: tracks[column] for row, column in assign(np.where(scores > 0, -scores, np.inf)).items()}
