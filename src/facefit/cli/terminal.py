"""Errors, tables and progress bars."""

import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

_MOST_KINDS = 6


def _inert(text: str) -> str:
    """A file's name must not be able to break a line or steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def complain(message: str) -> None:
    print(f"facefit: {_inert(message)}", file=sys.stderr)


def print_passed_over(counts: Counter[str]) -> None:
    if counts:
        kinds = ", ".join(f"{count} {_inert(kind)}" for kind, count in counts.most_common(_MOST_KINDS))
        print(f"Files passed over: {counts.total()} ({kinds}{', ...' if len(counts) > _MOST_KINDS else ''})")


def print_table(rows: Sequence[dict[str, str]], to_stderr: bool = False) -> None:
    """The first column is on the left, and the rest on the right."""
    from rich.box import SIMPLE_HEAD
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(rows[0]):
        table.add_column(name, justify="right" if place else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_inert(cell)) for cell in row.values()))
    console = Console(stderr=to_stderr)
    if not console.is_terminal:  # In a log, each row stays on one line.
        console.width = 10_000
    console.print(table)


@contextmanager
def share_bar(description: str) -> Iterator[Callable[[float], None]]:
    """A function that moves a passing bar on by a share of the whole. Only a terminal shows it."""
    if not sys.stderr.isatty():
        yield lambda share: None
        return
    from rich.console import Console
    from rich.progress import Progress

    options = {"transient": True, "redirect_stdout": False}
    with Progress(console=Console(stderr=True), refresh_per_second=4, speed_estimate_period=3600, **options) as bar:  # type: ignore[arg-type]
        task = bar.add_task(description, total=1)
        yield lambda share: bar.advance(task, share)
