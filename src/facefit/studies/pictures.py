"""The drawings and plots that a job writes beside its table."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from facefit.io.media import Media
from facefit.io.outputs import SIGNATURE, replacing
from facefit.io.pictures import save_picture
from facefit.results import Frame, Output
from facefit.runtime.kernel import Bytes
from facefit.visualization.drawing import draw_on
from facefit.visualization.lettering import write_caption
from facefit.visualization.plots import TimePlot
lazy from facefit.io.video_writer import write_video

Watcher = Callable[[Frame], None]


_BLANK_GRAY = 48


@dataclass(frozen=True)
class Style:
    mesh: bool = False
    blank: bool = False


PLAIN = Style()


@contextmanager
def drawing(media: Media, path: Path, origin: str, style: Style) -> Iterator[Watcher]:
    """Draws each frame that it is shown, into a picture or a video."""

    def drawn(frame: Frame) -> Bytes:
        if style.blank:
            canvas = np.full(np.shape(frame.picture), _BLANK_GRAY, np.uint8)  # type: ignore[arg-type]
        else:
            canvas = np.require(frame.picture, requirements=["C", "W"])
        draw_on(canvas, frame.faces, ids=media.is_video, mesh=style.mesh)
        if media.is_video:
            write_caption(canvas, f"frame {frame.index}   {frame.time:.2f} s")
        return canvas

    if not media.is_video:
        yield lambda frame: save_picture(Image.fromarray(drawn(frame)), path, origin)
        return
    with ExitStack() as stack:
        add = None

        def watch(frame: Frame) -> None:
            nonlocal add
            picture = drawn(frame)  # First, so that no file is begun for a video that cannot be drawn.
            add = add or stack.enter_context(write_video(stack.enter_context(replacing(path)), origin))
            add(picture, frame.time)

        yield watch


@contextmanager
def plotting(media: Media, path: Path, origin: str, outputs: Iterable[Output]) -> Iterator[Watcher]:
    """Plots the frames that it is shown."""
    plot = TimePlot(outputs)
    yield plot.add
    with replacing(path) as draft:
        marks = {"Software": SIGNATURE, "Description": origin}
        plot.figure(media.source).savefig(draft, format="png", dpi=110, metadata=marks)
