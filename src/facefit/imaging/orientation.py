"""The eight ways in which stored pixels can be turned and mirrored for display."""

from typing import NamedTuple

import numpy as np
from PIL.Image import Transpose

from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Array


class Orientation(NamedTuple):
    """Swap the axes, and then reverse either or both."""

    swaps: bool = False
    flips_x: bool = False
    flips_y: bool = False

    @classmethod
    def of_display_matrix(cls, matrix: Array) -> Orientation:
        """The nearest to a video's 3x3 matrix, which multiplies rows (x, y, 1) from the right."""
        (x_to_x, x_to_y), (y_to_x, y_to_y) = matrix[:2, :2].tolist()
        if abs(x_to_y) + abs(y_to_x) > abs(x_to_x) + abs(y_to_y):
            return cls(True, y_to_x < 0, x_to_y < 0)
        return cls(False, x_to_x < 0, y_to_y < 0)

    @property
    def is_mirror(self) -> bool:
        return sum(self) % 2 == 1

    @property
    def transposition(self) -> Transpose | None:
        return _TRANSPOSITIONS.get(self)

    def pixels(self, stored: Array) -> Array:
        """A view of (H, W, ...) pixels."""
        shown = stored.swapaxes(0, 1) if self.swaps else stored
        return shown[:: -1 if self.flips_y else 1, :: -1 if self.flips_x else 1]

    def size(self, width: int, height: int) -> tuple[int, int]:
        return (height, width) if self.swaps else (width, height)

    def points(self, stored: Points, width: int, height: int) -> Points:
        """From points on the stored pixels, which are `width` by `height`."""
        x, y = (stored.imag, stored.real) if self.swaps else (stored.real, stored.imag)
        width, height = self.size(width, height)
        return np.asarray((width - 1 - x if self.flips_x else x) + 1j * (height - 1 - y if self.flips_y else y))


_TRANSPOSITIONS = {
    Orientation(flips_x=True): Transpose.FLIP_LEFT_RIGHT,
    Orientation(flips_x=True, flips_y=True): Transpose.ROTATE_180,
    Orientation(flips_y=True): Transpose.FLIP_TOP_BOTTOM,
    Orientation(swaps=True): Transpose.TRANSPOSE,
    Orientation(swaps=True, flips_x=True): Transpose.ROTATE_270,
    Orientation(swaps=True, flips_x=True, flips_y=True): Transpose.TRANSVERSE,
    Orientation(swaps=True, flips_y=True): Transpose.ROTATE_90,
}
EXIF_ORIENTATIONS = dict(enumerate([Orientation(), *_TRANSPOSITIONS], 1))
