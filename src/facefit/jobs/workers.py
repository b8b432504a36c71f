"""Where tasks run: in this process, on a pool of local ones, or on a Dask cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Executor, Future, ProcessPoolExecutor, wait
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

from facefit.errors import FacefitError, require

Work = TypeVar("Work")
Result = TypeVar("Result")

_QUEUED = 256  # Pieces of work handed out at once, which keeps memory flat however many there are.


def each_done(
    function: Callable[[Work], Result], pieces: Iterable[Work], workers: int, cluster: str | None
) -> Iterator[tuple[Work, Result]]:
    """Each piece of work with its result, as they finish."""
    if workers == 1 and cluster is None:
        yield from ((piece, function(piece)) for piece in pieces)
        return
    waiting = iter(pieces)
    running: dict[Future[Result], Work] = {}
    with _local_pool(workers) if cluster is None else _cluster(cluster) as executor:
        while True:
            running |= {executor.submit(function, piece): piece for piece in islice(waiting, _QUEUED - len(running))}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


@contextmanager
def _local_pool(workers: int) -> Iterator[Executor]:
    others = set(multiprocessing.active_children())
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), _serve_parent) as pool:
        try:
            yield pool
        except BrokenExecutor as error:
            raise FacefitError("a worker died, perhaps for lack of memory; the same command resumes") from error
        finally:  # Do not wait for a long video when the job has been stopped.
            for worker in set(multiprocessing.active_children()) - others:
                worker.terminate()


def _serve_parent() -> None:
    """Leave Ctrl-C to the parent, and do not outlive it if it is killed."""

    def leave_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    distributed = require("distributed", "cluster")
    try:
        client = distributed.Client(address, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise FacefitError(f"{address}: no Dask scheduler answers there") from error
    with client:
        try:
            yield client.get_executor(pure=False)
        except distributed.KilledWorker as error:
            raise FacefitError("several workers died on one file; the same command resumes") from error
