"""CSV: written plainly, and read as spreadsheets and other tools save it."""

import csv
import io
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from facefit.errors import DatasetError
from facefit.io.tables.blocks import BLOCK_ROWS, Block, decimal_mark_of
from facefit.io.tables.formats.lines import Lines
from facefit.io.tables.formats.scanning import Dialect, scan
from facefit.io.tables.layouts import Layout

_DELIMITERS = ",;\t|"
_OWN_HEADER = re.compile(rb"(source,)?frame,(time|face_id)(,\w+)+\n")
_MOST_TITLE_LINES = 30
_LONGEST_LINE = 1 << 22


def as_text(cell: str, guard: str) -> str:
    """A spreadsheet would run a cell that starts like a formula."""
    return guard + cell if cell.startswith(tuple("=+-@")) or cell[:1].isspace() else cell


class Csv(Lines):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.header = (f",{layout.spacing}".join(layout.names) + "\n").encode()
        self.cells[1:] = [layout.spacing + cell for cell in self.cells[1:]]
        self.not_a_number = layout.spacing + "nan"  # A cell of only a space would be read as text.

    def source_cell(self, source: str) -> str:
        cell = io.StringIO()
        csv.writer(cell).writerow([as_text(source, "./")])  # Which leaves it the same path.
        return cell.getvalue().removesuffix("\r\n")

    @staticmethod
    def read_quickly(path: Path, wanted: Collection[str]) -> Iterator[Block | None]:
        with path.open("rb") as file:
            header = file.readline(_LONGEST_LINE)
        names = header.decode(errors="replace").removesuffix("\n").split(",")
        if not (_OWN_HEADER.fullmatch(header) and len(set(names)) == len(names)):
            return iter([None])
        return scan(
            path,
            header,
            Dialect(names, [""] * len(names), "", lambda cell: next(csv.reader([cell or '""']))[0]),
            wanted,
        )

    @staticmethod
    def read(path: Path, expected: Collection[str]) -> Iterator[Block]:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = iter(lambda: file.readline(_LONGEST_LINE), "")
            head = list(islice(lines, _MOST_TITLE_LINES))
            titles, delimiter = _find_header(head, expected, path)
            names = _cells_of(head[titles], delimiter)
            if repeated := sorted({name for name in names if name and names.count(name) > 1}):
                raise DatasetError(f"{path}: has two columns named {repeated[0]}")
            rows = _rows(chain(head[titles + 1 :], lines), delimiter, names, titles + 1, path)
            mark, batch = None, list(islice(rows, BLOCK_ROWS))
            while True:
                numbers, cells = [number for number, _ in batch], [row for _, row in batch]
                mark = mark or decimal_mark_of(cells, delimiter)
                columns = dict(zip(names, zip(*cells, strict=True) if cells else [()] * len(names), strict=True))
                columns.pop("", None)
                yield Block(path, numbers, columns, mark or ".")
                if not (batch := list(islice(rows, BLOCK_ROWS))):
                    return


def _cells_of(line: str, delimiter: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    except csv.Error:
        return []


def _find_header(lines: Sequence[str], expected: Collection[str], path: Path) -> tuple[int, str]:
    """The line with the most of the expected names, and the delimiter under which it has them."""
    most, found = 0, None
    for index, line in enumerate(lines):
        for delimiter in [each for each in _DELIMITERS if each in line] or ",":
            known = len({cell.lower() for cell in _cells_of(line, delimiter)}.intersection(expected))
            if known > most:
                most, found = known, (index, delimiter)
    if found:
        return found
    if any("\0" in line for line in lines):
        raise DatasetError(f"{path}: not UTF-8 text; save it as UTF-8")
    names = ", ".join(islice(expected, 4))
    raise DatasetError(f"{path}: has no header row with columns such as {names}, between commas, semicolons or tabs")


def _rows(
    lines: Iterator[str], delimiter: str, names: list[str], lines_before: int, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds something, with its line's number, and as wide as the header."""
    last_line = ""
    reader = csv.reader(((last_line := line) for line in lines), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            number = lines_before + reader.line_num
            if not any(map(str.strip, cells)) or (cells[0].strip("\ufeff") == names[0] and cells[1:] == names[1:]):
                continue  # Tables that were pasted together repeat their header.
            if len(cells) != len(names):
                if any(map(str.strip, cells[len(names) :])):
                    raise DatasetError(f"{path}, line {number}: more cells than columns")
                if any(names[len(cells) :]) and ("\n" in cells[-1] or not last_line.endswith(("\n", "\r"))):
                    raise DatasetError(f"{path}, line {number}: ends early; is the file cut off, or a quote left open?")
                cells = (cells + [""] * len(names))[: len(names)]
            yield number, cells
    except csv.Error as error:
        raise DatasetError(f"{path}, line {lines_before + reader.line_num}: {error}") from error
