"""The rows of a table that was read in, whatever its format."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit.errors import DatasetError
from facefit.runtime.kernel import Array, Doubles

BLOCK_ROWS = 1024

_WORDS = dict.fromkeys(("", "na", "n/a", "#n/a", "null", "none", "<na>"), "nan") | {"true": "1", "false": "0"}
_WORDS |= {"yes": "1", "no": "0"}
_LIKE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")


class Block:
    """Some consecutive rows, as a sequence of text or an array of numbers for each column."""

    def __init__(
        self, path: Path, lines: Sequence[int], columns: Mapping[str, Sequence[str] | Array], decimal_mark: str = "."
    ) -> None:
        self.path, self.lines, self.columns, self.decimal_mark = path, lines, columns, decimal_mark
        # Of names that differ only in case, such as OpenFace's x_0 and X_0, the one in lower case is meant.
        self._names = {name.lower(): name for name in columns} | {name: name for name in columns}
        self._numbers: dict[str, Doubles] = {}

    def __contains__(self, column: str) -> bool:
        return column in self._names

    def __iter__(self) -> Iterator[Row]:
        return (Row(self, index) for index in range(len(self.lines)))

    def place(self, index: int) -> str:
        return f"{self.path}, line {self.lines[index]}"

    def cells(self, column: str) -> Sequence[str] | Array:
        if column not in self:
            raise DatasetError(f"{self.path}: has no column {column}")
        return self.columns[self._names[column]]

    def numbers(self, column: str) -> Doubles:
        """NaN for an empty cell."""
        if column not in self._numbers:
            self._numbers[column] = self._parsed(column)
        return self._numbers[column]

    def _parsed(self, column: str) -> Doubles:
        cells = self.cells(column)
        if isinstance(cells, np.ndarray):
            return cells.astype(np.float64)
        if self.decimal_mark == ".":
            try:
                numbers = np.array([cell or "nan" for cell in cells] if "" in cells else cells, np.float64)
                if not np.isinf(numbers).any():
                    return numbers
            except ValueError:
                pass
        return np.array([self._number(cell, index, column) for index, cell in enumerate(cells)], np.float64)

    def _number(self, cell: str, index: int, column: str) -> float:
        word = cell.strip().lower().replace("\N{MINUS SIGN}", "-")
        other_mark = "," if self.decimal_mark == "." else "."
        try:
            number = float(_WORDS.get(word, word).replace(",", "."))
            if other_mark not in word and not np.isinf(number):
                return number
        except ValueError:
            pass
        advice = f"; write decimals with '{self.decimal_mark}' throughout, and no thousands separators"
        advice = advice if other_mark in word or word.count(self.decimal_mark) > 1 else ""
        raise DatasetError(f"{self.place(index)}, column {column}: expected a number, not '{cell[:60]}'{advice}")


class Row(NamedTuple):
    block: Block
    at: int

    @property
    def place(self) -> str:
        return self.block.place(self.at)

    def text(self, column: str) -> str:
        """Empty if there is no such column."""
        return str(self.block.cells(column)[self.at]).strip() if column in self.block else ""

    def optional(self, columns: Sequence[str]) -> Doubles | None:
        """The numbers in some columns, or None if all are empty or absent."""
        is_empty = all(column not in self.block or np.isnan(self.block.numbers(column)[self.at]) for column in columns)
        return None if is_empty else self.numbers(columns)

    def numbers(self, columns: Sequence[str]) -> Doubles:
        numbers = np.array([self.block.numbers(column)[self.at] for column in columns], np.float64)
        if not (is_sound := np.abs(numbers) < 1e7).all():
            column = columns[int(is_sound.argmin())]
            raise DatasetError(f"{self.place}, column {column}: expected a number, not '{self.text(column)[:60]}'")
        return numbers


def decimal_mark_of(rows: Sequence[Sequence[str]], delimiter: str) -> str | None:
    """That of the first fraction in some rows which can be read only one way; None if they hold no fraction."""
    mark = None
    for cell in (cell.strip() for row in rows for cell in row if "," in cell or "." in cell):
        if fraction := _FRACTION.fullmatch(cell):
            # 1,234 may be a whole number, except between the semicolons that go with decimal commas.
            if not _LIKE_THOUSANDS.fullmatch(cell):
                return fraction[1]
            mark = "," if delimiter == ";" else "."
    return mark
