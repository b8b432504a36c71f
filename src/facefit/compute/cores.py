"""How many things to do at once."""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from facefit.errors import FacefitError

Item = TypeVar("Item")


def worker_count(asked: int | None) -> int:
    """What was asked for, or else the number of cores that this process may use."""
    if asked is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if asked < 1:
        raise FacefitError(f"the number of threads or workers must be at least 1, not {asked}")
    return asked


def read_ahead(items: Iterable[Item], batch: int = 4) -> Iterator[Item]:
    """The same items and errors, made on another thread up to two batches before they are needed."""
    source = iter(items)

    def next_batch() -> tuple[list[Item], Exception | None]:
        made: list[Item] = []
        try:
            made.extend(islice(source, batch))
        except Exception as error:
            return made, error
        return made, None

    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next_batch)
        while True:
            made, error = coming.result()
            coming = pool.submit(next_batch)
            yield from made
            if error:
                raise error
            if len(made) < batch:
                return
