"""Smooth strokes and stamps on an RGB array."""

import math

import numpy as np

from facefit.runtime.kernel import Bytes, Doubles, helper, kernel


@kernel
def paint_strokes(canvas: Bytes, strokes: Doubles) -> None:
    """Each row is x0, y0, x1, y1, a radius, and red, green and blue: a line with round ends, or a disc."""
    height, width, _ = canvas.shape
    for index in range(len(strokes)):
        x0, y0, x1, y1, radius, red, green, blue = strokes[index]
        dx, dy, reach = x1 - x0, y1 - y0, radius + 0.5
        per_square = 1 / (dx * dx + dy * dy + 1e-9)
        for row in _between(min(y0, y1) - reach, max(y0, y1) + reach, height):
            # Only the part of the line within reach of this row can touch it.
            first, last = (row - reach - y0) / dy if dy else 0.0, (row + reach - y0) / dy if dy else 1.0
            one, other = x0 + dx * min(max(first, 0.0), 1.0), x0 + dx * min(max(last, 0.0), 1.0)
            for column in _between(min(one, other) - reach, max(one, other) + reach, width):
                along = min(max(((column - x0) * dx + (row - y0) * dy) * per_square, 0.0), 1.0)
                cover = reach - math.sqrt((column - x0 - along * dx) ** 2 + (row - y0 - along * dy) ** 2)
                if cover > 0:
                    _blend(canvas, row, column, (red, green, blue), min(cover, 1.0))


@kernel
def paint_stamp(canvas: Bytes, stamp: Bytes, left: int, top: int) -> None:
    """Lay an (H, W, 2) picture of gray and opacity on the canvas."""
    for row in _between(top, top + stamp.shape[0] - 1, canvas.shape[0]):
        for column in _between(left, left + stamp.shape[1] - 1, canvas.shape[1]):
            gray, opacity = np.float64(stamp[row - top, column - left, 0]), stamp[row - top, column - left, 1]
            _blend(canvas, row, column, (gray, gray, gray), opacity / 255)


@helper
def _between(low: float, high: float, length: int) -> range:
    """The pixels from `low` to `high` that exist; none if either is NaN."""
    is_inside = low < length and high >= 0
    return range(math.ceil(max(low, 0)) if is_inside else 0, int(min(high, length - 1)) + 1 if is_inside else 0)


@helper
def _blend(canvas: Bytes, row: int, column: int, colour: tuple[float, float, float], share: float) -> None:
    for channel in range(3):
        canvas[row, column, channel] += np.int32(np.rint((colour[channel] - canvas[row, column, channel]) * share))
