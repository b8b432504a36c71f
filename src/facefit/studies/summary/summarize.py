"""`facefit.summarize`."""

import csv
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from facefit.errors import FacefitError
from facefit.io.outputs import PathLike, as_paths, check_replaceable, owning, real, replacing
from facefit.io.tables.formats import FORMATS
from facefit.io.tables.formats.delimited import as_text
from facefit.io.tables.record import Record, Report
from facefit.runtime.progress import progress_bar, showing_progress
from facefit.studies.summary import quality
from facefit.studies.summary.intervals import NamedIntervals, Windows
from facefit.studies.summary.people import MEASURES, Person, missing_measures, never_moves
from facefit.studies.summary.recordings import Recording, read_recordings
from facefit.studies.summary.report import Entry, report_page, timeline
from facefit.studies.summary.thumbnails import thumbnails_of
from facefit.visualization.page import is_own_page

_HEADERS = {
    "people.csv": ["source", "face_id", "first_seen", "last_seen", "never_moves", *MEASURES],
    "events.csv": ["source", "face_id", "event", "start", "duration"],
    "windows.csv": ["source", "face_id", "name", "start", "end", *MEASURES],
}
_PAGE = "report.html"

type WriteRow = Callable[[Sequence[object]], object]


@dataclass
class StudySummary:
    """What `summarize` found."""

    recordings: int = 0
    """How many it read."""
    people: int = 0
    """The rows of `people.csv`."""
    flagged: dict[str, list[str]] = field(default_factory=dict)
    """The recordings that need attention, the worst first, each with its reasons."""
    notes: list[str] = field(default_factory=list)
    """What could not be measured, and what was passed over."""


def summarize(
    tables: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    window: float | None = None,
    intervals: PathLike | None = None,
    thumbnails: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> StudySummary:
    """Write each person's measures, their events, and a report on the recordings' quality.

    Parameters
    ----------
    tables
        A table that `run` wrote, several, or a folder of them.
    output
        The folder for `people.csv`, `events.csv` and `report.html`.
    window
        Seconds. `windows.csv` then has the same measures for each such part of every recording.
    intervals
        In place of `window`, a table of the study's own, with `name`, `start`, `end` and optionally `source`.
    thumbnails
        Whether the report shows each person's face, for which the recordings must be where `run` found them.
    overwrite
        Whether to replace files in the way that facefit did not make.
    progress
        Whether to show a progress bar.

    Returns
    -------
    StudySummary
        The recordings that need attention, and what could not be measured.
    """
    if window is not None and intervals is not None:
        raise FacefitError("give `window` or `intervals`, not both")
    folder, paths = Path(output), _tables_in(as_paths(tables))
    parts = NamedIntervals(Path(intervals)) if intervals else None if window is None else Windows(window)
    inputs = {real(path) for path in [*paths, *as_paths(intervals or [])]}
    with owning(folder, is_folder=True), showing_progress(progress), ExitStack() as stack:
        for name in (*_HEADERS, _PAGE):
            if real(folder / name) in inputs:
                raise FacefitError(f"{folder / name}: is both an input and an output; write somewhere else")
            if parts or name != "windows.csv":
                check_replaceable(folder / name, _is_own, overwrite)
        writers = {
            name: stack.enter_context(_writing(folder / name)) for name in _HEADERS if parts or name != "windows.csv"
        }
        study = _Study(writers, parts, thumbnails)
        for path in paths:
            study.add_table(path)
        summary = study.summary()
        page = report_page(
            f"facefit on {paths[0].name if len(paths) == 1 else paths[0].parent.name}",
            study.entries,
            study.records,
            summary.notes,
        )
        stack.enter_context(replacing(folder / _PAGE)).write_bytes(page.encode(errors="replace"))
        if not parts and _is_own(stale := folder / "windows.csv"):
            stale.unlink()
    return summary


def _tables_in(paths: Sequence[Path]) -> list[Path]:
    """In a folder, those that have a record beside them."""
    tables = []
    for path in paths:
        found = [each for each in sorted(path.rglob("*")) if each.suffix in FORMATS and Record.path_for(each).exists()]
        if path.is_dir() and not found:
            raise FacefitError(f"{path}: holds no table of `facefit run` with its record; name the tables")
        tables += found or [path]
    if not tables:
        raise FacefitError("no table was given")
    return list(dict.fromkeys(tables))


def _is_own(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return (
            is_own_page(path)
            if path.name == _PAGE
            else file.readline(1 << 12) == f"{','.join(_HEADERS[path.name])}\n".encode()
        )


@contextmanager
def _writing(path: Path) -> Iterator[WriteRow]:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="replace", newline="") as file:
        write = csv.writer(file, lineterminator="\n").writerow
        write(_HEADERS[path.name])
        yield write


def _cells(measures: dict[str, float]) -> list[str]:
    return ["" if math.isnan(value := measures.get(name, math.nan)) else f"{round(value, 4):.12g}" for name in MEASURES]


class _Study:
    def __init__(self, writers: dict[str, WriteRow], parts: Windows | NamedIntervals | None, thumbnails: bool) -> None:
        self._writers, self._parts, self._thumbnails = writers, parts, thumbnails
        self.entries: list[Entry] = []
        self.records: list[Record] = []
        self._missing: dict[str, None] = {}
        self._photos = self._unpictured = 0

    def add_table(self, table: Path) -> None:
        record = Record.read(table)
        self.records += [record] if record else []
        reports = {as_text(report.source, "./"): report for report in (record.files.values() if record else ())}
        with progress_bar("Summarizing", len(reports) or 1) as advance:
            for recording in read_recordings(table, record):
                report = reports.pop(as_text(recording.source, "./"), None)
                if len(recording.seconds) < 2:
                    self._photos += 1
                    continue
                path = real(table).parent / report.location if report and report.location else Path(recording.source)
                entry = self._entry(recording, path, record.settings.get("fps") if record else None)
                self.entries.append(entry._replace(reasons=_errors(report) + entry.reasons))
                advance(1)
        self.entries += [
            Entry(each.source, 0, 0, _errors(each), "") for each in reports.values() if each.error and not each.frames
        ]

    def _entry(self, recording: Recording, path: Path, fps: float | None) -> Entry:
        self._missing |= dict.fromkeys(missing_measures(recording.rows))
        self._missing |= dict.fromkeys(f"the check for {name} faces" for name in quality.missing_checks(recording.rows))
        still = [face_id for face_id, rows in recording.people() if never_moves(rows)]
        frozen = quality.frozen_spans(recording, still)
        people = [Person(face_id, rows, frozen, face_id in still) for face_id, rows in recording.people()]
        pictures = thumbnails_of(path, fps, people) if self._thumbnails else {}
        self._unpictured += self._thumbnails and len(pictures) < len(people)
        for person in people:
            self._write(recording.source, person)
        start, end = recording.times[[0, -1]]
        timelines = "".join(timeline(person, start, end, pictures.get(person.face_id, "")) for person in people)
        return Entry(
            recording.source, end - start, len(people), quality.reasons_to_doubt(recording, still, frozen), timelines
        )

    def _write(self, source: str, person: Person) -> None:
        who, (first, last) = (as_text(source, "./"), person.face_id), person.rows["time"][[0, -1]]
        self._writers["people.csv"](
            [*who, f"{first:.3f}", f"{last:.3f}", int(person.is_still), *_cells(person.measures())]
        )
        events = (
            (start, end, kind) for kind, spans in person.events.items() for start, end in zip(*spans, strict=True)
        )
        for start, end, kind in sorted(events):
            self._writers["events.csv"]([*who, kind, f"{start:.3f}", f"{end - start:.3f}"])
        for name, start, end in self._parts.within(source, first, last) if self._parts else ():
            self._writers["windows.csv"]([*who, as_text(name, "'"), start, end, *_cells(person.measures(start, end))])

    def summary(self) -> StudySummary:
        notes = []
        if self._missing:
            notes.append(
                f"The table lacks the columns for: {', '.join(self._missing)}. Repeat `facefit run` to get them."
            )
        if self._photos:
            notes.append(f"Photos passed over, since they have no length: {self._photos}.")
        if self._unpictured:
            notes.append(f"Recordings that could not be read for thumbnails: {self._unpictured}.")
        if unused := self._parts and self._parts.unused():
            notes.append(
                f"Intervals name recordings in which no one was found, or that the table lacks: {', '.join(unused)}."
            )
        ranked = sorted(self.entries, key=lambda entry: -entry.doubt)
        flagged = {entry.source: [reason.name for reason in entry.reasons] for entry in ranked if entry.reasons}
        return StudySummary(len(ranked), sum(entry.people for entry in ranked), flagged, notes)


def _errors(report: Report | None) -> list[quality.Reason]:
    if not (report and report.error):
        return []
    return [
        quality.Reason("error", 1, f"it could not be read in full: {report.error.removeprefix(f'{report.source}: ')}")
    ]
