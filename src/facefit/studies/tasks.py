"""The unit of a job's work: one file, into a part of the table. The same on any worker."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from facefit.errors import FacefitError, ImageError, VideoError, cause_of, is_passing
from facefit.io.media import Media, digest_of_values
from facefit.io.outputs import writing
from facefit.io.pictures import check_picture, origin_of
from facefit.io.tables.formats import Format, Part, format_of
from facefit.io.tables.layouts import LAYOUTS, Layout, TableSpec
from facefit.io.tables.record import Report
from facefit.results import Frame
from facefit.studies.analysis import Settings, analyse, analyzer_for
from facefit.studies.pictures import PLAIN, Style, Watcher, drawing, plotting
from facefit.studies.recipes import program_digest

_MOST_NOTES = 100


class Outcome(NamedTuple):
    report: Report
    part: Part


@dataclass(frozen=True)
class Plan:
    """What all of a job's tasks share."""

    settings: Settings
    model_digest: str
    detector_digest: str
    program_digest: str
    spec: TableSpec
    suffix: str
    parts: Path
    """The folder that holds each finished file's rows until the table is whole."""
    run_name: str
    """Keeps this run's parts from those that a killed run's workers may still be writing."""
    threads: int = 1

    @property
    def layout(self) -> Layout:
        return LAYOUTS[self.settings.layout](self.spec)

    @property
    def format(self) -> Format:
        return format_of(Path(f"table{self.suffix}"))(self.layout)


@dataclass(frozen=True, eq=False)
class Task:
    media: Media
    location: str
    stamp: list[int]
    recipe: str
    drawing: Path | None = None
    plot: Path | None = None
    style: Style = PLAIN

    @cached_property
    def key(self) -> str:
        return digest_of_values(self.recipe, self.location, self.stamp)

    @property
    def pictures(self) -> list[Path]:
        return [path for path in (self.drawing, self.plot) if path]

    def new_report(self) -> Report:
        return Report(self.media.source, location=self.location, stamp=self.stamp, recipe=self.recipe)

    def part_file(self, plan: Plan) -> Path:
        return plan.parts / f"{self.key}.{plan.run_name}"

    def save(self, outcome: Outcome, parts: Path) -> None:
        """Written last, so that a part is whole if this can be read and gives its length."""
        file = parts / f"{self.key}.json"
        with writing(file):
            file.write_text(json.dumps({"part": outcome.part.file.name, **vars(outcome.report)}))

    def saved(self, parts: Path) -> Outcome | None:
        with suppress(OSError, ValueError, TypeError, KeyError):  # Not there, or half written when the power went.
            values = json.loads((parts / f"{self.key}.json").read_bytes())
            report, file = Report.of(values), parts / values["part"]
            if file.stat().st_size == report.length:
                return Outcome(report, Part(self.media.source, report.source, file, report.length))
        return None

    def origin(self, picture: Path, digest: str) -> str:
        """What a picture is marked with: its input's content, how that was analysed, and where it lay."""
        return f"{digest} {self._making(picture)} {self._place(picture)}"

    def _making(self, picture: Path) -> str:
        return digest_of_values(self.recipe, self.style) if picture == self.drawing else self.recipe

    def _place(self, picture: Path) -> str:
        return digest_of_values(location_of(self.media.path, picture.parent))

    def has_pictures(self, report: Report) -> bool:
        """Whether the pictures asked for show the very results that this report is of."""
        shown = ((origin_of(each) or "").startswith(f"{report.digest} {self._making(each)} ") for each in self.pictures)
        return not report.frames or all(shown)

    def check_pictures(self, named: Sequence[Path]) -> None:
        """A picture that was `named` itself may be of any input. One in a folder must be of this one."""

        def is_same_input(picture: Path) -> Callable[[str], bool]:
            return lambda origin: (
                picture in named
                or not origin
                or origin.endswith(self._place(picture))
                or origin.startswith(self.media.digest())
            )

        for picture in self.pictures:
            with suppress(ImageError):  # An input that cannot be read draws nothing.
                check_picture(picture, is_same_input(picture))


def location_of(path: Path, folder: Path) -> str:
    """A path that stays the same when it is moved along with the folder."""
    return (os.path.relpath(path, folder) if path.drive == folder.drive else str(path)).replace(os.sep, "/")


def run_tasks(plan: Plan, tasks: Sequence[Task]) -> list[Outcome]:
    if program_digest() != plan.program_digest:
        raise FacefitError("a worker has another build of facefit; install the same one everywhere")
    layout, table_format = plan.layout, plan.format
    return [_run(plan, layout, table_format, task) for task in tasks]


def _run(plan: Plan, layout: Layout, table_format: Format, task: Task) -> Outcome:
    report, file, encode = task.new_report(), task.part_file(plan), table_format.encoder(task.media.source)
    with writing(file), file.open("wb") as part:
        for frame in _frames(plan, task, report):
            report.length += part.write(b"".join(map(encode, layout.rows(frame))))
            report.frames += 1
            if frame.follows_clock_jump and len(report.notes) < _MOST_NOTES:
                report.notes.append(f"its clock restarts or jumps at frame {frame.index} ({frame.time:.2f} s)")
            if frame.faces:
                report.frames_with_a_face += 1
                report.faces = max(report.faces, frame.faces[-1].id + 1)
    outcome = Outcome(report, Part(report.source, report.source, file, report.length))
    task.save(outcome, plan.parts)
    return outcome


def _frames(plan: Plan, task: Task, report: Report) -> Iterator[Frame]:
    """The file's results, drawn and plotted on the way. What goes wrong is reported, and the frames so far stay."""
    media, analyzer = task.media, analyzer_for(plan.settings, (plan.model_digest, plan.detector_digest))
    with _reporting(media, report), ExitStack() as stack:
        report.digest = media.digest()
        watchers: list[Watcher] = []
        if task.drawing:
            origin = task.origin(task.drawing, report.digest)
            watchers.append(stack.enter_context(drawing(media, task.drawing, origin, task.style)))
        if task.plot:
            origin = task.origin(task.plot, report.digest)
            watchers.append(stack.enter_context(plotting(media, task.plot, origin, plan.spec.outputs)))
        with _reporting(media, report):
            for frame in analyse(media, analyzer, plan.settings, plan.threads, pictures=bool(task.drawing)):
                yield frame
                try:
                    for watch in watchers:
                        watch(frame)
                except FacefitError as error:  # A picture that cannot be made must not cost the rows.
                    report.error, report.retry, watchers = media.as_named(str(error)), True, []


@contextmanager
def _reporting(media: Media, report: Report) -> Iterator[None]:
    try:
        yield
    except OSError:  # An input's come as our own errors. This is an output's, and the next file would meet it too.
        raise
    except Exception as error:
        report.error = media.as_named(cause_of(error))
        report.retry |= is_passing(error) or not isinstance(error, ImageError | VideoError)
