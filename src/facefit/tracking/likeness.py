"""What someone looks like, from each of the ways that they have faced."""

import cmath
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from facefit.runtime.kernel import Floats, kernel
from facefit.tracking.identity import unit

CLEAR = 0.5
"""The least clarity of a look that can be relied on."""

_VIEW_STEP, _STEEPEST = 0.35, 2  # Radians of turn that make another view; and the most such steps.
_BLOCK, _SMALL_DIFFERENCE, _A_PART = 4, 0.08, 0.25
_MOST_LOOKS = 50  # That a view remembers, so that it follows slow changes of light.


class Look(NamedTuple):
    embedding: Floats
    thumbnail: Floats
    time: float
    clarity: float
    turn: complex
    """Yaw and pitch in radians."""

    def differs_from(self, other: Look, least: float) -> bool:
        """Whether the embeddings are less alike than that, and not merely because a part of the face is covered."""
        return self.embedding @ other.embedding < least and unchanged_share(self.thumbnail, other.thumbnail) < _A_PART

    def is_comparable(self, other: Look) -> bool:
        """Whether a difference between the two could only mean another person."""
        return min(self.clarity, other.clarity) > CLEAR and cmath.isclose(self.turn, other.turn, abs_tol=_VIEW_STEP)


@kernel
def unchanged_share(one: Floats, other: Floats) -> float:
    """Of two thumbnails' blocks, those whose difference is small beside their own contrast."""
    blocks, unchanged = len(one) // _BLOCK, 0
    for block in range(blocks * blocks):
        differences = total = squares = 0.0
        for pixel in range(_BLOCK * _BLOCK):
            row, column = block // blocks * _BLOCK + pixel // _BLOCK, block % blocks * _BLOCK + pixel % _BLOCK
            differences += (one[row, column] - other[row, column]) ** 2
            total, squares = total + one[row, column], squares + one[row, column] ** 2
        unchanged += differences <= _SMALL_DIFFERENCE * (squares - total * total / _BLOCK**2)
    return unchanged / blocks**2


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
