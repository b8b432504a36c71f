"""Reading label files and tables, with errors that name the place."""

import csv
import io
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facefit.compute.kernel import Doubles
from facefit.errors import DatasetError

MAX_LABEL_BYTES = 512 << 20

Row = dict[str, str]


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_LABEL_BYTES:
            raise DatasetError(f"{path}: over the limit of {MAX_LABEL_BYTES >> 20} MB")
        return path.read_bytes()
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}") from error


def read_text(path: Path) -> str:
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DatasetError(f"{path}: not UTF-8 text; save it as UTF-8") from error


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{path}: not valid JSON ({error})") from error


def read_rows(table: Path, required: Sequence[str]) -> Iterator[tuple[str, Row]]:
    """Each non-empty row of a CSV file by lower-case column name, with its place for messages.

    Of columns that differ only in case, such as OpenFace's x_0 and X_0, the first is kept.
    """
    text = read_text(table)
    delimiter = max(",;\t", key=text.lstrip().partition("\n")[0].count)
    try:
        lines = list(csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True))
    except csv.Error as error:
        raise DatasetError(f"{table}: {error}") from error
    rows = [(number, cells) for number, cells in enumerate(lines, 1) if "".join(cells).strip()]
    names = [name.strip().lower() for name in rows[0][1]] if rows else []
    if missing := [name for name in required if name not in names]:
        raise DatasetError(f"{table}: the first row has no column {', '.join(missing)}")
    for number, cells in rows[1:]:
        place = f"{table}, line {number}"
        if "".join(cells[len(names) :]).strip():
            raise DatasetError(f"{place}: more cells than columns")
        cells += [""] * (len(names) - len(cells))
        yield place, {name: cell.strip() for name, cell in reversed(list(zip(names, cells, strict=False)))}


def read_numbers(place: str, words: Sequence[str], count: int) -> Doubles:
    try:
        numbers = np.array(words, np.float64)
    except ValueError:
        numbers = np.full(1, np.nan)
    if len(numbers) != count or not (np.abs(numbers) < 1e7).all():
        raise DatasetError(
            f"{place}: expected {'a number' if count == 1 else f'{count} numbers'}, not '{' '.join(words)[:60]}'"
        )
    return numbers


def read_cells(place: str, row: Row, columns: Sequence[str]) -> Doubles:
    """The numbers in some columns of a row."""
    try:
        return read_numbers(place, [row.get(column, "") for column in columns], len(columns))
    except DatasetError:
        for column in columns:
            if column not in row:
                raise DatasetError(f"{place}: has no column {column}") from None
            read_numbers(f"{place}, column {column}", [row[column]], 1)
        raise
