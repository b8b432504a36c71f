"""Faces in still images: detection, then alignment, then pose."""

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from facefit.alignment.aligner import Fit, fit_with_restarts
from facefit.compute.cores import check_workers, worker_count
from facefit.errors import FacefitError
from facefit.faces import Faces
from facefit.finding import Finder
from facefit.geometry.camera import Camera, FieldOfView
from facefit.geometry.placement import Placement
from facefit.geometry.schemes import Scheme
from facefit.imaging.pyramid import Pyramid
from facefit.io.images import ImageLike, read_pyramid
from facefit.loading import ModelName, bundled_detector, load_aligner
from facefit.posing import Poser

Start = TypeVar("Start")

_FACES_PER_THREAD = 8  # Fewer do not repay starting one.


class Analyzer:
    """Finds the faces in an image, and gives each its landmarks, pose and visibility.

    An analyzer never changes, so it can be shared between threads, pickled, or used after a fork.

    Parameters
    ----------
    model
        "default", "accurate", "ccr", or the path of a model file.
    threads
        The most threads that one call uses; by default, one for each core.
    camera
        With a camera, angles are in its frame; without, relative to the line of sight to each face.
    max_faces
        Keep only this many of the faces found, the largest.
    min_face
        The width in pixels of the smallest face to look for; by default 24, or a thirtieth of the
        image's shorter side if that is more.
    """

    def __init__(
        self,
        model: ModelName = "default",
        threads: int | None = None,
        camera: Camera | FieldOfView | None = None,
        *,
        max_faces: int | None = None,
        min_face: float | None = None,
    ) -> None:
        check_workers(threads)
        self._threads = threads
        self.finder = Finder(bundled_detector(), load_aligner(model), min_face, max_faces)
        self.poser = Poser(self.finder.aligner.shape, camera)

    @property
    def scheme(self) -> Scheme:
        """What the model's points mean."""
        return self.poser.shape.scheme

    def __call__(self, image: ImageLike, boxes: ArrayLike | None = None, *, bgr: bool = False) -> Faces:
        """The faces in a file, a Pillow image, or an RGB(A) or gray array, largest first.

        Given (N, 4) `boxes` of x0, y0, x1, y1, nothing is detected: there is one face for each, in order.
        `bgr` says that an array's channels are in OpenCV's order.
        """
        starts = None if boxes is None else _placements(boxes)
        pyramid = read_pyramid(image, bgr)
        if starts is None:
            fits = self._find(pyramid)
        else:
            fits = self._fit_each(partial(fit_with_restarts, self.finder.aligner, pyramid), starts)
        size = pyramid.width, pyramid.height
        return Faces([self.poser(fit, size, index)[0] for index, fit in enumerate(fits)], image, bgr)

    def _find(self, image: Pyramid) -> Iterable[Fit]:
        finder = self.finder
        detections = finder.promising(image, finder.detector(image, finder.smallest(image)))
        fits = self._fit_each(partial(finder.fit, image), detections)
        return finder.confirmed(detections, fits)[: finder.max_faces]

    def _fit_each(self, fit: Callable[[Start], Fit], starts: Sequence[Start]) -> Iterable[Fit]:
        threads = worker_count(self._threads, len(starts) // _FACES_PER_THREAD)
        if threads < 2:
            return map(fit, starts)
        with ThreadPoolExecutor(threads) as pool:  # A pool that outlived the call would hang after a fork.
            return list(pool.map(fit, starts))


def _placements(boxes: ArrayLike) -> list[Placement]:
    try:
        array = np.asarray(boxes, np.float64)
    except (TypeError, ValueError):
        array = np.zeros(1)
    if array.size and (array.ndim != 2 or array.shape[1] != 4):
        raise FacefitError("boxes must be rows of four numbers: [[x0, y0, x1, y1], ...]")
    rows = array.reshape(-1, 4).tolist()
    for index, (x0, y0, x1, y1) in enumerate(rows):
        if not (-1e7 < x0 < x1 < 1e7 and -1e7 < y0 < y1 < 1e7):
            raise FacefitError(f"box {index} is {rows[index]}; it needs finite pixels with x0 < x1 and y0 < y1")
    return [Placement(centre, complex(max(axis.real, 1))) for centre, axis in map(Placement.of_box, rows)]
