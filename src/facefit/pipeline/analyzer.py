"""Faces in still images: detect, align and verify, then solve each pose and run the estimators."""

from collections.abc import Iterable
from functools import partial

from numpy.typing import ArrayLike

from facefit.alignment.aligner import Fit, fit_with_restarts
from facefit.detection.detector import Detector
from facefit.detection.external import DetectorFunction, parse_boxes
from facefit.estimators.estimator import Estimators
from facefit.geometry.camera import Camera, FieldOfView
from facefit.geometry.schemes import Scheme
from facefit.imaging.picture import Picture
from facefit.io.images import ImageLike, read_picture
from facefit.models.loading import ModelName, load_aligner, load_detector
from facefit.pipeline.finder import FaceFinder, Region
from facefit.pipeline.pose_solver import PoseSolver
from facefit.results import Face, Faces
from facefit.runtime.cores import check_workers, map_in_threads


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
        The width in pixels of the smallest face to look for; by default 24, growing to 40 in the largest images.
    region
        x0, y0, x1, y1: keep only faces whose centre is there. In pixels; or, if none is over 1, in shares of the image.
    detector
        In place of ours, the file of one that you trained; or a function from an (H, W, 3) uint8 RGB array
        to (N, 4) boxes of x0, y0, x1, y1.
    estimate
        The names of further estimators to run: "gaze", "expression" and "quality". Openness and blinks always are.
    """

    def __init__(
        self,
        model: ModelName = "default",
        threads: int | None = None,
        camera: Camera | FieldOfView | None = None,
        *,
        max_faces: int | None = None,
        min_face: float | None = None,
        region: Region | None = None,
        detector: ModelName | Detector | DetectorFunction | None = None,
        estimate: Iterable[str] = (),
    ) -> None:
        check_workers(threads)
        aligner, self._threads = load_aligner(model), threads
        self.finder = FaceFinder(
            load_detector("default" if detector is None else detector), aligner, min_face, max_faces, region
        )
        self.pose_solver = PoseSolver(aligner.shape, camera)
        self.estimators = Estimators(estimate, aligner.shape)

    @property
    def scheme(self) -> Scheme:
        """What the model's points mean."""
        return self.finder.aligner.shape.scheme

    def __call__(self, image: ImageLike, boxes: ArrayLike | None = None, *, bgr: bool = False) -> Faces:
        """Analyse one image.

        Parameters
        ----------
        image
            A path, a Pillow image, or an (H, W), (H, W, 3) or (H, W, 4) array.
        boxes
            (N, 4) x0, y0, x1, y1 in pixels. If given, nothing is detected: there is one face for each, in order.
        bgr
            Whether an array's channels are in OpenCV's order.

        Returns
        -------
        Faces
            Largest first, unless `boxes` were given.
        """
        starts = None if boxes is None else parse_boxes(boxes)
        picture = read_picture(image, bgr)
        if starts is None:
            fits = self.finder.find(picture, self._threads)
        else:
            fit_box = partial(fit_with_restarts, self.finder.aligner, picture.pyramid)
            fits = map_in_threads(fit_box, starts, self._threads)
        return Faces([self.describe(picture, fit, index) for index, fit in enumerate(fits)], image, bgr)

    def describe(self, picture: Picture, fit: Fit, face_id: int) -> Face:
        face, _ = self.pose_solver(fit, picture.size, face_id, self.estimators.outputs)
        return self.estimators.complete(face, self.estimators.measure(picture, fit))
