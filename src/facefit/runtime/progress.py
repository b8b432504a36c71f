"""Progress bars on standard error, which long loops report to and callers may switch on."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any

lazy from rich.console import Console
lazy from rich.progress import Progress

_SHOWN = ContextVar("shown", default=False)


@contextmanager
def showing_progress(shown: bool = True) -> Iterator[None]:
    token = _SHOWN.set(shown)
    try:
        yield
    finally:
        _SHOWN.reset(token)


@contextmanager
def progress_bar(description: str, total: float, transient: bool = True) -> Iterator[Callable[[float], None]]:
    """A function that moves the bar on. A log gets one line from a bar that is not `transient`, and otherwise none."""
    if not _SHOWN.get() or (transient and not sys.stderr.isatty() and "ipykernel" not in sys.modules):
        yield lambda amount: None
        return
    options: Any = {"refresh_per_second": 2, "speed_estimate_period": 3600, "redirect_stdout": False}
    with Progress(console=Console(stderr=True), transient=transient, **options) as bar:
        yield partial(bar.advance, bar.add_task(f"{description:<26}", total=total))


def progress[Step](steps: Sequence[Step], description: str, transient: bool = False) -> Iterator[Step]:
    with progress_bar(description, len(steps), transient) as advance:
        for step in steps:
            yield step
            advance(1)
