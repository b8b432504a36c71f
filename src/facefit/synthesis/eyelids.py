"""Shutting a face's eyes. People are seldom photographed mid-blink, so labelled sets hardly show it."""

import numpy as np
from scipy import ndimage

from facefit.geometry.similarity import Points, Similarity
from facefit.runtime.kernel import Floats

# Each eye's iBUG points, from image left to right: the upper lid, and the lower.
_LIDS = (([36, 37, 38, 39], [36, 41, 40, 39]), ([42, 43, 44, 45], [42, 47, 46, 45]))
_MEETING = 0.85  # How far from the upper lid to the lower the two meet.
_SKIN_ABOVE, _SKIN_BELOW = 0.3, 0.15  # The skin that stretches, in eye widths.


def shut_eyes(view: Floats, points: Points, amount: float) -> Points:
    """Stretch the lids over both eyes in place, wholly if `amount` is 1. Returns the new landmarks."""
    points = points.copy()
    for upper, lower in _LIDS:
        eye = Similarity(points[upper[0]], points[upper[-1]] - points[upper[0]])
        if eye.size < 4:
            continue
        middle, reach = eye.centre + eye.axis / 2, eye.size
        rows, columns = (
            np.arange(max(int(at - reach), 0), min(int(at + reach) + 1, side))
            for at, side in zip((middle.imag, middle.real), view.shape, strict=True)
        )
        local = eye.to_face(columns + 1j * rows[:, None])
        top, bottom = (np.interp(local.real, lid.real, lid.imag) for lid in eye.to_face(points[[upper, lower]]))
        gap = amount * np.maximum(bottom - top, 0)
        fall, rise = _MEETING * gap, (1 - _MEETING) * gap
        above = np.clip((local.imag - top + _SKIN_ABOVE) / (_SKIN_ABOVE + fall), 0, None)
        below = np.clip((bottom + _SKIN_BELOW - local.imag) / (_SKIN_BELOW + rise), 0, None)
        # What is left of the opening shows the eye as it was.
        shift = np.where(above <= 1, -fall * above, np.where(below <= 1, rise * below, 0))
        sources = eye.to_image(local + 1j * shift)
        view[np.ix_(rows, columns)] = ndimage.map_coordinates(
            view, [sources.imag, sources.real], order=1, mode="nearest"
        )
        closing = amount * (points[lower] - points[upper])
        points[upper], points[lower] = points[upper] + _MEETING * closing, points[lower] - (1 - _MEETING) * closing
    return points
