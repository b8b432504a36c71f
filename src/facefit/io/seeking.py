"""Reaching a late frame without decoding those before it. Its number comes from counting their packets."""

import math
from bisect import bisect_left, bisect_right
from typing import Any, NamedTuple

import av

from facefit.io.timeline import LONGEST_PAUSE, clock_may_jump

# Codecs in which a packet is a frame, with its least bytes: MPEG-4 has empty ones. VP8, for one, hides frames.
_LEAST_BYTES = dict.fromkeys("h264 hevc av1 vp9 mpeg2video mjpeg prores dnxhd ffv1 rawvideo".split(), 1) | {"mpeg4": 9}
_TRIED_FRAMES = 30


class Landing(NamedTuple):
    """All but `number` are timestamps, in the stream's ticks."""

    approach: int
    """Where to seek to. In some containers a seek is not exact."""
    key: int
    """Where decoding starts. It is a key frame early, as the frames after one may still refer to those before."""
    first: int
    """The last frame before the start, and the first to be given."""
    number: int
    """That frame's."""
    origin: int
    """Of the video's first frame."""


def find_landing(container: Any, stream: Any, start: float) -> Landing | None:
    """None if only decoding can number the frames, or is as quick. This uses up the container."""
    try:
        shown, stamps, keys = _scan(container, stream, start)
    except av.FFmpegError:  # Decoding will say what is wrong.
        return None
    if len(shown) < _TRIED_FRAMES:
        return None
    stamps = sorted(each for each in stamps if each >= shown[0])
    if stamps[: len(shown)] != shown:  # As when each field of a frame has a packet.
        return None
    index = bisect_left(stamps, shown[0] + start / stream.time_base) - 1
    keys = keys[: bisect_right(keys, stamps[max(index, 0)])]
    return Landing(keys[-3], keys[-2], stamps[index], index, shown[0]) if len(keys) > 3 else None


def _scan(container: Any, stream: Any, start: float) -> tuple[list[int], list[int], list[int]]:
    """The timestamps of the first frames that decode, of the packets up to `start`, and of the key frames among them.
    All are empty if the packets or their clock are not regular."""
    least_bytes = _LEAST_BYTES.get(stream.codec_context.codec.canonical_name, math.inf)
    longest_step = float(LONGEST_PAUSE / stream.time_base) if clock_may_jump(container) else math.inf
    shown, stamps, keys, clock, length = list[int](), list[int](), list[int](), None, start / stream.time_base
    for packet in (each for each in container.demux(stream) if each.size):
        step = 0 if clock is None or packet.dts is None else packet.dts - clock
        if packet.pts is None or packet.is_corrupt or packet.size < least_bytes or not 0 <= step <= longest_step:
            return [], [], []
        clock = packet.dts
        stamps.append(packet.pts)
        if packet.is_keyframe:
            keys.append(packet.pts)
        if len(shown) < _TRIED_FRAMES:
            shown += [frame.pts or 0 for frame in packet.decode()]
        elif clock is not None and clock > shown[0] + length:
            break
    return shown, stamps, keys
