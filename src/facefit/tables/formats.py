"""How rows are stored. Each input's rows are encoded into a part of their own, and the parts then joined."""

import csv
import io
import json
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO, Protocol

import numpy as np

from facefit.errors import FacefitError, require
from facefit.tables.layouts import Layout, Row


class Format(Protocol):
    def encoder(self, source: str) -> Callable[[Row], bytes]: ...

    def join(self, parts: Iterable[tuple[str, Path]], out: BinaryIO) -> None:
        """Write the table from each source's part."""

    def split(self, table: Path, parts: Iterable[tuple[Path, int]]) -> None:
        """The reverse of `join`, given each part's length."""

    @staticmethod
    def read(path: Path) -> Any:
        """A pandas table."""


class _Lines:
    """Text with one line for each row, whose parts are pieces of the file itself."""

    header = b""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    def _around_source(
        self, cells: list[str], source: str, empty: str, ends: tuple[str, str]
    ) -> Callable[[Row], bytes]:
        at = self.layout.source_at
        if at is not None:
            cells = [*cells[:at], "\0", *cells[at:]]  # The name goes in last, so that nothing in it is replaced.
        template = ends[0] + ",".join(cells) + ends[1]
        return lambda row: (template % tuple(row)).replace("nan", empty).replace("\0", source).encode()

    def join(self, parts: Iterable[tuple[str, Path]], out: BinaryIO) -> None:
        out.write(self.header)
        for _, part in parts:
            with part.open("rb") as lines:
                shutil.copyfileobj(lines, out)
            out.flush()

    def split(self, table: Path, parts: Iterable[tuple[Path, int]]) -> None:
        with table.open("rb") as lines:
            lines.readline(len(self.header))
            for part, length in parts:
                with part.open("wb") as out:
                    while length > 0 and (block := lines.read(min(length, 1 << 20))):
                        length -= out.write(block)


class Csv(_Lines):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.header = (",".join(layout.names) + "\n").encode()

    def encoder(self, source: str) -> Callable[[Row], bytes]:
        cell = io.StringIO()
        # A spreadsheet would run a name that starts like a formula. Behind ./ it is text, and the same path.
        csv.writer(cell).writerow(["./" + source if source[0] in "=+-@" or source[0].isspace() else source])
        cells = [f"%.{decimals}f" for decimals in self.layout.columns.values()]
        return self._around_source(cells, cell.getvalue().removesuffix("\r\n"), "", ("", "\n"))

    @staticmethod
    def read(path: Path) -> Any:
        return require("pandas", "tables").read_csv(path, dtype={"source": str})


class JsonLines(_Lines):
    def encoder(self, source: str) -> Callable[[Row], bytes]:
        cells = [f'"{name}":%.{decimals}f' for name, decimals in self.layout.columns.items()]
        return self._around_source(cells, f'"source":{json.dumps(source)}', "null", ("{", "}\n"))

    @staticmethod
    def read(path: Path) -> Any:
        with path.open("rb") as lines:  # pandas' own reader would take the times for dates.
            table = require("pandas", "tables").DataFrame(map(json.loads, lines))
        return table.astype({name: float for name in table if name != "source"})


class Parquet:
    """Parts are bare float64 rows."""

    _GROUP_ROWS = 8192

    def __init__(self, layout: Layout) -> None:
        self.layout, self._arrow = layout, require("pyarrow", "tables")
        self._parquet = require("pyarrow.parquet", "tables")

    def encoder(self, source: str) -> Callable[[Row], bytes]:
        return lambda row: np.array(row, np.float64).tobytes()

    def join(self, parts: Iterable[tuple[str, Path]], out: BinaryIO) -> None:
        rows, sources, row_bytes = bytearray(), list[str](), 8 * len(self.layout.columns)
        with self._parquet.ParquetWriter(out, self._table(rows, []).schema, use_dictionary=["source"]) as writer:
            for source, part in parts:
                with part.open("rb") as numbers:
                    while block := numbers.read(row_bytes * (self._GROUP_ROWS - len(sources))):
                        rows += block
                        sources += [source] * (len(block) // row_bytes)
                        if len(sources) == self._GROUP_ROWS:
                            writer.write_table(self._table(rows, sources))
                            rows, sources = bytearray(), []
            writer.write_table(self._table(rows, sources))

    def _table(self, rows: bytearray, sources: list[str]) -> Any:
        arrow, columns = self._arrow, self.layout.columns
        numbers = np.frombuffer(bytes(rows), np.float64).reshape(-1, len(columns)).T
        arrays = {"source": arrow.array(sources, arrow.string())}
        for (name, decimals), values in zip(columns.items(), numbers, strict=True):
            array = arrow.array(values.round(decimals), from_pandas=True)
            arrays[name] = array if decimals else array.cast(arrow.int64())
        return arrow.table({name: arrays[name] for name in self.layout.names})

    def split(self, table: Path, parts: Iterable[tuple[Path, int]]) -> None:
        batches = self._parquet.ParquetFile(table).iter_batches(self._GROUP_ROWS, columns=list(self.layout.columns))
        rows = memoryview(b"")
        for part, length in parts:
            with part.open("wb") as out:
                while length > 0:
                    if not rows:
                        columns = [column.to_numpy(zero_copy_only=False) for column in next(batches).columns]
                        rows = memoryview(np.array(columns, np.float64).T.tobytes())
                    written = out.write(rows[:length])
                    rows, length = rows[written:], length - written

    @staticmethod
    def read(path: Path) -> Any:
        return require("pandas", "tables").read_parquet(path)


FORMATS: dict[str, type[Csv] | type[JsonLines] | type[Parquet]] = {
    ".csv": Csv,
    ".jsonl": JsonLines,
    ".parquet": Parquet,
}


def format_of(table: Path) -> type[Csv] | type[JsonLines] | type[Parquet]:
    if table.suffix.lower() not in FORMATS:
        raise FacefitError(f"{table}: a table's name must end in {', '.join(FORMATS)}")
    return FORMATS[table.suffix.lower()]
