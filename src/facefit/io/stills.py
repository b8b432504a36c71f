"""A folder of stills as one video."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path

from facefit.errors import FacefitError, ImageError, VideoError
from facefit.imaging.picture import Picture
from facefit.io.images import read_picture
from facefit.runtime.kernel import Bytes


def natural_order(name: str) -> list[str | tuple[int, str]]:
    """A key under which p2 comes before p10."""
    pieces = re.split(r"(\d+)", name)
    return [(len(piece.lstrip("0")), piece.lstrip("0")) if index % 2 else piece for index, piece in enumerate(pieces)]


def in_natural_order(paths: Iterable[Path]) -> tuple[Path, ...]:
    return tuple(sorted(paths, key=lambda path: (natural_order(path.stem.casefold()), path.name)))


def check_fps(fps: float | None) -> None:
    if fps is not None and not (isinstance(fps, Real) and 0 < fps < math.inf):
        raise FacefitError(f"`fps` must be a number above 0, not {fps!r}")


@dataclass(frozen=True)
class Still:
    """Like a `VideoFrame`."""

    index: int
    time: float
    _picture: Picture
    follows_clock_jump: bool = False

    def picture(self) -> Picture:
        return self._picture

    def colours(self) -> Bytes:
        return self._picture.colours()


def read_stills(paths: Sequence[Path], fps: float, start: float | None, end: float | None) -> Iterator[Still]:
    """One that cannot be read keeps its number and its time, and `VideoError` follows the rest."""
    folder, problems = paths[0].parent, []
    if (last := (len(paths) - 1) / fps) < (start or 0):
        raise VideoError(f"{folder}: its last frame is at {last:.2f} s, before the start at {start:g} s")
    for index, path in enumerate(paths):
        if (start or 0) <= index / fps < (math.inf if end is None else end):
            try:
                yield Still(index, index / fps, read_picture(path))
            except ImageError as error:
                problems.append(error)
    if problems:
        raise VideoError(
            f"{folder}: {len(problems)} of its stills cannot be read, such as {problems[0]}"
        ) from problems[0]
