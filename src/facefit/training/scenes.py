"""The photos that the detector learns from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facefit.alignment.shape_model import ShapeModel
from facefit.datasets.labels import LabelledFace
from facefit.datasets.scenes import Scene
from facefit.geometry.procrustes import mean_shape
from facefit.geometry.schemes import IBUG_68, Scheme
from facefit.geometry.similarity import Points
from facefit.imaging.pyramid import Pyramid
from facefit.io.images import read_pyramid
from facefit.runtime.kernel import Array


@dataclass(frozen=True, eq=False)
class Photo:
    """An image with the boxes of its faces."""

    image: Pyramid
    centres: Points
    axes: Points
    ignored: Array
    from_landmarks: bool = False
    """If so, its one face's box and roll are exact, but other faces may be unlabelled."""

    @classmethod
    def of_scene(cls, scene: Scene) -> Photo:
        x0, y0, x1, y1 = scene.boxes.T
        y0 = y0 + 0.22 * (y1 - y0)  # These boxes take in the forehead; landmarks end at the brows.
        centres, sizes = (x0 + x1 + 1j * (y0 + y1)) / 2, (x1 - x0 + y1 - y0) / 2
        return cls(read_pyramid(scene.image), centres, sizes + 0j, scene.ignored)

    def known_background(self, points: Points, sizes: Array) -> Array:
        """Where it is certain that no unlabelled face of these sizes is centred."""
        if not self.from_landmarks:
            return np.ones(points.shape, np.bool_)
        return np.asarray(np.abs(points - self.centres[0]) < 0.6 * abs(self.axes[0]) + 0.2 * sizes)


def landmark_photos(faces: Sequence[LabelledFace], scheme: Scheme) -> list[Photo]:
    shapes = np.array([scheme.as_ibug(face.points) for face in faces])
    shape = ShapeModel(IBUG_68, mean_shape(shapes), np.empty(0), None)
    return [
        Photo(read_pyramid(face.image), np.array([centre]), np.array([axis]), np.array([False]), True)
        for face, (centre, axis) in zip(faces, map(shape.tight_frame_of, shapes), strict=True)
    ]
