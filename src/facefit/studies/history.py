"""What an earlier run left in a table, and which of its rows still hold."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

from facefit.errors import FacefitError, ImageError
from facefit.io.outputs import real, replacing
from facefit.io.tables.formats import Part
from facefit.io.tables.record import Record, Report
from facefit.models.loading import BUNDLED_NAMES
from facefit.studies.analysis import Settings
from facefit.studies.tasks import Outcome, Plan, Task

_ADVICE = "pass `overwrite` to replace it"


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def pending(parts: Path) -> Path:
    """A stand-in for the table, whose record is the next one. It is written before the table is replaced."""
    return parts / "next"


def write_record(record: Record, table: Path, parts: Path) -> None:
    path = Record.path_for(table)
    with replacing(path, drafts=parts if real(path).parent == parts.parent else None) as draft:
        draft.write_text(record.text())


def read_record(table: Path, parts: Path, settings: Settings, plan: Plan) -> Record | None:
    """The record of the table that is there. Refuses a table that this job must not replace."""
    record = Record.read(table)
    if record is None and Record.path_for(table).exists():
        raise FacefitError(f"{Record.path_for(table)}: not a facefit record; {_ADVICE}")
    if not table.exists() or not table.stat().st_size:
        return None
    digest = sha256_of(table)
    if (unfinished := Record.read(pending(parts))) and unfinished.table_sha256 == digest:
        write_record(record := unfinished, table, parts)
    if record is None or digest != record.table_sha256:
        raise FacefitError(f"{table}: exists, and is not as a facefit run left it; {_ADVICE}")
    before = Settings().as_json() | record.settings  # An older record lacks the newer settings.
    changed = [name for name, value in settings.as_json().items() if value != before[name]]
    for name, digest in ("model", plan.model_digest), ("detector", plan.detector_digest):
        if digest == getattr(record, name).get("sha256"):
            changed = [other for other in changed if other != name]
        elif getattr(settings, name) not in BUNDLED_NAMES:  # A bundled model changes with facefit, not by choice.
            changed = sorted({*changed, name})
    if changed:
        names = ", ".join(changed).replace("layout", "format")
        raise FacefitError(f"{table}: was made with other settings ({names}); {_ADVICE}")
    return record


def stored_outcomes(table: Path, record: Record, tasks: Sequence[Task]) -> dict[Task, Outcome]:
    """The rows in the table for each input that has not changed. Refuses if it holds rows of any other."""
    reports = list(record.files.values())
    starts = accumulate((report.length for report in reports), initial=0)
    # Records of version 0.2.0 have no locations.
    stored = zip(reports, starts, strict=False)
    unclaimed = {report.location or report.source: (report, start) for report, start in stored}
    outcomes, newcomers = {}, []

    def keep(task: Task, report: Report, start: int) -> None:
        outcomes[task] = Outcome(report, Part(task.media.source, report.source, real(table), report.length, start))

    for task in tasks:
        key = task.location if reports[0].location else task.media.source
        if key not in unclaimed or (unclaimed[key][0].frames and not task.stamp):
            newcomers.append(task)
            continue
        report, start = unclaimed.pop(key)
        if report.stamp == task.stamp or (report.stamp[:1] == task.stamp[:1] and report.digest == _digest(task)):
            keep(task, report, start)

    # A file that was moved or renamed is known by its content.
    by_digest = defaultdict(list)
    for key, (report, _) in unclaimed.items():
        by_digest[report.digest].append(key)
    sizes = {report.stamp[0] for report, _ in unclaimed.values() if report.stamp}
    for task in newcomers:
        if task.stamp and task.stamp[0] in sizes and (keys := by_digest.get(_digest(task))):
            keep(task, *unclaimed.pop(keys.pop()))
    if lost := [report.source for report, _ in unclaimed.values() if report.frames]:
        raise FacefitError(f"{table}: holds rows of other inputs or missing ones, such as {min(lost)}; {_ADVICE}")
    return outcomes


def brought_up_to_date(report: Report, task: Task) -> Report:
    """An earlier report, under the name and the place that its file has now."""
    error = report.error and task.media.source + report.error.removeprefix(report.source)
    return replace(report, source=task.media.source, error=error, location=task.location, stamp=task.stamp)


def _digest(task: Task) -> str:
    with suppress(ImageError):
        return task.media.digest()
    return "unreadable"
