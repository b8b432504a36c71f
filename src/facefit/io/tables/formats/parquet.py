"""Parquet tables."""

from collections.abc import Callable, Collection, Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from facefit.errors import DatasetError, require
from facefit.io.tables.blocks import Block
from facefit.io.tables.formats import Part
from facefit.io.tables.layouts import Layout, Numbers

_GROUP_ROWS = 8192


class Parquet:
    """Parts are bare float64 rows."""

    def __init__(self, layout: Layout) -> None:
        self.layout, self._arrow = layout, require("pyarrow", "tables")
        self._parquet = require("pyarrow.parquet", "tables")
        self._row_bytes = 8 * len(layout.columns)
        self._stored_group = lru_cache(maxsize=1)(self._read_group)

    def encoder(self, source: str) -> Callable[[Numbers], bytes]:
        return lambda row: np.array(row, np.float64).tobytes()

    def join(self, parts: Iterable[Part], out: BinaryIO) -> list[int]:
        rows, sources, lengths = bytearray(), list[str](), []
        with self._parquet.ParquetWriter(out, self._table(rows, []).schema, use_dictionary=["source"]) as writer:
            for part in parts:
                for piece in self._pieces(part):
                    rows += piece
                    sources += [part.source] * (len(piece) // self._row_bytes)
                    if len(sources) >= _GROUP_ROWS:  # Whole groups, so that a row's group follows from its number.
                        writer.write_table(self._table(rows[: _GROUP_ROWS * self._row_bytes], sources[:_GROUP_ROWS]))
                        del rows[: _GROUP_ROWS * self._row_bytes], sources[:_GROUP_ROWS]
                lengths.append(part.length)
            writer.write_table(self._table(rows, sources))
        return lengths

    def _pieces(self, part: Part) -> Iterator[bytes]:
        """The part's rows, at most a group's worth at a time."""
        size = _GROUP_ROWS * self._row_bytes
        if part.start is None:
            with part.file.open("rb") as file:
                yield from (file.read(min(size, part.length - done)) for done in range(0, part.length, size))
        elif part.length:
            end = part.start + part.length
            for first in range(part.start // size * size, end, size):
                yield self._stored_group(part.file, first // size)[max(part.start - first, 0) : end - first]

    def _read_group(self, table: Path, group: int) -> bytes:
        with self._parquet.ParquetFile(table) as file:
            columns = file.read_row_group(group, list(self.layout.columns)).columns
        return np.array([column.to_numpy() for column in columns], np.float64).T.tobytes()

    def _table(self, rows: bytearray, sources: list[str]) -> Any:
        arrow, columns = self._arrow, self.layout.columns
        numbers = np.frombuffer(bytes(rows), np.float64).reshape(-1, len(columns)).T
        arrays = {"source": arrow.array(sources, arrow.string())}
        for (name, decimals), values in zip(columns.items(), numbers, strict=True):
            array = arrow.array(values.round(decimals), from_pandas=True)
            arrays[name] = array if decimals else array.cast(arrow.int64())
        return arrow.table({name: arrays[name] for name in self.layout.names})

    @staticmethod
    def read(path: Path, expected: Collection[str]) -> Iterator[Block]:
        return _blocks(path, ())

    @staticmethod
    def read_quickly(path: Path, wanted: Collection[str]) -> Iterator[Block | None]:
        return _blocks(path, wanted)


def _blocks(path: Path, wanted: Collection[str]) -> Iterator[Block]:
    arrow, parquet, done = require("pyarrow", "tables"), require("pyarrow.parquet", "tables"), 0
    try:
        with path.open("rb") as stream:
            file = parquet.ParquetFile(stream, pre_buffer=False)
            names = [name for name in file.schema_arrow.names if {name, name.lower()} & {*wanted}] or None
            for batch in file.iter_batches(columns=names) if file.metadata.num_rows else [file.read()]:
                columns = dict(zip(batch.schema.names, map(_cells, batch.columns), strict=True))
                yield Block(path, range(done + 1, done + 1 + batch.num_rows), columns)
                done += batch.num_rows
            if done != file.metadata.num_rows:
                raise DatasetError(f"{path}: damaged; {done} of its {file.metadata.num_rows} rows can be read")
    except arrow.ArrowException as error:
        raise DatasetError(f"{path}: damaged, or not a Parquet file") from error


def _cells(column: Any) -> Any:
    values = column.to_numpy(zero_copy_only=False)
    return values if values.dtype.kind in "biuf" else ["" if value is None else str(value) for value in values]
