"""Writing drawn videos."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np

from facefit.io.outputs import SIGNATURE
from facefit.runtime.kernel import Bytes


@contextmanager
def write_video(path: Path, origin: str) -> Iterator[Any]:
    """A function that adds an RGB array at a time, to an H.264 MP4 file that browsers play."""
    tick, last = Fraction(1, 90_000), -1
    with av.open(f"file:{path.absolute()}", "w", "mp4", options={"movflags": "faststart"}) as container:
        container.metadata.update(comment=SIGNATURE, description=origin)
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
