"""A view of a photo, with the maps that carry labels into it."""

from dataclasses import dataclass

from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid, warp
from facefit.runtime.kernel import Floats


@dataclass(frozen=True)
class Window:
    """A square view of a photo, perhaps mirrored. Its coordinates are pixels from its middle."""

    frame: Similarity
    mirrored: bool

    def render(self, image: Pyramid, side: int) -> Floats:
        centre, step = self.frame
        return warp(image, complex(centre), complex(-step if self.mirrored else step), 1j * step, side, side)

    def points(self, points: Points) -> Points:
        local = self.frame.to_face(points)
        return -local.conj() if self.mirrored else local

    def axes(self, axes: Points) -> Points:
        return (axes / self.frame.axis).conj() if self.mirrored else axes / self.frame.axis

    def to_image(self, points: Points) -> Points:
        return self.frame.to_image(-points.conj() if self.mirrored else points)
