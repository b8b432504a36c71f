"""Colour for the detector's last stages: two channels that exposure does not change, and that are 0 in gray."""

from typing import NamedTuple

import numpy as np

from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Bytes, Floats, kernel

TO_RGB = np.array([[1, 0.7, -0.11], [1, -0.3, -0.11], [1, -0.3, 0.89]], np.float32)
"""From standardised luma and chroma to about what networks that were pretrained on RGB expect."""

_GAIN = 8.0  # So that skin is near 1.
_DARK = 40.0  # Added to the sum of red, green and blue, since the hue of the dark is noise.


class Colours(NamedTuple):
    pixels: Bytes
    """(H, W, 3) RGB."""
    scale: float = 1.0
    """Their size against the image's. Chroma needs little detail."""


@kernel
def with_chroma(views: Floats, colours: Colours, centres: Points, steps: Points, mirrored: bool) -> Floats:
    """From (N, side, side, 1) luma to 3 channels: then red and blue, each less green, as shares of the brightness."""
    (pixels, scale), side = colours, views.shape[1]
    result = np.empty((len(views), side, side, 3), np.float32)
    for index in range(len(views)):
        across, down = steps[index] * (-scale if mirrored else scale), steps[index] * (1j * scale)
        corner = (centres[index] + (0.5 + 0.5j)) * scale - (across + down) * ((side - 1) / 2)
        for row in range(side):
            for column in range(side):
                place = corner + down * row + across * column
                x, y = min(max(int(place.real), 0), pixels.shape[1] - 1), min(max(int(place.imag), 0), len(pixels) - 1)
                red, green, blue = np.float32(pixels[y, x, 0]), np.float32(pixels[y, x, 1]), np.float32(pixels[y, x, 2])
                gain = np.float32(_GAIN) / (red + green + blue + np.float32(_DARK))
                result[index, row, column, 0] = views[index, row, column, 0]
                result[index, row, column, 1] = (red - green) * gain
                result[index, row, column, 2] = (blue - green) * gain
    return result
