"""Clipping a bright background, which would otherwise take all the contrast from a dark face before it."""

import numpy as np

from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid, warp
from facefit.runtime.kernel import Floats, helper, kernel

_SIDE, _FACE = 16, 11  # Pixels of a thumbnail, and of the face in it.
_GLARE = 2.6  # Times the face's bright parts.
_LEAST_GLARING = 12  # Pixels of the thumbnail.
_HEADROOM, _MARGIN = 1.3, 8  # Of the ceiling over the face's bright parts: a factor, and gray levels.
_WHITE = 255


def without_glare(image: Pyramid, face: Similarity) -> Pyramid:
    """The image as it is, unless the face is backlit."""
    ceiling = _ceiling(image, face.centre, face.axis)
    return image if ceiling == _WHITE else image._replace(ceiling=ceiling)


@kernel
def _ceiling(image: Pyramid, centre: complex, axis: complex) -> int:
    step = axis * (1 / _FACE)
    view = warp(image, centre, step, 1j * step, _SIDE, _SIDE)
    # The brow is judged apart from the cheeks, so that a black mask does not pass for a dark face.
    bright, glaring = max(_bright_parts(view[2:5, 6:10]), _bright_parts(view[5:11, 5:11])), 0
    for gray in view.reshape(view.size):
        if gray > _GLARE * bright:
            glaring += 1
    return int(_HEADROOM * bright) + _MARGIN if glaring >= _LEAST_GLARING else _WHITE


@helper
def _bright_parts(part: Floats) -> float:
    total = squares = 0.0
    for row in range(part.shape[0]):
        for column in range(part.shape[1]):
            total, squares = total + part[row, column], squares + part[row, column] ** 2
    mean = total / part.size
    return float(mean + 1.5 * np.sqrt(max(squares / part.size - mean * mean, 0)) + 2)
