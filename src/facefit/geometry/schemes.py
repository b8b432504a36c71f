"""Landmark schemes as data: what the points of a labelling convention mean."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Array

LEAST_CORRESPONDENCES = 5


@dataclass(frozen=True)
class Scheme:
    """Every field but the count may be empty. Left and right are the subject's."""

    points: int
    mirror: tuple[int, ...] = ()
    """For each point, the one that takes its place in a mirror."""
    right_eye: tuple[int, ...] = ()
    left_eye: tuple[int, ...] = ()
    outer_eye_corners: tuple[int, ...] = ()
    ibug68: tuple[int, ...] = ()
    """The 3D correspondences: for each of iBUG's 68 points, the one that means the same, or -1."""
    contours: tuple[tuple[int, ...], ...] = ()
    """Runs of points that follow one line of the face."""

    def __post_init__(self) -> None:
        matched = [index for index in self.ibug68 if index != -1]
        named = [*self.mirror, *self.right_eye, *self.left_eye, *self.outer_eye_corners, *matched]
        if any(not 0 <= index < self.points for run in (named, *self.contours) for index in run):
            raise ValueError(f"points are numbered from 0 to {self.points - 1}")
        if self.mirror and (
            len(self.mirror) != self.points
            or any(self.mirror[counterpart] != index for index, counterpart in enumerate(self.mirror))
        ):
            raise ValueError("mirror must give every point its counterpart, and each counterpart that point")
        if len(self.outer_eye_corners) not in (0, 2) or bool(self.left_eye) != bool(self.right_eye):
            raise ValueError("give both eyes or neither")
        if self.ibug68 and (len(self.ibug68) != 68 or len(set(matched)) < LEAST_CORRESPONDENCES):
            raise ValueError(f"ibug68 needs 68 entries, of which at least {LEAST_CORRESPONDENCES} are not -1")

    @cached_property
    def is_ibug(self) -> bool:
        return self.points == 68 and self.ibug68 == tuple(range(68))

    @cached_property
    def ibug_indices(self) -> Array:
        return np.array(self.ibug68, np.int64)

    def group(self, name: str) -> tuple[int, ...]:
        """This scheme's points in one of the `GROUPS`."""
        return tuple(self.ibug68[index] for index in GROUPS[name] if self.ibug68 and self.ibug68[index] >= 0)

    def as_ibug(self, points: Points) -> Points:
        """Of (..., points) shapes, the 68 that the 3D model knows; NaN where this scheme has none."""
        if self.is_ibug:
            return points
        return np.where(self.ibug_indices < 0, complex(np.nan, np.nan), points.take(self.ibug_indices, -1))


def _span(first: int, last: int) -> tuple[int, ...]:
    step = 1 if last >= first else -1
    return tuple(range(first, last + step, step))


def _loop(first: int, last: int) -> tuple[int, ...]:
    return (*_span(first, last), first)


# fmt: off
IBUG_68 = Scheme(
    points=68,
    mirror=(
        *_span(16, 0), *_span(26, 17), *_span(27, 30), *_span(35, 31), *_span(45, 42), 47, 46,
        *_span(39, 36), 41, 40, *_span(54, 48), *_span(59, 55), *_span(64, 60), *_span(67, 65),
    ),
    right_eye=_span(36, 41),
    left_eye=_span(42, 47),
    outer_eye_corners=(36, 45),
    ibug68=_span(0, 67),
    contours=(
        _span(0, 16), _span(17, 21), _span(22, 26), _span(27, 30), _span(31, 35),
        _loop(36, 41), _loop(42, 47), _loop(48, 59), _loop(60, 67),
    ),
)
WFLW_98 = Scheme(
    points=98,
    mirror=(
        *_span(32, 0), *_span(46, 42), *_span(50, 47), *_span(37, 33), *_span(41, 38), *_span(51, 54),
        *_span(59, 55), *_span(72, 68), *_span(75, 73), *_span(64, 60), *_span(67, 65), *_span(82, 76),
        *_span(87, 83), *_span(92, 88), *_span(95, 93), 97, 96,
    ),
    right_eye=_span(60, 67),
    left_eye=_span(68, 75),
    outer_eye_corners=(60, 72),
    ibug68=(
        *range(0, 33, 2), *_span(33, 37), *_span(42, 46), *_span(51, 59),
        60, 61, 63, 64, 65, 67, 68, 69, 71, 72, 73, 75, *_span(76, 95),
    ),
    contours=(
        _span(0, 32), _loop(33, 41), _loop(42, 50), _span(51, 54), _span(55, 59),
        _loop(60, 67), _loop(68, 75), _loop(76, 87), _loop(88, 95),
    ),
)
# fmt: on

GROUPS = {
    "jaw": _span(0, 16),
    "right_brow": _span(17, 21),
    "left_brow": _span(22, 26),
    "nose": _span(27, 35),
    "right_eye": IBUG_68.right_eye,
    "left_eye": IBUG_68.left_eye,
    "mouth": _span(48, 67),
    "outer_lips": _span(48, 59),
    "inner_lips": _span(60, 67),
}
"""The named parts of iBUG's 68 points."""


PARTS = {
    "jaw": GROUPS["jaw"],
    "brows": GROUPS["right_brow"] + GROUPS["left_brow"],
    "nose": GROUPS["nose"],
    "eyes": GROUPS["right_eye"] + GROUPS["left_eye"],
    "mouth": GROUPS["mouth"],
}
"""Each of the 68 points once, in order."""


def per_point(**by_part: float) -> Array:
    """(68,) values, from one for each of the `PARTS`."""
    return np.array([by_part[name] for name, members in PARTS.items() for _ in members])


def scheme_for(points: int) -> Scheme:
    """The built-in scheme with this many points, or one that knows nothing but the count."""
    return {68: IBUG_68, 98: WFLW_98}.get(points) or Scheme(points)
