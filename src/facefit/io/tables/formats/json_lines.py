"""JSON Lines: an object for each row."""

import json
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

from facefit.errors import DatasetError
from facefit.io.tables.blocks import BLOCK_ROWS, Block
from facefit.io.tables.formats.lines import Lines
from facefit.io.tables.formats.scanning import Dialect, scan
from facefit.io.tables.layouts import Layout

_LONGEST_LINE = 1 << 22
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str)


class JsonLines(Lines):
    empty, opening, closing = "null", "{", "}\n"

    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.cells = [f'"{name}":{cell}' for name, cell in zip(layout.columns, self.cells, strict=True)]

    def source_cell(self, source: str) -> str:
        return f'"source":{json.dumps(source)}'

    @staticmethod
    def read_quickly(path: Path, wanted: Collection[str]) -> Iterator[Block | None]:
        with path.open("rb") as file:
            first = file.readline(_LONGEST_LINE)
        if not first.startswith(b'{"source":"') or len(names := list(_row(first.decode(), f"{path}, line 1"))) < 2:
            return iter([None])
        prefixes = [f"{'{' * (index == 0)}{json.dumps(name)}:" for index, name in enumerate(names)]
        return scan(
            path, b"", Dialect(names, prefixes, "}", lambda cell: _row(f'{{"":{cell}}}', str(path))[""]), wanted
        )

    @staticmethod
    def read(path: Path, expected: Collection[str]) -> Iterator[Block]:
        with path.open(encoding="utf-8-sig") as file:
            lines = ((number, line) for number, line in enumerate(file, 1) if line.strip())
            batch = list(islice(lines, BLOCK_ROWS))
            while True:
                rows = [_row(line, f"{path}, line {number}") for number, line in batch]
                names = dict.fromkeys(chain.from_iterable(rows))
                columns = {name: ["" if row.get(name) is None else str(row[name]) for row in rows] for name in names}
                yield Block(path, [number for number, _ in batch], columns)
                if not (batch := list(islice(lines, BLOCK_ROWS))):
                    return


def _row(line: str, place: str) -> dict[str, Any]:
    try:
        row = _DECODER.decode(line)
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{place}: not valid JSON ({error})") from error
    if not isinstance(row, dict):
        raise DatasetError(f"{place}: expected one JSON object on each line")
    return row
