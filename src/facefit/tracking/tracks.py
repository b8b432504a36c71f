"""One person's track, and the rules that decide whose face a fit is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from facefit.alignment.aligner import Fit
from facefit.compute.kernel import Floats
from facefit.geometry.placement import Placement
from facefit.layers.dense import dot
from facefit.tracking.adaptation import PersonShape
from facefit.tracking.appearance import blended
from facefit.tracking.blinks import BlinkMeter
from facefit.tracking.smoothing import Estimate

REMEMBERED_SECONDS = 2.5
ON_TRIAL = -1
"""The id of a track that is not yet reported."""

# Least likenesses, chosen on validation faces.
_SAME_FROM_FRAME_TO_FRAME = 0.5
_SAME_WHERE_EXPECTED = 0.33
_SAME_ANYWHERE = 0.5
_LOOK_SECONDS = 1.5  # How long the remembered look takes to follow a change.
_COASTING_SECONDS = 0.5


class Sighting(NamedTuple):
    """A fitted face that may or may not be someone known."""

    fit: Fit
    box: Placement
    look: Floats

    @property
    def clarity(self) -> float:
        """0 to 1: how far the look can be trusted to be of the face alone."""
        in_view = 1.0 if self.fit.visibility is None else float(self.fit.visibility.sum()) / len(self.fit.points)
        return self.fit.confidence * in_view**2

    def is_clear(self, others: Sequence[Placement]) -> bool:
        beside = any(abs(self.box.centre - other.centre) < 0.75 * (self.box.size + other.size) for other in others)
        return self.clarity > 0.5 and not beside


@dataclass(eq=False)
class Track:
    last: Sighting
    time: float
    """Of the last sighting."""
    usual_look: Floats
    shape: PersonShape
    trusted_from: float
    """When it counts as a person's, if it has not been lost by then."""
    id: int = ON_TRIAL
    blinks: BlinkMeter = field(default_factory=BlinkMeter)
    velocity: complex = 0j
    estimate: Estimate | None = None
    """None while the face is out of sight."""

    def shift_by(self, time: float) -> complex:
        return self.velocity * min(time - self.time, _COASTING_SECONDS)

    def likeness(self, sighting: Sighting) -> float:
        return dot(sighting.look, self.usual_look)

    def continues_as(self, sighting: Sighting) -> bool:
        """Whether the next frame's fit is still this person: a cut can put another in the same place."""
        is_unchanged = dot(sighting.look, self.last.look) > _SAME_FROM_FRAME_TO_FRAME
        return is_unchanged or self.likeness(sighting) > _SAME_ANYWHERE

    def _strangeness(self, sighting: Sighting, time: float) -> float:
        """How far a face is from where, and how large, this one is expected: in its sizes, less as time passes."""
        box = self.last.box
        distance = min(abs(sighting.box.centre - box.centre - shift) for shift in (0, self.shift_by(time))) / box.size
        return distance / (1 + time - self.time) + abs(sighting.box.size / box.size - 1)

    def is_near(self, sighting: Sighting, time: float) -> bool:
        return self._strangeness(sighting, time) < 1.5

    def claim_on(self, sighting: Sighting, time: float) -> float:
        """Above 0 if a newly found face is this person. The further from expected, the more alike it must be."""
        strangeness = self._strangeness(sighting, time)
        needed = _SAME_WHERE_EXPECTED + (_SAME_ANYWHERE - _SAME_WHERE_EXPECTED) * min(strangeness, 1)
        return self.likeness(sighting) - needed

    def see(self, sighting: Sighting, time: float) -> None:
        elapsed = time - self.time
        if self.estimate is None:
            self.velocity = 0j
        else:  # Over a very short step, the fit's own wobble would pass for speed.
            unforeseen = sighting.box.centre - self.last.box.centre - self.velocity * elapsed
            self.velocity += unforeseen / (elapsed + 0.012)
        weight = min(elapsed / _LOOK_SECONDS, 0.2) * sighting.clarity**2
        self.usual_look = blended(self.usual_look, sighting.look, weight)
        self.last, self.time = sighting, time


def match(tracks: Sequence[Track], sightings: Sequence[Sighting], time: float) -> dict[int, Track]:
    """For the index of each sighting that is someone seen before, their track. Strong claims go first."""
    claims = [(track.claim_on(each, time), index, track) for index, each in enumerate(sightings) for track in tracks]
    matches: dict[int, Track] = {}
    for claim, index, track in sorted(claims, key=lambda each: -each[0]):
        if claim > 0 and index not in matches and track not in matches.values():
            matches[index] = track
    return matches
