"""Running a study from its inputs to its table, so that stopping at any moment loses at most the files in hand."""

import os
import secrets
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import BinaryIO

from facefit.errors import FacefitError, require
from facefit.io.media import Inputs, Media, digest_of_values, find_media, stills_as_videos
from facefit.io.outputs import extended, is_stream, owning, real, replacing, writing
from facefit.io.tables.formats import format_of
from facefit.io.tables.layouts import TableSpec
from facefit.io.tables.record import Record, Report
from facefit.models.loading import BUNDLED_NAMES, detector_path, model_card, model_path
from facefit.runtime.progress import progress_bar
from facefit.studies import history
from facefit.studies.analysis import LOGGER, Settings, analyzer_for
from facefit.studies.compiling import compile_on_two_cores
from facefit.studies.destinations import check_distinct, drawing_paths, is_folder, plot_paths, table_paths
from facefit.studies.pictures import PLAIN, Style
from facefit.studies.recipes import program_digest, recipe_for
from facefit.studies.scheduling import work_through
from facefit.studies.tasks import Outcome, Plan, Task, location_of
from facefit.version import VERSION

_PARTS = ".facefit.parts"


@dataclass(frozen=True)
class RunSummary:
    """What became of a run's inputs."""

    files: list[Report]
    """One for each input, in the table's order."""
    passed_over: Counter[str]
    """How many other files the folders held: by suffix, and those "made by facefit"."""

    @property
    def errors(self) -> list[str]:
        """A message for each file that could not be read in full."""
        return [report.error for report in self.files if report.error]


@dataclass(frozen=True)
class Job:
    inputs: Sequence[Path]
    settings: Settings = Settings()
    draw: Path | None = None
    plot: Path | None = None
    workers: int | None = None
    cluster: str | None = None
    overwrite: bool = False
    style: Style = PLAIN

    def stream(self, out: BinaryIO, suffix: str = ".csv") -> RunSummary:
        """Write the table to a stream. With nowhere to keep finished parts, this cannot be resumed."""
        if self.cluster:
            raise FacefitError("`cluster` needs an `output`, in a folder that the workers share")
        with tempfile.TemporaryDirectory(prefix="facefit-") as parts:
            inputs = self._find_inputs()
            plan = self._plan(suffix, Path(parts), is_one_file=len(inputs.media) == 1)
            tasks = self._tasks(plan, inputs.media, [Path(parts, "table")] * len(inputs.media))
            with self._owning_pictures():
                outcomes = self._work(plan, tasks, {})
            with writing(getattr(out, "name", "the output")):
                plan.format.join((outcomes[task].part for task in tasks), out)
        return RunSummary([outcomes[task].report for task in tasks], inputs.passed_over)

    def save(self, table: Path) -> RunSummary:
        """Write a table and its record, doing only the files that an earlier run has not."""
        format_of(table)
        if is_stream(table):
            with table.open("wb") as out:
                return self.stream(out, table.suffix)
        inputs = self._find_inputs(table, Record.path_for(table))
        plan = self._plan(table.suffix, extended(real(table), ".", ".parts"), is_one_file=len(inputs.media) == 1)
        return self._save(plan, inputs, [table] * len(inputs.media), owning(table))

    def save_each(self, folder: Path) -> RunSummary:
        """The same, with a table for each input."""
        inputs = self._find_inputs()
        plan = self._plan(".csv", real(folder) / _PARTS, is_one_file=True)
        is_shared = any(target and real(target) == real(folder) for target in (self.draw, self.plot))
        lock = nullcontext() if is_shared else owning(folder, is_folder=True)
        return self._save(plan, inputs, table_paths(inputs.media, folder), lock)

    def _save(
        self, plan: Plan, inputs: Inputs, tables: Sequence[Path], lock: AbstractContextManager[None]
    ) -> RunSummary:
        """`tables` has each input's."""
        tasks, groups, stored = self._tasks(plan, inputs.media, tables), defaultdict(list), dict[Task, Outcome]()
        for table, task in zip(tables, tasks, strict=True):
            groups[table].append(task)
        with lock, self._owning_pictures():
            records = {
                table: None if self.overwrite else history.read_record(table, plan.parts, self.settings, plan)
                for table in groups
            }
            for table, record in records.items():
                stored |= history.stored_outcomes(table, record, groups[table]) if record else {}
            outcomes = self._work(plan, tasks, stored, is_private=any(_is_private(table) for table in groups))
            for table, record in records.items():
                own = [outcomes[task] for task in groups[table]]
                if record and _is_as_stored(own, record):
                    _note_times(table, plan.parts, record, own)
                else:
                    self._replace(table, plan, own)
            shutil.rmtree(plan.parts, ignore_errors=True)
        return RunSummary([outcomes[task].report for task in tasks], inputs.passed_over)

    def _find_inputs(self, *tables: Path) -> Inputs:
        inputs = find_media(self.inputs, [path for path in (self.draw, self.plot, *tables) if path])
        return replace(inputs, media=stills_as_videos(inputs.media)) if self.settings.fps else inputs

    def _plan(self, suffix: str, parts: Path, is_one_file: bool) -> Plan:
        settings = self.settings
        model_file, detector_file = model_path(settings.model).absolute(), detector_path(settings.detector).absolute()
        if settings.model not in BUNDLED_NAMES:
            settings = replace(settings, model=str(model_file))
        if settings.detector != "default":
            settings = replace(settings, detector=str(detector_file))
        digests = history.sha256_of(model_file), history.sha256_of(detector_file)
        analyzer = analyzer_for(settings, digests)
        if self.plot:
            require("matplotlib", "plots")
        spec = TableSpec(analyzer.scheme.points, analyzer.estimators.outputs, is_one_file)
        return Plan(settings, *digests, program_digest(), spec, suffix.lower(), parts, secrets.token_hex(4))

    def _tasks(self, plan: Plan, inputs: Sequence[Media], tables: Sequence[Path]) -> list[Task]:
        drawings, plots = drawing_paths(inputs, self.draw), plot_paths(inputs, self.plot)
        check_distinct(inputs, [*drawings, *plots])
        by_content = replace(plan.settings, model=plan.model_digest, detector=plan.detector_digest)
        shared = digest_of_values(plan.program_digest, by_content, plan.layout.names, plan.suffix)
        folder_location = cache(lambda folder, table: location_of(real(folder), real(table).parent))
        tasks = []
        for media, table, drawing, plot in zip(inputs, tables, drawings, plots, strict=True):
            location = f"{folder_location(media.path.parent, table)}/{media.path.name}"
            tasks.append(Task(media, location, media.stamp(), recipe_for(media, shared), drawing, plot, self.style))
        return tasks

    @contextmanager
    def _owning_pictures(self) -> Iterator[None]:
        with ExitStack() as stack:
            for target in {real(target): target for target in (self.draw, self.plot) if target}.values():
                stack.enter_context(owning(target, is_folder(target)))
            yield

    def _work(
        self, plan: Plan, tasks: list[Task], stored: dict[Task, Outcome], is_private: bool = False
    ) -> dict[Task, Outcome]:
        """Each task's outcome: from the table, from an interrupted run, or else made now."""
        outcomes, was_interrupted = {}, plan.parts.exists()
        for task in tasks:
            for earlier in (stored.get(task), task.saved(plan.parts) if was_interrupted else None):
                if earlier and _still_holds(earlier.report, task):
                    outcomes[task] = Outcome(history.brought_up_to_date(earlier.report, task), earlier.part)
                    break
        remaining = [task for task in tasks if task not in outcomes]
        for task in () if self.overwrite else remaining:
            task.check_pictures([target.absolute() for target in (self.draw, self.plot) if target])
        for outcome in outcomes.values():
            _log(outcome.report)
        plan.parts.mkdir(0o700 if is_private else 0o777, exist_ok=True)
        if remaining and not self.cluster:
            compile_on_two_cores(plan.settings, self.workers)
        with progress_bar("Finding faces", 1) as advance:
            for task, outcome, share in work_through(plan, remaining, self.workers, self.cluster):
                outcomes[task] = _keeping_rows(task, outcome, stored.get(task))
                _log(outcome.report)
                advance(share)
        return outcomes

    def _replace(self, table: Path, plan: Plan, outcomes: list[Outcome]) -> None:
        with replacing(table, drafts=plan.parts) as draft:
            with draft.open("wb") as out:
                lengths = plan.format.join((outcome.part for outcome in outcomes), out)
                out.flush()
                os.fsync(out.fileno())  # The earlier rows will soon be nowhere else.
            reports = [replace(each.report, length=length) for each, length in zip(outcomes, lengths, strict=True)]
            model = {"sha256": plan.model_digest, **model_card(plan.settings.model)}
            files = {report.location: report for report in reports}
            record = Record(VERSION, self.settings.as_json(), model, history.sha256_of(draft), files)
            record.detector = {"sha256": plan.detector_digest, **model_card(detector_path(plan.settings.detector))}
            history.write_record(record, history.pending(plan.parts), plan.parts)
        history.write_record(record, table, plan.parts)


def _log(report: Report) -> None:
    if report.error:
        LOGGER.error("%s", report.error)


def _is_private(table: Path) -> bool:
    return table.exists() and not table.stat().st_mode & 0o044


def _still_holds(report: Report, task: Task) -> bool:
    return report.recipe == task.recipe and not report.retry and task.has_pictures(report)


def _keeping_rows(task: Task, outcome: Outcome, stored: Outcome | None) -> Outcome:
    """A file done again only for its pictures must not lose its rows to a passing error."""
    if not (stored and outcome.report.retry and stored.report.recipe == task.recipe):
        return outcome
    report = replace(history.brought_up_to_date(stored.report, task), error=outcome.report.error)
    return Outcome(report, stored.part) if report.frames > outcome.report.frames else outcome


def _is_as_stored(outcomes: list[Outcome], record: Record) -> bool:
    """Whether the table already holds just these rows, of files that are where they were."""
    locations = [outcome.report.location for outcome in outcomes]
    return locations == list(record.files) and all(outcome.part.start is not None for outcome in outcomes)


def _note_times(table: Path, parts: Path, record: Record, outcomes: list[Outcome]) -> None:
    """Copying gives files new times. With those in the record, the next run need not read the files to know them."""
    stamps = {each.report.location: each.report.stamp for each in outcomes}
    files = {location: replace(report, stamp=stamps[location]) for location, report in record.files.items()}
    if files != record.files:
        history.write_record(replace(record, files=files), table, parts)
