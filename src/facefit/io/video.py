"""Video files as upright luma frames with the container's own times, and drawn videos."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import ColorRange

from facefit.compute.kernel import Bytes, kernel
from facefit.compute.lanes import item
from facefit.errors import VideoError
from facefit.imaging.pyramid import Pyramid
from facefit.io.images import MAX_PIXELS
from facefit.io.outputs import SIGNATURE

# Only real containers, and only from disk: playlists and the like can name other files or addresses.
_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": "mov,matroska,avi,mpeg,mpegts,mpegvideo,asf,flv,ogg,mxf,dv,gif,yuv4mpegpipe,h264,hevc,nut",
}
_PLANAR_8_BIT = {f"yuv{range_}{chroma}p" for range_ in ("", "j") for chroma in (410, 411, 420, 422, 440, 444)} | {
    "nv12"
}
# Before version 19, PyAV fails on a tag that is not UTF-8 unless told otherwise.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_MISSING_SECONDS = 0.5  # A file that ends this much before its stated length has been cut off.

if hasattr(os, "register_at_fork"):
    # A finished decoder lingers in a reference cycle. Freed in a forked child, it would wait for ever for its threads.
    os.register_at_fork(before=gc.collect)


@dataclass(frozen=True)
class VideoFrame:
    index: int
    time: float
    """Seconds from the first frame."""
    _frame: av.VideoFrame
    _width: int
    """With square pixels, before rotation."""

    def pyramid(self) -> Pyramid:
        return Pyramid.of(self.luma())

    def luma(self) -> Bytes:
        """(H, W), full range, as a player shows it."""
        frame = self._frame
        if frame.format.name not in _PLANAR_8_BIT:
            return self._upright(frame.reformat(self._width, frame.height, "gray").to_ndarray())
        if self._width != frame.width:
            frame = frame.reformat(self._width, frame.height)
        plane: Any = frame.planes[0]
        stored = np.frombuffer(plane, np.uint8, plane.line_size * frame.height).reshape(frame.height, -1)
        if frame.color_range == ColorRange.JPEG or frame.format.name.startswith("yuvj"):
            return self._upright(stored[:, : frame.width])
        return self._upright(_to_full_range(stored, frame.width))

    def colours(self) -> Bytes:
        """(H, W, 3) RGB."""
        return self._upright(self._frame.reformat(self._width, self._frame.height, "rgb24").to_ndarray())

    def _upright(self, pixels: Any) -> Bytes:
        return np.rot90(pixels, round(self._frame.rotation / 90))


@kernel
def _to_full_range(stored: Bytes, width: int) -> Bytes:
    luma = np.empty((len(stored), width), np.uint8)
    for row in range(len(stored)):
        source, target = stored[row], luma[row]
        for column in range(width):
            target[column] = (
                np.uint16((min(max(item(source, column), np.uint8(16)), np.uint8(235)) - 16) * 298 + 150) >> 8
            )
    return luma


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        container = av.open(f"file:{path.absolute()}", container_options=_OPTIONS, **_LENIENT_TAGS)
    except av.FFmpegError as error:
        cause = error.strerror if isinstance(error, OSError) else "empty, damaged, or not a video in a known format"
        raise VideoError(f"{path}: {cause}") from error
    with container:
        yield container


def read_video(path: str | os.PathLike[str], threads: int = 1) -> Iterator[VideoFrame]:
    """Every frame that decodes. Damage raises `VideoError`, after the frames before it."""
    with _opened(Path(path)) as container:
        stream = container.streams.best("video")
        if stream is None or stream.codec_context is None:
            raise VideoError(f"{path}: holds no video that can be decoded")
        decoder = stream.codec_context
        if decoder.width * decoder.height > MAX_PIXELS:
            raise VideoError(f"{path}: frames are over the limit of {MAX_PIXELS:,} pixels")
        decoder.thread_type, decoder.thread_count = "AUTO", threads
        interval, aspect = 1 / float(stream.guessed_rate or 25), stream.sample_aspect_ratio or 1
        index, time, origin = 0, -interval, None
        try:
            for frame in _decode(container, stream, interval):
                if frame.pts is None:
                    time += interval
                else:
                    stamp = frame.pts * stream.time_base
                    origin = stamp - Fraction(time + interval) if origin is None else origin
                    time = float(stamp - origin)
                yield VideoFrame(index, time, frame, max(round(frame.width * aspect), 1))
                index += 1
        except (av.FFmpegError, EOFError) as error:
            place = f"after frame {index - 1} ({time:.2f} s)" if index else "before its first frame"
            raise VideoError(f"{path}: cut off or damaged {place}") from error
        if not index:
            raise VideoError(f"{path}: holds no frames")


def _decode(container: Any, stream: Any, interval: float) -> Iterator[av.VideoFrame]:
    reached, damage = 0.0, None
    try:
        for packet in container.demux():  # Sound too: the stated length may be the sound's.
            if packet.pts is not None and packet.time_base:
                reached = max(reached, float((packet.pts + (packet.duration or 0)) * packet.time_base))
            if packet.stream is stream and packet.size:
                if packet.is_corrupt:
                    raise EOFError
                yield from packet.decode()
    except (av.FFmpegError, EOFError) as error:
        damage = error
    yield from stream.decode(None)  # The frames that the decoder still holds are sound.
    if damage:
        raise damage
    # Only these formats state a length in time; others' is guessed, or comes from a frame count that may be wrong.
    states_length = container.duration and container.format.name.startswith(("mov", "matroska"))
    if states_length and reached + interval < container.duration / av.time_base - _MISSING_SECONDS:
        raise EOFError


def is_own_video(path: Path) -> bool:
    """Whether `write_video` made this file."""
    try:
        with _opened(path) as container:
            return bool(container.metadata.get("comment") == SIGNATURE)
    except VideoError:
        return False


@contextmanager
def write_video(path: Path) -> Iterator[Any]:
    """A function that adds an RGB array at a time, to an H.264 MP4 file that browsers play."""
    tick, last = Fraction(1, 90_000), -1
    with av.open(f"file:{path.absolute()}", "w", "mp4", options={"movflags": "faststart"}) as container:
        container.metadata["comment"] = SIGNATURE
        stream = container.add_stream("libx264", options={"preset": "veryfast", "crf": "21", "bf": "0"})
        stream.time_base = stream.codec_context.time_base = tick

        def add(colours: Bytes, time: float) -> None:
            nonlocal last
            height, width, _ = colours.shape
            if height % 2 or width % 2:  # 4:2:0 colour needs even sides.
                colours = np.pad(colours, [(0, height % 2), (0, width % 2), (0, 0)])
            if last < 0:
                stream.codec_context.height, stream.codec_context.width = colours.shape[:2]
            frame = av.VideoFrame.from_numpy_buffer(colours)
            last = max(last + 1, round(time / tick))
            frame.pts, frame.time_base = last, tick
            container.mux(stream.encode(frame))

        yield add
        if last >= 0:
            container.mux(stream.encode())
