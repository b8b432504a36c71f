"""The people of one video, and telling whether a new face is one of them. Nothing here outlasts the video."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from facefit.geometry.similarity import Similarity
from facefit.runtime.kernel import Floats
from facefit.tracking.adaptation import PersonShape
from facefit.tracking.likeness import Likeness

MOST_PEOPLE = 256
"""Beyond them, the one who has been away longest is forgotten."""

# Least cosine similarities, chosen on validation clips. The more people it could be, the more alike it must be.
_SAME_IF_STEADY, _FOR_EACH_DOUBLING = 0.55, 0.015
_LEAST_WHERE_EXPECTED, _LEAST_ANYWHERE = 0.2, 0.38  # However unsteady.
_EXPECTED_SECONDS = 2.5  # For which where someone was still says who a new face is.


class Sighting(NamedTuple):
    box: Similarity
    time: float
    shift: complex = 0j
    """How far the face would coast from there."""

    def farness(self, later: Sighting) -> float:
        """0 if the later one is just where and as large as this one would be, to 1 if that says nothing."""
        elapsed, offset = later.time - self.time, later.box.centre - self.box.centre
        apart = min(abs(offset), abs(offset - self.shift)) / self.box.size / (1 + elapsed)
        return min(apart + abs(later.box.size / self.box.size - 1), 1) if elapsed < _EXPECTED_SECONDS else 1


@dataclass(eq=False)
class Person:
    """All that is learned about one."""

    id: int | None = None
    """Given when they are first reported."""
    shape: PersonShape | None = None
    memories: defaultdict[Any, dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    """The estimators' own."""
    likeness: Likeness = field(default_factory=Likeness)


class _Absence(NamedTuple):
    last_seen: Sighting
    templates: Floats
    steadiness: float


class Gallery:
    """Those who are out of sight. No one in sight can be matched, so two faces seen at once never share an id."""

    def __init__(self) -> None:
        self._absent: dict[Person, _Absence] = {}
        self._ids = count()

    def __len__(self) -> int:
        return len(self._absent)

    def id_of(self, person: Person) -> int:
        if person.id is None:
            person.id = next(self._ids)
        return person.id

    def add(self, person: Person, likeness: Likeness, last_seen: Sighting) -> None:
        person.likeness.absorb(likeness)
        self._absent[person] = _Absence(last_seen, person.likeness.templates(), person.likeness.steadiness)
        if len(self._absent) > MOST_PEOPLE:
            del self._absent[next(iter(self._absent))]

    def take(self, likeness: Likeness, first_seen: Sighting) -> Person | None:
        """The one whom a new face plainly is, who is then no longer absent."""
        own, own_steadiness, scores = likeness.templates().T, likeness.steadiness, {}
        for person, (last_seen, templates, steadiness) in self._absent.items():
            if last_seen.time < first_seen.time:
                least = _LEAST_WHERE_EXPECTED + (_LEAST_ANYWHERE - _LEAST_WHERE_EXPECTED) * last_seen.farness(
                    first_seen
                )
                needed = max(_SAME_IF_STEADY * own_steadiness * steadiness, least) + _FOR_EACH_DOUBLING * math.log2(
                    len(self)
                )
                scores[person] = float(np.max(templates @ own)) - needed
        best = max(scores, key=scores.__getitem__, default=None)
        if best is None or scores[best] <= 0:
            return None
        del self._absent[best]
        return best
