"""The unit of a job's work: one file, into a part of the table. The same on any worker."""

import json
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from facefit.errors import ImageError, VideoError
from facefit.jobs.analysis import Settings, analyse, analyzer_for
from facefit.jobs.inputs import Media, stamp
from facefit.jobs.pictures import drawing, plotting
from facefit.tables.formats import Format, format_of
from facefit.tables.layouts import LAYOUTS, Layout, Study


@dataclass
class Report:
    """What became of one file."""

    source: str
    frames: int = 0
    frames_with_a_face: int = 0
    faces: int = 0
    """Different ids."""
    error: str | None = None
    length: int = 0
    """Of its part, in bytes."""
    pictures: list[list[int]] = field(default_factory=list)
    """The stamps of its drawing and its plot."""

    @property
    def coverage(self) -> float:
        return self.frames_with_a_face / max(self.frames, 1)


@dataclass(frozen=True)
class Plan:
    """What all of a job's tasks share."""

    settings: Settings
    model_digest: str
    study: Study
    suffix: str
    threads: int = 1

    @property
    def layout(self) -> Layout:
        return LAYOUTS[self.settings.layout](self.study)

    @property
    def format(self) -> Format:
        return format_of(Path(f"table{self.suffix}"))(self.layout)


@dataclass(frozen=True)
class Task:
    media: Media
    part: Path
    drawing: Path | None = None
    plot: Path | None = None

    @property
    def report_file(self) -> Path:
        """Written last. A part is whole if this can be read, and gives its length."""
        return self.part.with_suffix(".json")

    def picture_stamps(self) -> list[list[int]]:
        return [stamp(path) for path in (self.drawing, self.plot) if path]

    def has_pictures(self, report: Report) -> bool:
        """Whether the pictures asked for are the very ones made along with this report's rows."""
        return not report.frames or all(each in report.pictures for each in self.picture_stamps())

    def save(self, report: Report) -> None:
        self.report_file.write_text(json.dumps(vars(report)))

    def saved_report(self) -> Report | None:
        try:
            report = Report(**json.loads(self.report_file.read_text()))
            return report if self.part.stat().st_size == report.length else None
        except (OSError, ValueError, TypeError):  # Not there, or half written when the power went.
            return None


def run_tasks(plan: Plan, tasks: Sequence[Task]) -> list[Report]:
    layout, table_format = plan.layout, plan.format
    return [_run(plan, layout, table_format, task) for task in tasks]


def _run(plan: Plan, layout: Layout, table_format: Format, task: Task) -> Report:
    media, analyzer = task.media, analyzer_for(plan.settings, plan.model_digest)
    report, encode = Report(media.source), table_format.encoder(media.source)
    with task.part.open("wb") as part, ExitStack() as stack:
        watchers = [stack.enter_context(drawing(media, plan.settings, task.drawing))] if task.drawing else []
        watchers += [stack.enter_context(plotting(media, task.plot))] if task.plot else []
        try:
            for frame in analyse(media, analyzer, plan.settings, plan.threads):
                report.length += part.write(b"".join(map(encode, layout.rows(frame))))
                report.frames += 1
                if frame.faces:
                    report.frames_with_a_face += 1
                    report.faces = max(report.faces, frame.faces[-1].id + 1)
                for watch in watchers:
                    watch(frame)
        except (ImageError, VideoError) as error:  # The rows so far stay.
            report.error = media.as_named(error)
    report.pictures = task.picture_stamps()
    task.save(report)
    return report
