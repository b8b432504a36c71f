"""How rows are stored. A new format is a file with a `Format`, and a line in `FORMATS`.

Each input's rows are encoded into a part of their own, and the parts then joined.
"""

from collections.abc import Callable, Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, BinaryIO, Protocol

from facefit.errors import FacefitError
from facefit.tables.layouts import Layout, Row

FORMATS = {
    ".csv": "facefit.tables.formats.text:Csv",
    ".jsonl": "facefit.tables.formats.text:JsonLines",
    ".parquet": "facefit.tables.formats.parquet:Parquet",
}


class Format(Protocol):
    def __init__(self, layout: Layout) -> None: ...

    def encoder(self, source: str) -> Callable[[Row], bytes]:
        """What turns one file's rows into its part."""

    def join(self, parts: Iterable[tuple[str, Path]], out: BinaryIO) -> None:
        """Write the table from each source's part."""

    def split(self, table: Path, parts: Iterable[tuple[Path, int]]) -> None:
        """The reverse of `join`, given each part's length."""

    @staticmethod
    def read(path: Path) -> Any:
        """A pandas table."""


def format_of(table: Path) -> type[Format]:
    if table.suffix.lower() not in FORMATS:
        raise FacefitError(f"{table}: a table's name must end in {', '.join(FORMATS)}")
    return resolve_name(FORMATS[table.suffix.lower()])
