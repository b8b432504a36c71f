"""The photos that the detector learns from."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facefit.alignment.aligner import Aligner, fit_with_restarts
from facefit.datasets.scenes import Scene
from facefit.detection.overlap import Overlap, overlaps
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.chroma import Colours
from facefit.imaging.pyramid import Pyramid
from facefit.io.images import read_pillow, read_pyramid
from facefit.runtime.kernel import Array

_FOREHEAD = 0.22  # The share of a box's height above the brows, where landmarks end.
_CHROMA_STEP = 2
_SMALLEST_FITTED, _SURE_FIT = 20, 0.9
_AGREEMENT = Overlap(0.08, 0.08, 1.3)


@dataclass(frozen=True, eq=False)
class Photo:
    """An image with the boxes of its faces."""

    image: Pyramid
    colours: Colours
    centres: Points
    axes: Points
    ignored: Array
    exact: Array
    """For each face, whether its box and roll are those of its landmarks."""
    is_crop: bool = False
    """If so, it is cut around one face, and others may be unlabelled."""

    @classmethod
    def of_scene(cls, scene: Scene, aligner: Aligner) -> Photo:
        """Labelled boxes are loose and have no roll, so each is replaced by its fit's where the two agree."""
        (image, colours), (centres, axes) = read_photo(scene.image), landmark_boxes(scene)
        exact = np.zeros(len(centres), np.bool_)
        for index in np.flatnonzero(~scene.ignored & (axes.real >= _SMALLEST_FITTED)):
            box = Similarity(complex(centres[index]), complex(axes[index]))
            fit = fit_with_restarts(aligner, image, box)
            tight = aligner.shape.tight_frame_of(fit.points)
            if fit.confidence > _SURE_FIT and overlaps(box, tight, _AGREEMENT):
                centres[index], axes[index], exact[index] = *tight, True
        return cls(image, colours, centres, axes, scene.ignored, exact)

    @classmethod
    def of_crop(cls, image: Pyramid, colours: Colours, box: Similarity) -> Photo:
        return cls(
            image, colours, np.array([box.centre]), np.array([box.axis]), np.array([False]), np.array([True]), True
        )

    def known_background(self, points: Points, sizes: Array) -> Array:
        """Where it is certain that no unlabelled face of these sizes is centred."""
        if not self.is_crop:
            return np.ones(points.shape, np.bool_)
        return np.asarray(np.abs(points - self.centres[0]) < 0.6 * abs(self.axes[0]) + 0.2 * sizes)


def read_photo(path: Path) -> tuple[Pyramid, Colours]:
    return read_pyramid(path), Colours(np.array(read_pillow(path).reduce(_CHROMA_STEP)), 1 / _CHROMA_STEP)


def landmark_boxes(scene: Scene) -> tuple[Points, Points]:
    """The centres and axes of its boxes without their foreheads."""
    x0, y0, x1, y1 = scene.boxes.T
    y0 = y0 + _FOREHEAD * (y1 - y0)
    return (x0 + x1 + 1j * (y0 + y1)) / 2, (x1 - x0 + y1 - y0) / 2 + 0j


def kept_on_disk(photos: Iterable[Photo]) -> list[Photo]:
    """With their pixels mapped from a temporary file, since they may outgrow memory."""
    emptied, ends = [], [0]
    with tempfile.TemporaryFile() as file:
        for photo in photos:
            ends += [file.tell() + file.write(each.data) for each in (photo.image.pixels, photo.colours.pixels)]
            emptied.append(_with_pixels(photo, np.empty(0, np.uint8), np.empty(0, np.uint8)))
        parts = np.split(np.asarray(np.memmap(file, np.uint8, "r+")), ends[1:-1])
    return list(map(_with_pixels, emptied, parts[::2], parts[1::2], strict=True))


def _with_pixels(photo: Photo, luma: Array, colours: Array) -> Photo:
    colours = colours.reshape(-1, *photo.colours.pixels.shape[1:])
    return replace(photo, image=photo.image._replace(pixels=luma), colours=photo.colours._replace(pixels=colours))
