"""The drawings and plots that a job writes beside its table."""

from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from facefit.drawing import draw, draw_on
from facefit.errors import require
from facefit.faces import Frame
from facefit.io.media import Media
from facefit.io.outputs import SIGNATURE, replacing
from facefit.io.pictures import save_picture
from facefit.jobs.analysis import Settings, pictures

Watcher = Callable[[Frame], None]

_SERIES = ("pitch (degrees)", "yaw (degrees)", "roll (degrees)", "eye openness", "mouth openness")
_PLOTTED_PEOPLE = 10


@contextmanager
def drawing(media: Media, settings: Settings, path: Path, origin: str) -> Iterator[Watcher]:
    """Draws each frame that it is shown, into a picture or a video."""
    originals = pictures(media, settings)
    if not media.is_video:
        yield lambda frame: save_picture(draw(next(originals), frame.faces), path, origin)
        return
    from facefit.io.video_writer import write_video

    with ExitStack() as stack:
        add = None

        def watch(frame: Frame) -> None:
            nonlocal add
            add = add or stack.enter_context(write_video(stack.enter_context(replacing(path)), origin))
            add(draw_on(np.require(next(originals), requirements=["C", "W"]), frame.faces, ids=True), frame.time)

        yield watch


@contextmanager
def plotting(media: Media, path: Path, origin: str) -> Iterator[Watcher]:
    """Plots pose and openness over the frames that it is shown."""
    people: dict[int, array[float]] = defaultdict(lambda: array("f"))

    def watch(frame: Frame) -> None:
        for face in frame.faces:
            angles = (face.pose.pitch, face.pose.yaw, face.pose.roll) if face.pose else (np.nan,) * 3
            people[face.id].extend((frame.index, frame.time, *angles, face.openness.eyes, face.openness.mouth))

    yield watch
    figure = require("matplotlib.figure", "plots").Figure(figsize=(11, 9), layout="constrained")
    panels = figure.subplots(len(_SERIES), sharex=True)
    for face_id in sorted(sorted(people, key=lambda each: -len(people[each]))[:_PLOTTED_PEOPLE]):
        rows = np.array(people[face_id]).reshape(-1, 2 + len(_SERIES))
        rows = np.insert(rows, np.flatnonzero(np.diff(rows[:, 0]) > 1) + 1, np.nan, axis=0)  # No line across a gap.
        for panel, values in zip(panels, rows.T[2:], strict=True):
            panel.plot(rows[:, 1], values, linewidth=0.9, label=f"face {face_id}")
    for panel, name in zip(panels, _SERIES, strict=True):
        panel.set_ylabel(name)
        panel.grid(alpha=0.3)
    panels[0].set_title(media.source, parse_math=False)
    panels[-1].set_xlabel("time (seconds)")
    if people:
        panels[0].legend(loc="upper right", ncols=5, fontsize="small")
    with replacing(path) as draft:
        figure.savefig(draft, format="png", dpi=110, metadata={"Software": SIGNATURE, "Description": origin})
