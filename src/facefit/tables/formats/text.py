"""Tables with a line of text for each row."""

import csv
import io
import json
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

from facefit.errors import require
from facefit.tables.layouts import Layout, Row


class Lines:
    """Text with one line for each row, whose parts are pieces of the file itself."""

    header = b""

    def __init__(self, layout: Layout) -> None:
        self.layout, self.cells = layout, [f"%.{decimals}f" for decimals in layout.columns.values()]

    def line_encoder(self, source: str, empty: str, ends: tuple[str, str]) -> Callable[[Row], bytes]:
        """From the source's cell, what stands for no number, and a line's two ends."""
        at, cells = self.layout.source_at, self.cells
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


class Csv(Lines):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.header = (",".join(layout.names) + "\n").encode()

    def encoder(self, source: str) -> Callable[[Row], bytes]:
        cell = io.StringIO()
        # A spreadsheet would run a name that starts like a formula. Behind ./ it is text, and the same path.
        csv.writer(cell).writerow(["./" + source if source[0] in "=+-@" or source[0].isspace() else source])
        return self.line_encoder(cell.getvalue().removesuffix("\r\n"), "", ("", "\n"))

    @staticmethod
    def read(path: Path) -> Any:
        return require("pandas", "tables").read_csv(path, dtype={"source": str})


class JsonLines(Lines):
    def __init__(self, layout: Layout) -> None:
        super().__init__(layout)
        self.cells = [f'"{name}":{cell}' for name, cell in zip(layout.columns, self.cells, strict=True)]

    def encoder(self, source: str) -> Callable[[Row], bytes]:
        return self.line_encoder(f'"source":{json.dumps(source)}', "null", ("{", "}\n"))

    @staticmethod
    def read(path: Path) -> Any:
        with path.open("rb") as lines:  # pandas' own reader would take the times for dates.
            table = require("pandas", "tables").DataFrame(map(json.loads, lines))
        return table.astype({name: float for name in table if name != "source"})
