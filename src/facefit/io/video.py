"""Video files as a player shows them: upright frames, at times that only run forward."""

import gc
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange

from facefit.errors import VideoError, cause_of
from facefit.imaging.chroma import Colours
from facefit.imaging.orientation import Orientation
from facefit.imaging.picture import Picture
from facefit.imaging.pyramid import Pyramid
from facefit.io.decoding import Decoder
from facefit.io.image_files import MAX_PIXELS
from facefit.io.seeking import Landing, find_landing
from facefit.io.timeline import Timeline, clock_may_jump
from facefit.runtime.kernel import Bytes, kernel
from facefit.runtime.simd.lanes import item

# Only real containers, and only from disk: playlists and the like can name other files or addresses.
_CONTAINERS = """mov matroska avi mpeg mpegts mpegvideo asf flv ogg mxf dv gif yuv4mpegpipe nut rm ivf
    h264 hevc m4v mjpeg jpeg_pipe""".split()
_OPTIONS = {"protocol_whitelist": "file", "format_whitelist": ",".join(_CONTAINERS)}
_TRANSPORT_SUFFIXES = (".ts", ".mts", ".m2t", ".m2ts", ".tod")
_PLANAR_8_BIT = {f"{name}{chroma}p" for name in ("yuv", "yuvj") for chroma in (410, 411, 420, 422, 440, 444)} | {"nv12"}
# Before version 19, PyAV fails on a tag that is not UTF-8 unless told otherwise.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_ROUNDING, _WORTH_SEEKING = 1e-6, 5  # Seconds.
# Colour matrices, by their numbers in H.273. FFmpeg converts only the usual ones.
_UNSPECIFIED, _BT2020, _BT2020_CONSTANT_LUMINANCE = 2, 9, 10
_USUAL_MATRICES = (0, 1, _UNSPECIFIED, 4, 5, 6, 7, _BT2020)
_STAND_INS = {3: _UNSPECIFIED, _BT2020_CONSTANT_LUMINANCE: _BT2020}

_LINGERING = threading.Event()  # Whether a decoder with threads has finished since the last fork.


@dataclass(frozen=True)
class VideoFrame:
    index: int
    time: float
    """Seconds from the first frame."""
    follows_clock_jump: bool
    """Whether the file's own clock restarted or jumped just before it."""
    _frame: av.VideoFrame
    _width: int
    """With square pixels, before rotation."""
    _orientation: Orientation
    _path: Path

    def picture(self) -> Picture:
        return Picture(Pyramid.of(self.luma()), self.colours, rough_colours=cache(self._rough_colours))

    def luma(self) -> Bytes:
        """(H, W), full range."""
        frame = self._frame
        if frame.format.name not in _PLANAR_8_BIT:
            return self._orientation.pixels(self._converted("gray").to_ndarray())
        if self._width != frame.width:
            frame = self._converted(frame.format.name)
        plane: Any = frame.planes[0]
        stored = np.frombuffer(plane, np.uint8, plane.line_size * frame.height).reshape(frame.height, -1)
        if frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj"):
            return self._orientation.pixels(stored[:, : frame.width])
        return self._orientation.pixels(_to_full_range(stored, frame.width))

    def colours(self) -> Bytes:
        """(H, W, 3) RGB."""
        return self._orientation.pixels(self._converted("rgb24", is_exact=True).to_ndarray())

    def _rough_colours(self) -> Colours:
        return Colours(self._orientation.pixels(self._converted("rgb24").to_ndarray()))

    def _converted(self, pixel_format: str, is_exact: bool = False) -> av.VideoFrame:
        frame, matrix = self._frame, self._frame.colorspace
        if matrix not in _USUAL_MATRICES:  # Luma is the same under any.
            frame.colorspace = _STAND_INS.get(matrix, matrix if is_exact else _UNSPECIFIED)
        try:
            return frame.reformat(self._width, frame.height, pixel_format)
        except av.FFmpegError as error:
            raise VideoError(f"{self._path}: its colours cannot be converted ({cause_of(error)})") from error
        finally:
            frame.colorspace = matrix


@kernel
def _to_full_range(stored: Bytes, width: int) -> Bytes:
    luma = np.empty((len(stored), width), np.uint8)
    for row in range(len(stored)):
        source, target = stored[row], luma[row]
        for column in range(width):
            limited = min(max(item(source, column), np.uint8(16)), np.uint8(235))
            target[column] = np.uint16((limited - 16) * 298 + 150) >> 8  # 298 / 256 is 255 / 219.
    return luma


@contextmanager
def open_video(path: Path) -> Iterator[Any]:
    # Joined transport streams may number their video differently, and it is still one video.
    options = _OPTIONS | ({"merge_pmt_versions": "1"} if path.suffix.lower() in _TRANSPORT_SUFFIXES else {})
    try:
        with av.open(f"file:{path.absolute()}", container_options=options, **_LENIENT_TAGS) as container:
            yield container
    except av.FFmpegError as error:
        is_plain = isinstance(error, OSError | MemoryError)
        cause = cause_of(error) if is_plain else "empty, damaged, or not a video in a known format"
        raise VideoError(f"{path}: {cause}") from error


def read_video(
    path: str | os.PathLike[str], threads: int = 1, start: float | None = None, end: float | None = None
) -> Iterator[VideoFrame]:
    """Every frame that decodes, from `start` to before `end` in seconds. After damage, `VideoError` follows them."""
    path, first, last = Path(path), (start or 0) - _ROUNDING, math.inf if end is None else end - _ROUNDING
    with open_video(path) as container, _guarding_forks() if threads > 1 else nullcontext():
        stream = _video_stream(container, path)
        stream.codec_context.thread_type, stream.codec_context.thread_count = "AUTO", threads
        interval, aspect = 1 / Fraction(stream.guessed_rate or 25), stream.sample_aspect_ratio or 1
        timeline, time_base = Timeline(interval, clock_may_jump(container)), stream.time_base
        decoder = Decoder(container, stream, float(interval))
        if landing := _landing(path, first):
            decoder.seek(landing)
            timeline.start_at((landing.first - landing.origin) * time_base)
        place, damage, rotation, orientation = "before its first frame", None, None, Orientation()
        for index, frame in enumerate(decoder, landing.number if landing else 0):
            if decoder.damaged:
                damage = damage or place
            if frame.rotation != rotation:  # Reading the whole matrix is slow, and it seldom changes.
                rotation, orientation = frame.rotation, _orientation_of(frame)
            time, jumped = timeline.next(None if frame.pts is None else frame.pts * time_base)
            if time >= last:
                break
            if time >= first:
                yield VideoFrame(index, time, jumped, frame, max(round(frame.width * aspect), 1), orientation, path)
            place = f"after frame {index} ({time:.2f} s)"
        if decoder.damaged:
            raise VideoError(f"{path}: cut off or damaged {damage or place}; every frame that decodes was read")
        if rotation is None:
            raise VideoError(f"{path}: holds no frames")
        if time < first:
            raise VideoError(f"{path}: its last frame is at {time:.2f} s, before the start at {start:g} s")


def _landing(path: Path, start: float) -> Landing | None:
    if start < _WORTH_SEEKING:
        return None
    with open_video(path) as container:
        return find_landing(container, _video_stream(container, path), start)


@contextmanager
def _guarding_forks() -> Iterator[None]:
    """A finished decoder lingers in a reference cycle. Freed in a forked child, it would wait for its threads."""
    _watch_forks()
    try:
        yield
    finally:
        _LINGERING.set()


@cache
def _watch_forks() -> None:
    def collect() -> None:
        if _LINGERING.is_set():
            _LINGERING.clear()
            gc.collect()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=collect)


def _video_stream(container: Any, path: Path) -> Any:
    stills = av.stream.Disposition.attached_pic  # Such as an album's cover.
    streams = [container.streams.best("video"), *container.streams.video]
    stream = next((each for each in streams if each is not None and not each.disposition & stills), None)
    if stream is None:
        raise VideoError(f"{path}: holds no video")
    if stream.codec_context is None:
        raise VideoError(f"{path}: holds no video that can be decoded")
    if stream.codec_context.width * stream.codec_context.height > MAX_PIXELS:
        raise VideoError(f"{path}: frames are over the limit of {MAX_PIXELS:,} pixels")
    return stream


def _orientation_of(frame: av.VideoFrame) -> Orientation:
    matrix: Any = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    return Orientation.of_display_matrix(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3))
