"""A few columns of a text table that is just as facefit wrote it, read as fast as the disk gives it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit.io.tables.blocks import Block
from facefit.runtime.kernel import Array, Bytes, Doubles, helper, kernel

_CHUNK = 1 << 24
_COMMA, _NEW_LINE, _QUOTE, _BACKSLASH, _MINUS, _POINT, _ZERO, _N = b',\n"\\-.0n'
_SKIPPED, _SOURCE = -1, -2
_NULL = np.frombuffer(b"null", np.uint8)
_MOST_DIGITS = 15  # Up to which one division gives the nearest float.


class Dialect(NamedTuple):
    """How a line is laid out."""

    names: Sequence[str]
    prefixes: Sequence[str]
    """What stands before each cell's value."""
    closing: str
    source_of: Callable[[str], str]
    """The text in the one cell that is not a number."""


def scan(path: Path, header: bytes, dialect: Dialect, wanted: Collection[str]) -> Iterator[Block | None]:
    """The wanted columns of the lines after `header`. It ends with None at the first chunk that is unusual."""
    kept = [name for name in dialect.names if name in wanted and name != "source"]
    slots = np.array(
        [_SOURCE if name == "source" else kept.index(name) if name in kept else _SKIPPED for name in dialect.names]
    )
    prefixes = np.array([prefix.encode() for prefix in dialect.prefixes], "S").view(np.uint8).reshape(len(slots), -1)
    buffer, filled, line = np.empty(_CHUNK, np.uint8), 0, header.count(b"\n") + 1
    with path.open("rb", buffering=0) as file:
        file.seek(len(header))
        while count := file.readinto(memoryview(buffer)[filled:]):
            text = buffer[: filled + count]
            numbers, changes, used = _scanned(text, slots, len(kept), prefixes, len(dialect.closing))
            if used <= 0:
                yield None
                return
            columns: dict[str, Array] = dict(zip(kept, numbers.T, strict=True))
            if len(changes):
                names = [dialect.source_of(text[start:end].tobytes().decode()) for _, start, end in changes]
                columns["source"] = np.repeat(np.array(names, object), np.diff(changes[:, 0], append=len(numbers)))
            yield Block(path, range(line, line + len(numbers)), columns)
            line, filled = line + len(numbers), len(text) - used
            buffer[:filled] = text[used:].copy()
    if filled:
        yield None


@kernel
def _scanned(text: Bytes, slots: Array, width: int, prefixes: Bytes, closing: int) -> tuple[Doubles, Array, int]:
    """The numbers in its whole lines; the row, start and end of each new source; and their bytes, or -1."""
    end = len(text)
    while end and text[end - 1] != _NEW_LINE:
        end -= 1
    most = end // len(slots) + 1
    numbers, changes, rows, sources, at = np.empty((most, width)), np.empty((most, 3), np.int64), 0, 0, 0
    while at < end:
        for column in range(len(slots)):
            is_last, slot = column == len(slots) - 1, slots[column]
            if slot != _SKIPPED:
                at = _after_prefix(text, at, prefixes[column])
            start = at
            if at >= 0 and slot >= 0:
                numbers[rows, slot], at = _number(text, at)
                at += closing * (is_last and at >= 0)
            elif at >= 0:
                at = _after_source(text, at, end, closing > 0) if slot == _SOURCE else _after_cell(text, at)
            if not 0 <= at < end or text[at] != (_NEW_LINE if is_last else _COMMA):
                return numbers[:0], changes[:0], -1
            if slot == _SOURCE and not (sources and _is_same(text, changes[sources - 1], start, at)):
                changes[sources, 0], changes[sources, 1], changes[sources, 2] = rows, start, at
                sources += 1
            at += 1
        rows += 1
    return numbers[:rows], changes[:sources], end


@helper
def _after_prefix(text: Bytes, at: int, prefix: Bytes) -> int:
    for byte in prefix:
        if byte:
            if text[at] != byte:
                return -1
            at += 1
    return at


@helper
def _after_cell(text: Bytes, at: int) -> int:
    while text[np.uint64(at)] != _COMMA and text[np.uint64(at)] != _NEW_LINE:
        at += 1
    return at


@helper
def _after_source(text: Bytes, at: int, end: int, has_escapes: bool) -> int:
    is_quoted = False
    while at < end and text[at] != _NEW_LINE and (is_quoted or text[at] != _COMMA):
        is_quoted ^= text[at] == _QUOTE
        at += 1 + (has_escapes and text[at] == _BACKSLASH)
    return -1 if is_quoted else at


@helper
def _is_same(text: Bytes, earlier: Array, start: int, end: int) -> bool:
    is_same = earlier[2] - earlier[1] == end - start
    for offset in range((end - start) * is_same):
        is_same &= text[earlier[1] + offset] == text[start + offset]
    return bool(is_same)


@helper
def _number(text: Bytes, at: int) -> tuple[float, int]:
    """A plain decimal, and where it ends. NaN for none, or for JSON's null."""
    if text[at] == _N:
        return np.nan, _after_prefix(text, at, _NULL)
    sign, whole, digits, scale = -1.0 if text[at] == _MINUS else 1.0, 0, 0, 0.0
    at += sign < 0
    while digits < _MOST_DIGITS:
        if _ZERO <= text[at] < _ZERO + 10:
            whole, digits, scale = 10 * whole + text[at] - _ZERO, digits + 1, 10 * scale
        elif text[at] == _POINT and not scale:
            scale = 1.0
        else:
            break
        at += 1
    return sign * whole / max(scale, 1.0) if digits else np.nan, at
