"""Parquet tables."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from facefit.errors import require
from facefit.tables.layouts import Layout, Row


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
