"""Cutting a face out of an (H, W, 3) image."""

import math

import numpy as np
from PIL import Image

from facefit.geometry.similarity import Points, Similarity, bounds
from facefit.imaging.pyramid import Pyramid, warp
from facefit.runtime.kernel import Bytes, Floats, kernel


def aligned_crop(colours: Bytes, frame: Similarity, side: int) -> Image.Image:
    """The square that `frame` maps the unit square onto, black beyond the image."""
    (height, width, _), reach = colours.shape, 0.75 * frame.size + 2
    left, top = (int(max(middle - reach, 0)) for middle in (frame.centre.real, frame.centre.imag))
    right, bottom = min(int(frame.centre.real + reach), width), min(int(frame.centre.imag + reach), height)
    if right <= left or bottom <= top:
        return Image.new("RGB", (side, side))
    step, centre = complex(frame.axis / side), frame.centre - complex(left, top)
    bands = (Pyramid.of(colours[top:bottom, left:right, channel]) for channel in range(3))
    views = tuple(warp(band, centre, step, 1j * step, side, side) for band in bands)
    return Image.merge("RGB", [Image.fromarray(_rounded(view, frame.centre, step, width, height)) for view in views])


@kernel
def _rounded(view: Floats, centre: complex, step: complex, width: int, height: int) -> Bytes:
    """8-bit, and black where the view leaves the image."""
    result, middle = np.empty(view.shape, np.uint8), (len(view) - 1) / 2
    for row in range(len(view)):
        first = centre + step * complex(-middle, row - middle) + (0.5 + 0.5j)
        for column in range(len(view)):
            x, y = first.real + column * step.real, first.imag + column * step.imag
            is_inside = (x >= 0) & (x <= width) & (y >= 0) & (y <= height)
            result[row, column] = np.int32(view[row, column] + np.float32(0.5)) * is_inside
    return result


def plain_crop(colours: Bytes, points: Points, margin: float) -> tuple[Image.Image, complex]:
    """The unscaled pixels around some points with a `margin` in face sizes, and their top left corner."""
    x0, y0, x1, y1 = bounds(points[~np.isnan(points)])
    margin *= max(x1 - x0, y1 - y0)
    left, top = max(int(x0 - margin), 0), max(int(y0 - margin), 0)
    return Image.fromarray(colours[top : math.ceil(y1 + margin), left : math.ceil(x1 + margin)]), complex(left, top)
