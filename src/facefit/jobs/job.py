"""Running a study from its inputs to its table, so that stopping at any moment loses at most the files in hand."""

import hashlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from facefit.compute.cores import worker_count
from facefit.errors import FacefitError, require
from facefit.io.outputs import replacing
from facefit.jobs.analysis import Settings, analyzer_for
from facefit.jobs.destinations import check_pictures, drawing_paths, plot_paths
from facefit.jobs.inputs import find_media, stamp
from facefit.jobs.record import Record
from facefit.jobs.tasks import Plan, Report, Task, run_tasks
from facefit.jobs.workers import each_done
from facefit.loading import BUNDLED_NAMES, model_card, model_path
from facefit.tables.formats import format_of
from facefit.tables.layouts import LAYOUTS, Study
from facefit.version import VERSION

Listener = Callable[[Report, float], None]
"""Hears of each finished file, and of the share of this run's work that it was."""

_ROWS_SINCE = "0.1.0"  # The last version whose rows really differ. Files analysed before it are done again.

# Work is weighed in bytes of a photo, each file counting for a little more than its own.
_PER_FILE, _PER_VIDEO_BYTE = 300_000, 20
_BATCH, _WORTH_A_PROCESS = 8_000_000, 100_000_000


@dataclass(frozen=True)
class Job:
    inputs: Sequence[Path]
    settings: Settings = Settings()
    draw: Path | None = None
    plot: Path | None = None
    workers: int | None = None
    cluster: str | None = None
    overwrite: bool = False

    def stream(self, out: BinaryIO, listener: Listener) -> list[Report]:
        """Write CSV to a stream. With nowhere to keep finished parts, this cannot be resumed."""
        if self.cluster:
            raise FacefitError("--cluster needs -o, in a folder that the workers share")
        with tempfile.TemporaryDirectory(prefix="facefit-") as parts:
            plan, tasks = self._prepare(".csv", Path(parts), [])
            reports = self._work(plan, tasks, listener)
            plan.format.join(((task.media.source, task.part) for task in tasks), out)
        return reports

    def save(self, table: Path, listener: Listener) -> list[Report]:
        """Write a table and its record, doing only the files that an earlier run has not."""
        format_of(table)
        parts = table.absolute().with_name(f".{table.name}.parts")
        plan, tasks = self._prepare(table.suffix.lower(), parts, [table])
        record = None if self.overwrite else self._earlier_record(table, plan, tasks, parts)
        if record and list(record.files) == [task.part.name for task in tasks]:
            reports = list(record.files.values())
            if all(map(Task.has_pictures, tasks, reports)):
                shutil.rmtree(parts, ignore_errors=True)
                return _recalled(reports, listener)
        parts.mkdir(parents=True, exist_ok=True)
        if record:
            plan.format.split(table, ((parts / name, report.length) for name, report in record.files.items()))
            for task in tasks:
                if task.part.name in record.files:
                    task.save(record.files[task.part.name])
        reports = self._work(plan, tasks, listener)
        with replacing(table) as draft:
            with draft.open("wb") as out:
                plan.format.join(((task.media.source, task.part) for task in tasks), out)
            files = {task.part.name: report for task, report in zip(tasks, reports, strict=True)}
            model = {"sha256": plan.model_digest, **model_card(plan.settings.model)}
            # If the run ends between the two writes, this tells the next one that the table is its own.
            (parts / "replacing").write_text(_digest(table) if table.exists() else "")
            Record(VERSION, asdict(self.settings), model, _digest(draft), files).write(table)
        shutil.rmtree(parts, ignore_errors=True)
        return reports

    def _prepare(self, suffix: str, parts: Path, outputs: list[Path]) -> tuple[Plan, list[Task]]:
        settings = self.settings
        if settings.layout not in LAYOUTS:
            raise FacefitError(f"no format '{settings.layout}'; choose from {', '.join(LAYOUTS)}")
        model_file = model_path(settings.model).absolute()
        if settings.model not in BUNDLED_NAMES:
            settings = replace(settings, model=str(model_file))
        digest = _digest(model_file)
        points = analyzer_for(settings, digest).scheme.points
        if self.plot:
            require("matplotlib", "plots")
        media = find_media(self.inputs, [path for path in (self.draw, self.plot, *outputs) if path])
        plan = Plan(settings, digest, Study(points, settings.fov is not None, len(media) == 1), suffix)
        drawings, plots = drawing_paths(media, self.draw), plot_paths(media, self.plot)
        check_pictures(media, [*drawings, *plots], self.overwrite)
        shared = _ROWS_SINCE, replace(settings, model=digest), plan.layout.source_at, suffix
        names = (
            hashlib.sha256(ascii((shared, each[:2], stamp(each.path))).encode()).hexdigest()[:24] for each in media
        )
        return plan, list(map(Task, media, (parts / name for name in names), drawings, plots))

    def _earlier_record(self, table: Path, plan: Plan, tasks: Sequence[Task], parts: Path) -> Record | None:
        """The record of the table that is there, unless replacing that table would lose something."""
        record, marker = Record.read(table), parts / "replacing"
        if record is None and Record.path_for(table).exists():
            raise FacefitError(f"{Record.path_for(table)}: not a facefit record; pass --overwrite to replace it")
        if not table.exists() or not table.stat().st_size:
            return None
        digest = _digest(table)
        if record is None or digest != record.table_sha256:
            if marker.exists() and marker.read_text() == digest:
                return None
            raise FacefitError(f"{table}: exists, and is not as a facefit run left it; pass --overwrite to replace it")
        now, then = (
            asdict(self.settings) | {"model": plan.model_digest},
            record.settings | {"model": record.model["sha256"]},
        )
        if changed := [name for name in now if now[name] != then.get(name)]:
            names = ", ".join(changed).replace("layout", "format")
            raise FacefitError(f"{table}: was made with other settings ({names}); pass --overwrite to replace it")
        kept = {report.source for report in record.files.values() if report.frames}
        if dropped := kept - {task.media.source for task in tasks if task.media.path.exists()}:
            whose = f"other inputs or missing ones, such as {min(dropped)}"
            raise FacefitError(f"{table}: holds rows of {whose}; pass --overwrite to replace it")
        return record if (len(record.files) == 1) == plan.study.is_one_file else None

    def _work(self, plan: Plan, tasks: Sequence[Task], listener: Listener) -> list[Report]:
        reports: dict[Task, Report] = {
            task: report for task in tasks if (report := task.saved_report()) and task.has_pictures(report)
        }
        _recalled(list(reports.values()), listener)
        weights = {task: _weight(task) for task in tasks if task not in reports}
        total, cores = sum(weights.values()), worker_count(self.workers)
        workers = max(min(cores, len(weights), self.workers or total // _WORTH_A_PROCESS + 1), 1)
        plan = replace(plan, threads=1 if self.cluster else cores // workers)
        for batch, done in each_done(
            partial(run_tasks, plan), _batches(weights), workers, self.cluster if weights else None
        ):
            for task, report in zip(batch, done, strict=True):
                reports[task] = report
                listener(report, weights[task] / total)
        return [reports[task] for task in tasks]


def _recalled(reports: list[Report], listener: Listener) -> list[Report]:
    for report in reports:
        listener(report, 0)
    return reports


def _weight(task: Task) -> int:
    size = (stamp(task.media.path) or [0])[0]
    return _PER_FILE + size * (_PER_VIDEO_BYTE if task.media.is_video else 1)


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


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
