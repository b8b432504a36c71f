"""Shutting a face's eyes, and turning them. People are seldom photographed mid-blink or looking far aside."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from facefit.geometry.similarity import Points, Similarity
from facefit.runtime.kernel import Array, Doubles, Floats

# Each eye's iBUG points, from image left to right: the upper lid, and the lower.
_LIDS = (([36, 37, 38, 39], [36, 41, 40, 39]), ([42, 43, 44, 45], [42, 47, 46, 45]))
_MEETING = 0.85  # How far from the upper lid to the lower the two meet.
_SKIN_ABOVE, _SKIN_BELOW = 0.3, 0.15  # The skin that stretches, in eye widths.
_IRIS, _LASHES = 0.24, 0.05  # Its radius, and their thickness.


def shut_eyes(view: Floats, points: Points, amount: float) -> Points:
    """Stretch the lids over both eyes in place, wholly if `amount` is 1. Returns the new landmarks."""
    shut = points.copy()
    for eye in _eyes(view, points):
        local, top, bottom = eye.local, eye.top, eye.bottom
        gap = amount * np.maximum(bottom - top, 0)
        fall, rise = _MEETING * gap, (1 - _MEETING) * gap
        above = np.clip((local.imag - top + _SKIN_ABOVE) / (_SKIN_ABOVE + fall), 0, None)
        below = np.clip((bottom + _SKIN_BELOW - local.imag) / (_SKIN_BELOW + rise), 0, None)
        # What is left of the opening shows the eye as it was.
        eye.redraw(view, 1j * np.where(above <= 1, -fall * above, np.where(below <= 1, rise * below, 0)))
        closing = amount * (points[eye.lower] - points[eye.upper])
        shut[eye.upper] += _MEETING * closing
        shut[eye.lower] -= (1 - _MEETING) * closing
    return shut


def move_irises(view: Floats, points: Points, pixels: float) -> None:
    """Slide both irises, which must be near the middle, to the right between lids that stay, in place."""
    for eye in _eyes(view, points):
        shift = pixels / eye.frame.size
        ends = np.clip(0.5 + shift + np.array([-_IRIS, _IRIS]), 0.02, 0.98)
        between_lids = np.clip(np.minimum(eye.local.imag - eye.top, eye.bottom - eye.local.imag) / _LASHES + 0.5, 0, 1)
        # The white stretches behind the iris, and slips under the corner ahead of it.
        across = np.interp(eye.local.real, [0, *ends, 1], [shift < 0, 1, 1, shift > 0], left=0, right=0)
        eye.redraw(view, -shift * across * between_lids)


class _Eye(NamedTuple):
    """The pixels around one. In its own frame, its corners are at 0 and 1."""

    upper: list[int]
    lower: list[int]
    frame: Similarity
    pixels: tuple[Array, ...]
    local: Points
    top: Doubles
    """The upper lid's height in each pixel's column."""
    bottom: Doubles

    def redraw(self, view: Floats, offsets: Array) -> None:
        sources = self.frame.to_image(self.local + offsets)
        view[self.pixels] = ndimage.map_coordinates(view, [sources.imag, sources.real], order=1, mode="nearest")


def _eyes(view: Floats, points: Points) -> Iterator[_Eye]:
    for upper, lower in _LIDS:
        frame = Similarity(points[upper[0]], points[upper[-1]] - points[upper[0]])
        if frame.size < 4:
            continue
        middle, reach = frame.centre + frame.axis / 2, frame.size
        rows, columns = (
            np.arange(max(int(at - reach), 0), min(int(at + reach) + 1, side))
            for at, side in zip((middle.imag, middle.real), view.shape, strict=True)
        )
        local = frame.to_face(columns + 1j * rows[:, None])
        top, bottom = (np.interp(local.real, lid.real, lid.imag) for lid in frame.to_face(points[[upper, lower]]))
        yield _Eye(upper, lower, frame, np.ix_(rows, columns), local, top, bottom)
