"""An image as the pipeline carries it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Bytes


class Picture(NamedTuple):
    """The bundled models read luma alone, so colour is decoded only for those who call for it."""

    pyramid: Pyramid
    colours: Callable[[], Bytes]
    """Gives (H, W, 3) RGB."""

    @classmethod
    def of_gray(cls, pyramid: Pyramid) -> Picture:
        return cls(pyramid, lambda: np.stack([pyramid.luma] * 3, 2))

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""
        return self.pyramid.width, self.pyramid.height
