"""How rows are stored. A new format is a file with a `Format`, and a line in `FORMATS`.

Each input's rows are encoded into a part of their own, and the parts then joined.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import BinaryIO, NamedTuple, Protocol

from facefit.errors import DatasetError, FacefitError, cause_of
from facefit.io.tables.blocks import Block, Row
from facefit.io.tables.layouts import Layout, Numbers

FORMATS = {
    ".csv": "facefit.io.tables.formats.delimited:Csv",
    ".jsonl": "facefit.io.tables.formats.json_lines:JsonLines",
    ".parquet": "facefit.io.tables.formats.parquet:Parquet",
}
TABLE_SUFFIXES = (*FORMATS, ".tsv")


class Part(NamedTuple):
    """Where one input's encoded rows lie."""

    source: str
    stored_source: str
    """What the input was called when they were encoded."""
    file: Path
    length: int
    start: int | None = None
    """If `file` is an earlier table and not the part's own, the length of the parts before it there."""


class Format(Protocol):
    def __init__(self, layout: Layout) -> None: ...

    def encoder(self, source: str) -> Callable[[Numbers], bytes]:
        """What turns one file's rows into its part."""

    def join(self, parts: Iterable[Part], out: BinaryIO) -> list[int]:
        """Write the table, and return the parts' lengths in it."""

    @staticmethod
    def read(path: Path, expected: Collection[str]) -> Iterator[Block]:
        """At least one block. The header is told from a title by having some `expected` names, in lower case."""

    @staticmethod
    def read_quickly(path: Path, wanted: Collection[str]) -> Iterator[Block | None]:
        """Only some columns, while the table is just as it was written. None says that the rest is not."""


def format_of(table: Path) -> type[Format]:
    if table.suffix.lower() not in FORMATS:
        raise FacefitError(f"{table}: a table's name must end in {', '.join(FORMATS)}")
    return resolve_name(FORMATS[table.suffix.lower()])


def read_blocks(table: Path, expected: Collection[str], wanted: Collection[str] = ()) -> Iterator[Block]:
    """The one reader of every table that facefit takes in. If some columns are `wanted`, it may leave out the rest."""
    is_text = table.suffix.lower() in (".tsv", ".txt")  # As spreadsheets name a table with tabs.
    reader, done = format_of(table.with_suffix(".csv") if is_text else table), 0
    try:
        for block in reader.read_quickly(table, wanted) if wanted else [None]:
            if block is None:
                yield from _after(done, reader.read(table, expected))
                return
            done += len(block.lines)
            yield block
    except OSError as error:
        raise DatasetError(f"{table}: {cause_of(error)}") from error
    except UnicodeDecodeError as error:
        raise DatasetError(f"{table}: not UTF-8 text; save it as UTF-8 (in Excel, as 'CSV UTF-8')") from error


def _after(rows: int, blocks: Iterator[Block]) -> Iterator[Block]:
    for block in blocks:
        columns = {name: cells[rows:] for name, cells in block.columns.items()}
        yield Block(block.path, block.lines[rows:], columns, block.decimal_mark) if rows else block
        rows = max(rows - len(block.lines), 0)


def read_rows(table: Path, required: Sequence[str]) -> Iterator[Row]:
    for block in read_blocks(table, required):
        if missing := [name for name in required if name not in block]:
            raise DatasetError(f"{table}: has no column {', '.join(missing)}")
        yield from block
