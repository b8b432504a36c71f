"""The two networks that read an eye: a tiny one for blinks, and a larger one that also finds the iris and the gaze."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.directions import bearing_of
from facefit.geometry.schemes import PARTS, Scheme
from facefit.geometry.similarity import Points
from facefit.imaging.eye_patches import EYE_DISTANCE, EyePlaces, eye_patches, locate_eyes
from facefit.imaging.pyramid import Pyramid
from facefit.models.files import BUNDLED, read_model
from facefit.morphable.fitting import fit_parameters
from facefit.morphable.model import rotation_of
from facefit.runtime.kernel import Array, Doubles, Floats, kernel
from facefit.runtime.layers.network import Network

COVERED, SHUT, IRIS, TURN = 0, 1, 2, 4
"""A network's outputs: the logits that the eye cannot be seen, and that it is shut if it can; then x and y of the
iris, and of the eye's turn within the head, as a bearing."""
IRIS_UNIT, TURN_UNIT = 4.0, 0.3
"""Millimetres and radians."""
BLINK_SIDE, GAZE_SIDE = 16, 32
PLAIN = 2.2
"""A logit beyond which there is little doubt."""

_LEAST_EYE_DISTANCE = 12  # Pixels. Under it, an eye is one dark spot whether it is open or shut.
_CERTAIN = 20.0  # A logit.
_LEAST_IN_VIEW = 0.5


@dataclass(frozen=True, eq=False)
class EyeModel:
    blink: Network
    """It runs in every tracked frame, to tell whether the eyes are plainly open. Only its two logits count."""
    gaze: Network
    """It reads the patches of `with_head`."""


class Head(NamedTuple):
    """What the larger network is told of it."""

    bearing: complex
    """With the eyes level."""
    trust: float
    """The share of the mouth in view, without which the head's pitch is a guess."""


@cache
def bundled_eyes() -> EyeModel:
    return read_model(BUNDLED / "eyes.facefit", {"eyes": EyeModel})[0]


class EyeReader:
    """Reads the eyes of one landmark model's fits. Outputs have a row for each eye, the right one first."""

    def __init__(self, shape: ShapeModel) -> None:
        self._shape, self._eyes = shape, _eye_points(shape.scheme)
        self._mouth = np.flatnonzero(np.isin(shape.nearest_ibug, PARTS["mouth"]))
        self._all_in_view = np.ones(shape.count)

    def locate(self, fit: Fit) -> EyePlaces | None:
        """None if the scheme does not say where the eyes are, or the face is too small for them to be read."""
        places = locate_eyes(self._shape.mean_points, fit.points, self._eyes) if self._eyes.size else None
        return places if places and abs(places.step) * EYE_DISTANCE >= _LEAST_EYE_DISTANCE else None

    def head_of(self, fit: Fit, places: EyePlaces) -> Head:
        model, parameters = self._shape.face_model, fit.parameters
        if model is None:
            return Head(0j, 0.0)
        if parameters is None:
            parameters = fit_parameters(model, self._shape.scheme.as_ibug(fit.points))
        bearing = bearing_of(-rotation_of(parameters)[:, 2]) * abs(places.step) / places.step
        if fit.visibility is None or not len(self._mouth):
            return Head(bearing, 1.0)
        return Head(bearing, float(fit.visibility[self._mouth].sum()) / len(self._mouth))

    def glance(self, image: Pyramid, places: EyePlaces, fit: Fit) -> Floats:
        outputs = bundled_eyes().blink(eye_patches(image, *places, BLINK_SIDE))[0]
        return self._as_seen(outputs, image, places, fit)

    def read(self, image: Pyramid, places: EyePlaces, fit: Fit, head: Head) -> Floats:
        outputs = bundled_eyes().gaze(with_head(eye_patches(image, *places, GAZE_SIDE), *head))[0]
        return self._as_seen(outputs, image, places, fit)

    def _as_seen(self, outputs: Floats, image: Pyramid, places: EyePlaces, fit: Fit) -> Floats:
        visibility = self._all_in_view if fit.visibility is None else fit.visibility
        return _as_seen(outputs, places.centres, image.width, image.height, visibility, self._eyes)


def readable(outputs: Sequence[Sequence[float]]) -> dict[int, Sequence[float]]:
    """The outputs of each eye that can be seen, by its side. What covers one eye may pass for the other's shut lid, so
    an eye that is alone must be plainly open or plainly shut."""
    in_view = {side: eye for side, eye in enumerate(outputs) if eye[COVERED] < 0}
    return {side: eye for side, eye in in_view.items() if len(in_view) == len(outputs) or abs(eye[SHUT]) > PLAIN}


def _eye_points(scheme: Scheme) -> Array:
    right, left = scheme.right_eye, scheme.left_eye
    if not right:
        right, left = (scheme.group(name) for name in ("right_eye", "left_eye"))
    # Repeating each eye's points gives rows of one length, and leaves their means alone.
    return np.array([right * len(left), left * len(right)] if len(right) != len(left) else [right, left], np.int64)


@kernel
def _as_seen(outputs: Floats, centres: Points, width: int, height: int, visibility: Doubles, eyes: Array) -> Floats:
    """An eye also counts as covered if it is beyond the image's edge, or hidden by the landmark model's account."""
    for eye in range(2):
        in_view = 0.0
        for point in eyes[eye]:
            in_view += visibility[point] / len(eyes[eye])
        if in_view < _LEAST_IN_VIEW or not (
            0 <= centres[eye].real <= width - 1 and 0 <= centres[eye].imag <= height - 1
        ):
            outputs[eye, 0, 0, COVERED] = _CERTAIN
    return outputs[:, 0, 0]


@kernel
def with_head(patches: Floats, head: complex, trust: float) -> Floats:
    """Three more channels, from a `Head`."""
    result = np.empty((2, GAZE_SIDE, GAZE_SIDE, 4), np.float32)
    for eye in range(2):
        for row in range(GAZE_SIDE):
            for column in range(GAZE_SIDE):
                pixel = result[eye, row, column]
                pixel[0], pixel[1] = patches[eye, row, column, 0], (1 - 2 * eye) * head.real / TURN_UNIT
                pixel[2], pixel[3] = head.imag / TURN_UNIT, trust
    return result
