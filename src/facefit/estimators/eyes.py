"""The two networks that read an eye: a tiny one for blinks, and a larger one that also finds the iris and the gaze."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.schemes import Scheme
from facefit.geometry.similarity import Points
from facefit.imaging.eye_patches import EYE_DISTANCE, EyePlaces, locate_eyes
from facefit.imaging.pyramid import Pyramid
from facefit.models.files import BUNDLED, read_model
from facefit.runtime.kernel import Array, Floats, kernel
from facefit.runtime.layers.network import Network

COVERED, SHUT, IRIS, TURN = 0, 1, 2, 4
"""A network's outputs: the logits that the eye cannot be seen, and that it is shut if it can; then x and y of the
iris, and of the eye's turn within the head, as a bearing."""
IRIS_UNIT, TURN_UNIT = 4.0, 0.3
"""Millimetres and radians."""
BLINK_SIDE, GAZE_SIDE = 16, 32

_LEAST_EYE_DISTANCE = 12  # Pixels. Under it, an eye is one dark spot whether it is open or shut.
_PLAINLY = 10.0  # A logit.


@dataclass(frozen=True, eq=False)
class EyeModel:
    blink: Network
    """It runs in every tracked frame. It reads a patch alone, and gives only the two logits."""
    gaze: Network
    """It reads the patches of `with_head`."""


@cache
def bundled_eyes() -> EyeModel:
    return read_model(BUNDLED / "eyes.facefit", {"eyes": EyeModel})[0]


class EyeLocator:
    def __init__(self, shape: ShapeModel) -> None:
        self._mean, self._eyes = shape.mean_points, _eye_points(shape.scheme)

    def __call__(self, points: Points) -> EyePlaces | None:
        """None if the scheme does not say where the eyes are, or the face is too small for them to be read."""
        places = locate_eyes(self._mean, points, self._eyes) if self._eyes.size else None
        return places if places and abs(places.step) * EYE_DISTANCE >= _LEAST_EYE_DISTANCE else None


def _eye_points(scheme: Scheme) -> Array:
    right, left = scheme.right_eye, scheme.left_eye
    if not right:
        right, left = (scheme.group(name) for name in ("right_eye", "left_eye"))
    # Repeating each eye's points gives rows of one length, and leaves their means alone.
    return np.array([right * len(left), left * len(right)] if len(right) != len(left) else [right, left], np.int64)


def read_eyes(network: Network, patches: Floats, image: Pyramid, places: EyePlaces) -> Floats:
    """A row of outputs for each eye. One beyond the image's edge counts as covered."""
    return _within(network(patches)[0], places.centres, image.width, image.height)


@kernel
def _within(outputs: Floats, centres: Points, width: int, height: int) -> Floats:
    for eye in range(2):
        if not (0 <= centres[eye].real <= width - 1 and 0 <= centres[eye].imag <= height - 1):
            outputs[eye, 0, 0, COVERED] = _PLAINLY
    return outputs[:, 0, 0]


@kernel
def with_head(patches: Floats, head: complex, trust: float) -> Floats:
    """Three more channels: the head's bearing in each patch, and how much of the face it was judged from."""
    result = np.empty((2, GAZE_SIDE, GAZE_SIDE, 4), np.float32)
    for eye in range(2):
        for row in range(GAZE_SIDE):
            for column in range(GAZE_SIDE):
                pixel = result[eye, row, column]
                pixel[0], pixel[1] = patches[eye, row, column, 0], (1 - 2 * eye) * head.real / TURN_UNIT
                pixel[2], pixel[3] = head.imag / TURN_UNIT, trust
    return result
