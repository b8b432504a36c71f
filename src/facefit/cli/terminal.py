"""Printing results."""

from collections import Counter
from collections.abc import Sequence

lazy from rich.box import SIMPLE_HEAD
lazy from rich.console import Console
lazy from rich.table import Table
lazy from rich.text import Text

MOST_LISTED = 20
"""Rows of a printed list."""

_MOST_KINDS = 6


def inert(text: str) -> str:
    """A file's name must not be able to break a line or steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def print_passed_over(counts: Counter[str]) -> None:
    if counts:
        kinds = ", ".join(f"{count} {inert(kind)}" for kind, count in counts.most_common(_MOST_KINDS))
        print(f"Files passed over: {counts.total()} ({kinds}{', ...' if len(counts) > _MOST_KINDS else ''})")


def print_table(rows: Sequence[dict[str, str]]) -> None:
    """The first column is on the left, and the rest on the right."""
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(rows[0]):
        table.add_column(name, justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(inert(cell)) for cell in row.values()))
    console = Console()
    if not console.is_terminal:  # In a log, each row stays on one line.
        console.width = 10_000
    console.print(table)
