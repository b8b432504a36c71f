"""Decoding a video stream as a player does: in display order, and on past damage."""

import heapq
from collections import deque
from collections.abc import Iterator
from itertools import dropwhile
from typing import Any

import av

from facefit.errors import is_passing
from facefit.io.seeking import Landing

_MOST_B_FRAMES = 16
_PARSER_DELAY = 2  # Packets by which the flag for a break in a transport stream can come early.
_MISSING_SECONDS = 0.5  # A file that ends this much before its stated length has been cut off.
_MOST_FAILED_READS = 100  # In a row, after which the rest of the file is taken to be lost.


class Decoder:
    """Iterates over a stream's frames, and notes the damage that it passes."""

    def __init__(self, container: Any, stream: Any, interval: float) -> None:
        self._container, self._stream, self._interval = container, stream, interval
        self.damaged = False
        """Set as damage is met. The reader may clear it."""
        self._has_display_times = False
        """Whether the packets' times are known to be in display order. AVI's, and copies of them, are not."""
        self._landing: Landing | None = None

    def seek(self, landing: Landing) -> None:
        self._container.seek(landing.approach, stream=self._stream)
        self._landing, self._has_display_times = landing, True

    def __iter__(self) -> Iterator[av.VideoFrame]:
        """Where times follow the order of decoding, the frames on hand share them out in rising order."""
        held, times = deque[av.VideoFrame](), list[int]()

        def release(keep: int) -> Iterator[av.VideoFrame]:
            while len(held) > keep:
                held[0].pts = heapq.heappop(times)
                yield held.popleft()

        for frame in self._frames():
            if self._landing and (frame.pts or 0) < self._landing.first:
                self.damaged = False  # It may refer to frames that were skipped.
                continue
            self._landing = None
            if frame.pts is None or self._has_display_times or not self._stream.codec_context.has_b_frames:
                yield from release(0)
                yield frame
            else:
                held.append(frame)
                heapq.heappush(times, frame.pts)
                yield from release(_MOST_B_FRAMES)
        yield from release(0)

    def _frames(self) -> Iterator[av.VideoFrame]:
        latest, since_break, position = None, None, 0
        is_transport = self._container.format.name == "mpegts"
        packets, landing = self._packets(), self._landing
        for packet in dropwhile(lambda each: each.pts != landing.key, packets) if landing else packets:
            if is_transport and (packet.pos or position) < position:
                continue  # Left over from a segment whose video had another number, and given only at the end.
            position = packet.pos or position
            if packet.pts is not None:
                self._has_display_times |= latest is not None and packet.pts < latest
                latest = packet.pts
            # Whole segments that were joined have a break too, but a key frame follows it at once.
            if packet.is_corrupt:
                since_break = 0
            elif since_break is not None:
                since_break = None if packet.is_keyframe else since_break + 1
            if since_break is not None and (since_break > _PARSER_DELAY or not is_transport):
                self.damaged, since_break = True, None
            yield from self._decode(packet)
        self.damaged |= since_break is not None
        yield from self._decode(None)

    def _decode(self, packet: Any) -> list[av.VideoFrame]:
        try:
            frames = self._stream.decode(packet)
        except av.FFmpegError as error:
            if is_passing(error):
                raise
            self.damaged = True
            return []
        self.damaged |= any(frame.is_corrupt for frame in frames)
        return frames

    def _packets(self) -> Iterator[Any]:
        container, failures = self._container, 0
        ends: dict[Any, int] = {}  # How far each stream has come, in its own ticks.
        while failures < _MOST_FAILED_READS:
            try:
                for packet in container.demux():  # Sound too: the stated length may be the sound's.
                    stream = packet.stream
                    if packet.pts is not None:
                        ends[stream] = max(ends.get(stream, 0), packet.pts + (packet.duration or 0))
                    if stream is self._stream and packet.size:
                        failures = 0
                        yield packet
                break
            except av.FFmpegError as error:
                if is_passing(error):
                    raise
                self.damaged, failures = True, failures + 1
        # Only these formats state a length in time; others' is guessed, or from a frame count that may be wrong.
        if container.duration and container.format.name.startswith(("mov", "matroska")):
            reached = max((end * (stream.time_base or 0) for stream, end in ends.items()), default=0)
            self.damaged |= reached + self._interval < container.duration / av.time_base - _MISSING_SECONDS
