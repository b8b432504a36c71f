"""White text with a black edge, which can be read on any picture."""

from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from facefit.runtime.kernel import Bytes
from facefit.visualization.painting import paint_stamp

_LEAST_HEIGHT, _LINES = 16, 28  # Text is no smaller than these pixels, or this share of the picture's height.
_STEP, _MOST_HEIGHT = 4, 480


def write_above(canvas: Bytes, text: str, left: int, bottom: int, height: float) -> None:
    """Kept within the picture, and larger than `height` where that could not be read."""
    stamp = _stamp(text, _readable(canvas, height))
    paint_stamp(canvas, stamp, max(min(left, canvas.shape[1] - stamp.shape[1]), 0), max(bottom - len(stamp), 0))


def write_caption(canvas: Bytes, text: str) -> None:
    """In the bottom left corner."""
    stamp = _stamp(text, _readable(canvas, 0))
    paint_stamp(canvas, stamp, len(stamp) // 3, len(canvas) - len(stamp))


def _readable(canvas: Bytes, height: float) -> int:
    return _STEP * round(min(max(height, _LEAST_HEIGHT, len(canvas) / _LINES), _MOST_HEIGHT) / _STEP)


def _stamp(text: str, height: int) -> Bytes:
    """Rendering is slow, and a caption changes with every frame, so it is put together from its letters."""
    return np.hstack([_letter(letter, height) for letter in text])


@lru_cache(maxsize=512)
def _letter(letter: str, height: int) -> Bytes:
    """As gray and opacity."""
    font, edge = ImageFont.load_default(height), 1 + height // 24
    stamp = Image.new("LA", (round(font.getlength(letter)) + 2 * edge, height * 5 // 4 + edge))
    ImageDraw.Draw(stamp).text((edge, 0), letter, "white", font, stroke_width=edge, stroke_fill="black")
    return np.array(stamp)
