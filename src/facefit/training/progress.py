"""How a long job reports its steps, without knowing who is watching."""

from collections.abc import Iterable, Sequence
from typing import Protocol, TypeVar

Step = TypeVar("Step")


class Progress(Protocol):
    def __call__(self, steps: Sequence[Step], description: str, /) -> Iterable[Step]: ...


def silent(steps: Sequence[Step], description: str, /) -> Iterable[Step]:
    return steps


def with_progress(steps: Sequence[Step], description: str, /) -> Iterable[Step]:
    """A bar with the time left, on standard error. In a log, one line when it ends."""
    from rich.console import Console
    from rich.progress import track

    return track(steps, f"{description:<26}", console=Console(stderr=True), refresh_per_second=2, update_period=0.5)
