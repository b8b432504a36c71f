"""How many things to do at once."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import islice
from numbers import Integral

lazy from loky import cpu_count  # It knows containers' quotas.

from facefit.errors import FacefitError

_ITEMS_PER_THREAD = 8  # Fewer faces do not repay starting one.


def check_workers(asked: int | None) -> None:
    if asked is not None and not (isinstance(asked, Integral) and asked >= 1):
        raise FacefitError(f"the number of threads or workers must be at least 1, not {asked!r}")


def worker_count(asked: int | None, wanted: float = math.inf) -> int:
    """What was asked for, or else the cores that this process may use; but no more than are `wanted`."""
    check_workers(asked)
    return 1 if wanted <= 1 else int(min(asked or _cores(), wanted))


@cache
def _cores() -> int:
    return int(cpu_count())


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], threads: int | None
) -> list[Result]:
    wanted = len(items) // _ITEMS_PER_THREAD
    if wanted < 2 or threads == 1:
        return list(map(function, items))
    with ThreadPoolExecutor(worker_count(threads, wanted)) as pool:  # One that outlived the call would hang a fork.
        return list(pool.map(function, items))


def read_ahead[Item](items: Iterable[Item], batch: int = 4) -> Iterator[Item]:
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
