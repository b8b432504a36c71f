"""Sharing a job's files among workers, and getting past a file that kills one."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from facefit.errors import FacefitError
from facefit.io.tables.formats import Part
from facefit.runtime.cores import worker_count
from facefit.studies.tasks import Outcome, Plan, Task, run_tasks
from facefit.studies.workers import WorkerDiedError, each_done

# Work is weighed in bytes of a photo, each file counting for a little more than its own.
_PER_FILE, _PER_VIDEO_BYTE = 300_000, 20
_BATCH, _WORTH_A_PROCESS = 8_000_000, 100_000_000


def work_through(
    plan: Plan, tasks: Sequence[Task], workers: int | None, cluster: str | None
) -> Iterator[tuple[Task, Outcome, float]]:
    """Each task as it is finished, with its share of the work."""
    waiting = {task: _weight(task) for task in tasks}
    total = sum(waiting.values())
    processes = worker_count(workers, min(len(tasks), workers or total // _WORTH_A_PROCESS + 1))
    if not cluster and any(task.media.is_video for task in tasks):
        plan = replace(plan, threads=worker_count(workers) // processes)
    while waiting:
        try:
            batches = list(_batches(waiting))
            for batch, outcomes in each_done(
                partial(run_tasks, plan), batches, processes if processes > 1 else 0, cluster
            ):
                for task, outcome in zip(batch, outcomes, strict=True):
                    yield task, outcome, waiting.pop(task) / total
        except WorkerDiedError as error:
            begun = [task for task in waiting if task.part_file(plan).exists()]
            if not begun:
                raise FacefitError("the workers die as they start, perhaps for lack of memory") from error
            for task in begun:
                yield task, _alone(plan, task, cluster), waiting.pop(task) / total


def _alone(plan: Plan, task: Task, cluster: str | None) -> Outcome:
    """A file that was in hand when a worker died, with a worker to itself."""
    saved = task.saved(plan.parts)
    if saved and saved.part.file == task.part_file(plan):
        return saved
    try:
        ((_, (outcome,)),) = each_done(partial(run_tasks, plan), [[task]], 1, cluster)
    except WorkerDiedError:
        error = task.media.as_named("the worker that read it died, perhaps for lack of memory")
        report = replace(task.new_report(), error=error, retry=True)
        return Outcome(report, Part(report.source, report.source, task.part_file(plan), 0))
    return outcome


def _weight(task: Task) -> int:
    size = task.stamp[0] if task.stamp else 0
    return _PER_FILE + size * (_PER_VIDEO_BYTE if task.media.is_video and not task.media.stills else 1)


def _batches(weights: dict[Task, int]) -> Iterator[list[Task]]:
    """Small files go together. The largest go first, so that no worker is left alone with one at the end."""
    batch, weight = [], 0
    for task in sorted(weights, key=lambda each: -weights[each]):
        batch.append(task)
        if (weight := weight + weights[task]) >= _BATCH:
            yield batch
            batch, weight = [], 0
    if batch:
        yield batch
