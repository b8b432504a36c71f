"""What someone looks like, from each of the ways that they have faced."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from facefit.geometry.similarity import Similarity
from facefit.runtime.kernel import Floats
from facefit.tracking.identity import unit

CLEAR = 0.5
"""The least clarity of a look that can be relied on."""

_VIEW_STEP, _STEEPEST = 0.35, 2  # Radians of yaw that make another view; and the most such steps.
_MOST_LOOKS = 50  # That a view remembers, so that it follows slow changes of light.


class Look(NamedTuple):
    embedding: Floats
    box: Similarity
    thumbnail: Floats
    surroundings: Floats
    time: float
    clarity: float
    """0 to 1: how far the embedding can be trusted to be of the face alone."""
    turn: complex
    """Yaw and pitch in radians."""


class Likeness:
    def __init__(self) -> None:
        self._sums: dict[int, Floats] = {}
        self._weights: dict[int, float] = {}

    def add(self, look: Look) -> None:
        view = min(max(round(look.turn.real / _VIEW_STEP), -_STEEPEST), _STEEPEST)
        self._add(view, look.clarity**1.5 * look.embedding, look.clarity)

    def _add(self, view: int, total: Floats, weight: float) -> None:
        weight += self._weights.get(view, 0)
        kept = min(_MOST_LOOKS / (weight + 1e-9), 1)
        self._sums[view], self._weights[view] = kept * (total + self._sums.get(view, 0)), kept * weight

    def absorb(self, other: Likeness) -> None:
        for view, total in other._sums.items():
            self._add(view, total, other._weights[view])

    def with_looks(self, looks: Iterable[Look]) -> Likeness:
        result = Likeness()
        result.absorb(self)
        for look in looks:
            result.add(look)
        return result

    @property
    def weight(self) -> float:
        """About the number of clear looks."""
        return sum(self._weights.values())

    @property
    def steadiness(self) -> float:
        """1 if all looks were clear and the same; less as they differ, as they then will from later ones."""
        return float(np.linalg.norm(np.sum(list(self._sums.values()), 0))) / (self.weight + 1e-9)

    def templates(self) -> Floats:
        """Unit rows: the mean of all views, and each view that was seen clearly."""
        clear = [total for view, total in self._sums.items() if self._weights[view] > CLEAR]
        return np.array([unit(each) for each in (np.sum(list(self._sums.values()), 0), *clear)])
