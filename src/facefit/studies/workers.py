"""Where work runs: in this process, on a pool of local ones, or on a Dask cluster."""

import logging
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from itertools import islice
from typing import Any
lazy from multiprocessing import Pipe

lazy from loky import ProcessPoolExecutor

from facefit.errors import FacefitError, cause_of, require

_QUEUED = 256  # Pieces of work handed out at once, which keeps memory flat however many there are.
_MOST_ON_WINDOWS = 60  # It cannot wait on more processes at once.


class WorkerDiedError(Exception):
    """A process crashed or was killed, and what it had in hand is not done."""


def each_done[Work, Result](
    function: Callable[[Work], Result], pieces: Iterable[Work], processes: int, cluster: str | None
) -> Iterator[tuple[Work, Result]]:
    """Each piece of work with its result, as they finish. With no `processes` and no `cluster`, they are done here."""
    if not processes and cluster is None:
        yield from ((piece, function(piece)) for piece in pieces)
        return
    waiting = iter(pieces)
    running: dict[Future[Result], Work] = {}
    with local_pool(processes) if cluster is None else _cluster(cluster) as executor:
        while True:
            running |= {executor.submit(function, piece): piece for piece in islice(waiting, _QUEUED - len(running))}
            if not running:
                return
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                yield running.pop(future), future.result()


@contextmanager
def local_pool(processes: int) -> Iterator[Any]:
    """loky's workers do not import the caller's script, which so needs no `__main__` guard."""
    processes = min(processes, _MOST_ON_WINDOWS) if sys.platform == "win32" else processes
    lifeline, holder = Pipe(duplex=False)
    # The pipe closes first, so that a job that is stopped does not wait for a long video.
    with lifeline, ProcessPoolExecutor(processes, initializer=_serve, initargs=(lifeline,)) as pool, holder:
        try:
            yield pool
        except BrokenExecutor as error:
            raise WorkerDiedError from error


def _serve(lifeline: Any) -> None:
    """Leave Ctrl-C to the parent, and end when it closes the pipe or is killed."""

    def leave_with_parent() -> None:
        with suppress(EOFError, OSError):
            lifeline.recv()
        os._exit(0)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=leave_with_parent, daemon=True).start()


@contextmanager
def _cluster(address: str) -> Iterator[Any]:
    distributed = require("distributed", "cluster")
    with _quiet("distributed", "distributed.client", "tornado"):
        try:
            client = distributed.Client(address, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise FacefitError(f"{address}: no Dask scheduler answers there") from error
        try:
            with client:
                if not (
                    client.run_on_scheduler(find_spec, "facefit") and all(client.run(find_spec, "facefit").values())
                ):
                    raise FacefitError(f"{address}: install facefit on the Dask scheduler and on all its workers")
                yield client.get_executor(pure=False)
        except distributed.KilledWorker as error:
            raise WorkerDiedError from error
        except Exception as error:
            if isinstance(error, FacefitError) or getattr(error, "filename", None):
                raise
            cause = cause_of(error).splitlines()[0]
            raise FacefitError(f"{address}: the Dask cluster was lost ({cause}); run again to resume") from error


@contextmanager
def _quiet(*names: str) -> Iterator[None]:
    """Dask logs pages of traceback for what it also raises."""
    loggers = [logging.getLogger(name) for name in names]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.CRITICAL + 1)
    try:
        yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
