"""The parts of each recording that get measures of their own: equal windows, or a study's named intervals."""

import math
from collections import defaultdict
from collections.abc import Iterator
from numbers import Real
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from unicodedata import normalize

from facefit.errors import DatasetError, FacefitError
from facefit.io.tables.formats import read_rows

SHORTEST_WINDOW = 0.1
"""Seconds."""


class Interval(NamedTuple):
    name: str
    start: float
    end: float


class Windows:
    """From the start of each recording's own clock."""

    def __init__(self, seconds: float) -> None:
        if not (isinstance(seconds, Real) and SHORTEST_WINDOW <= seconds < math.inf):
            raise FacefitError(f"`window` must be at least {SHORTEST_WINDOW} seconds, not {seconds!r}")
        self._seconds: float = seconds

    def within(self, source: str, first: float, last: float) -> Iterator[Interval]:
        """Those that hold any time from `first` to `last`."""
        for number in range(math.floor(first / self._seconds + 1e-9), math.floor(last / self._seconds + 1e-9) + 1):
            yield Interval(str(number), round(number * self._seconds, 6), round((number + 1) * self._seconds, 6))

    def unused(self) -> list[str]:
        return []


class NamedIntervals:
    """From a table with `name`, `start` and `end`. A row with no `source` is for every recording."""

    def __init__(self, table: Path) -> None:
        self._by_source: defaultdict[str, list[Interval]] = defaultdict(list)
        self._table, self._matches = table, dict[str, str]()
        for row in read_rows(table, Interval._fields):
            interval = Interval(row.text("name"), *row.numbers(["start", "end"]).tolist())
            if interval.end <= interval.start:
                raise DatasetError(f"{row.place}: its end must be after its start")
            self._by_source[_plain(row.text("source"))].append(interval)

    def within(self, source: str, first: float, last: float) -> Iterator[Interval]:
        """All of a recording's. It can be named by any last part of its path, with or without its suffix."""
        path = PurePosixPath(_plain(source))
        endings = (str(PurePosixPath(*path.parts[index:])) for index in range(len(path.parts)))
        yield from self._by_source.get("", [])
        for name in dict.fromkeys(each for ending in endings for each in (ending, ending.removesuffix(path.suffix))):
            if name in self._by_source and self._matches.setdefault(name, source) != source:
                raise DatasetError(
                    f"{self._table}: '{name}' fits both {self._matches[name]} and {source}; give its folder too"
                )
            yield from self._by_source.get(name, [])

    def unused(self) -> list[str]:
        return [name for name in self._by_source if name and name not in self._matches]


def _plain(source: str) -> str:
    return normalize("NFC", source).replace("\\", "/").removeprefix("./")
