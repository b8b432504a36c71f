"""What tables with a line of text for each row have in common."""

from collections.abc import Callable, Iterable, Iterator
from typing import BinaryIO

from facefit.io.tables.formats import Part
from facefit.io.tables.layouts import Layout, Numbers

_BLOCK = 1 << 20


class Lines:
    """Its parts are pieces of the file itself. A subclass says how a line looks."""

    header = b""
    not_a_number, empty = "nan", ""
    """How Python writes no number, and what stands for it."""
    opening, closing = "", "\n"

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.cells = [f"%.{decimals}f" for decimals in layout.columns.values()]

    def source_cell(self, source: str) -> str:
        raise NotImplementedError

    def encoder(self, source: str) -> Callable[[Numbers], bytes]:
        at, cells, empty, name = self.layout.source_at, self.cells, self.empty, self.source_cell(source)
        if at is not None:
            cells = [*cells[:at], "\0", *cells[at:]]  # The name goes in last, so that nothing in it is replaced.
        not_a_number = self.not_a_number
        template = self.opening + ",".join(cells) + self.closing
        return lambda row: (template % tuple(row)).replace(not_a_number, empty).replace("\0", name).encode()

    def join(self, parts: Iterable[Part], out: BinaryIO) -> list[int]:
        out.write(self.header)
        lengths = []
        for part in parts:
            with part.file.open("rb") as lines:
                if part.start is not None:
                    lines.seek(len(self.header) + part.start)
                is_renamed = part.source != part.stored_source and self.layout.source_at is not None
                pieces = self._renamed(lines, part) if is_renamed else _copied(lines, part.length)
                lengths.append(sum(map(out.write, pieces)))
        out.flush()
        return lengths

    def _renamed(self, lines: BinaryIO, part: Part) -> Iterator[bytes]:
        old, new = self.source_cell(part.stored_source).encode(), self.source_cell(part.source).encode()
        split = bytes.split if self.layout.source_at == 0 else bytes.rsplit
        end = lines.tell() + part.length
        while lines.tell() < end and (row := b"".join(lines.readline() for _ in range(1 + old.count(b"\n")))):
            yield new.join(split(row, old, 1))


def _copied(file: BinaryIO, length: int) -> Iterator[bytes]:
    return (file.read(min(length - done, _BLOCK)) for done in range(0, length, _BLOCK))
