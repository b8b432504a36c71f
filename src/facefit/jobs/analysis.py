"""One file's results under a job's settings. Photos and videos both come out as frames."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

from facefit.analyzer import Analyzer
from facefit.compute.kernel import Bytes
from facefit.errors import FacefitError
from facefit.faces import Frame
from facefit.geometry.camera import FieldOfView
from facefit.io.images import read_colours
from facefit.io.media import Media
from facefit.tracker import Tracker

if TYPE_CHECKING:
    from facefit.io.video import VideoFrame

_MOST_NOTES = 100


@dataclass(frozen=True)
class Settings:
    """What a user chooses that decides a job's rows."""

    model: str = "default"
    fov: float | None = None
    max_faces: int | None = None
    min_face: float | None = None
    start: float | None = None
    end: float | None = None
    layout: str = "facefit"

    def __post_init__(self) -> None:
        if not 0 <= (self.start or 0) < (math.inf if self.end is None else self.end):
            raise FacefitError("--start must be 0 or more, and before --end")


@lru_cache(maxsize=1)
def analyzer_for(settings: Settings, model_digest: str = "") -> Analyzer:
    """A worker loads its model once. The digest tells a retrained model from an older one at the same path."""
    camera = None if settings.fov is None else FieldOfView(settings.fov)
    return Analyzer(settings.model, 1, camera, max_faces=settings.max_faces, min_face=settings.min_face)


def analyse(
    media: Media, analyzer: Analyzer, settings: Settings, threads: int = 1, notes: list[str] | None = None
) -> Iterator[Frame]:
    """Where a video's clock jumps is added to `notes`."""
    if not media.is_video:
        return iter([Frame(0, 0.0, analyzer(media.path))])
    video = _excerpt(media, settings, threads)
    return Tracker(analyzer, threads).track_frames(video if notes is None else _noting_jumps(video, notes))


def pictures(media: Media, settings: Settings) -> Iterator[Bytes]:
    """The RGB pixels of each frame that `analyse` gives."""
    if media.is_video:
        yield from (frame.colours() for frame in _excerpt(media, settings, 1))
    else:
        yield read_colours(media.path)


def _excerpt(media: Media, settings: Settings, threads: int) -> Iterator["VideoFrame"]:
    from facefit.io.video import read_video  # Photos need not wait for FFmpeg to load.

    return read_video(media.path, threads, settings.start, settings.end)


def _noting_jumps(video: Iterator["VideoFrame"], notes: list[str]) -> Iterator["VideoFrame"]:
    for frame in video:
        if frame.follows_clock_jump and len(notes) < _MOST_NOTES:
            notes.append(f"its clock restarts or jumps at frame {frame.index} ({frame.time:.2f} s); time runs on")
        yield frame
