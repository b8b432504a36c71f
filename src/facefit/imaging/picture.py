"""An image as the pipeline carries it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from facefit.imaging.chroma import Colours
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Bytes


class Picture(NamedTuple):
    """Most of the work reads luma alone, so colour is decoded only when it is called for."""

    pyramid: Pyramid
    colours: Callable[[], Bytes]
    """Gives (H, W, 3) RGB."""
    before: Pyramid | None = None
    """In video, the frame before, if it has the same size."""
    rough_colours: Callable[[], Colours] | None = None
    """Smaller ones, if they can be had sooner."""

    def chroma(self) -> Colours:
        return self.rough_colours() if self.rough_colours else Colours(self.colours())

    @classmethod
    def of_gray(cls, pyramid: Pyramid) -> Picture:
        return cls(pyramid, lambda: as_colours(pyramid.luma))

    @property
    def size(self) -> tuple[int, int]:
        """The width and the height."""
        return self.pyramid.width, self.pyramid.height


def as_colours(gray: Bytes) -> Bytes:
    """A view."""
    return np.broadcast_to(gray[..., None], (*gray.shape, 3))
