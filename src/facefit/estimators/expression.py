"""Action units and blendshapes, against what is learned of a person's resting face."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from facefit.alignment.aligner import Fit
from facefit.alignment.shape_model import ShapeModel
from facefit.estimators.action_units import UNITS, bundled_units, site_descriptors
from facefit.estimators.estimator import Estimator
from facefit.estimators.head_frame import has_whole_face, landmark_offsets, seen_yaw
from facefit.estimators.resting_face import RestingFace
from facefit.geometry.directions import angles_of
from facefit.geometry.schemes import PARTS
from facefit.imaging.picture import Picture
from facefit.models.loading import bundled_rig
from facefit.morphable.rig import BLENDSHAPES
from facefit.results import Face, Output
from facefit.runtime.kernel import Doubles
from facefit.runtime.odds import probabilities

ACTION_UNITS = (*UNITS, "AU45")

_PART_OF_PREFIX = {"brow": "brows", "eye": "eyes", "cheekSquint": "eyes", "nose": "nose"}
_PARTS_OF_UNITS = np.array([list(PARTS).index(unit.part) for unit in UNITS.values()])
_PARTS_OF_BLENDSHAPES = np.array(
    [
        list(PARTS).index(next((part for prefix, part in _PART_OF_PREFIX.items() if name.startswith(prefix)), "mouth"))
        for name in BLENDSHAPES
    ]
)
_PART_MEANS = np.array([np.isin(np.arange(68), points) / len(points) for points in PARTS.values()])
_UNIT_OF_BLENDSHAPES = np.array([[name.startswith(unit.blendshape) for unit in UNITS.values()] for name in BLENDSHAPES])
_EYES = list(PARTS).index("eyes")
_BLINKS = [BLENDSHAPES.index(f"eyeBlink{side}") for side in ("Right", "Left")]
_LOOKS = [BLENDSHAPES.index(f"eyeLook{way}{side}") for way in ("Up", "Down", "Out", "In") for side in ("Right", "Left")]

_LEAST_IN_VIEW, _LEAST_CONFIDENCE, _STEEPEST_YAW = 0.4, 0.1, math.radians(60)
_USUAL_WEIGHT = 0.7  # Of a blendshape whose unit is present.
_FULL_LOOK = 35.0  # Degrees.
_PRECISIONS = np.where(_UNIT_OF_BLENDSHAPES.any(1), 0.2**-2, 0)
_PRECISIONS[_LOOKS] = 1e4  # Irises show them, and the lids hardly do.


class ExpressionEstimator(Estimator):
    outputs = (
        Output("action_units", ACTION_UNITS, plotted=("AU12",)),
        Output("expression", BLENDSHAPES),
    )
    measurements, smoothing, needs = len(UNITS), 0.06, ("gaze",)

    def __init__(self, shape: ShapeModel) -> None:
        self._scheme, self._model = shape.scheme, shape.face_model if has_whole_face(shape.scheme) else None

    def measure(self, picture: Picture, fit: Fit) -> ArrayLike:
        if self._model is None:
            return math.nan
        descriptors = site_descriptors(picture.pyramid, self._scheme.as_ibug(fit.points))
        return bundled_units().texture_logits(descriptors)

    def estimate(self, face: Face, measured: Doubles, memory: dict[str, Any] | None) -> dict[str, Any]:
        if self._model is None or not _is_readable(face):
            return {"action_units": None, "expression": None}
        units, offsets = bundled_units(), landmark_offsets(face, self._model)
        memory = {} if memory is None else memory  # A photo is a first frame.
        rest = memory["rest"] = memory.get("rest") or RestingFace()
        logits = measured + units.shape_logits(offsets)
        chances = probabilities(logits - rest.excess)
        targets = _USUAL_WEIGHT * (_UNIT_OF_BLENDSHAPES @ chances)
        targets[_LOOKS] = _looks(face)
        weights, identity = bundled_rig().fit(offsets - units.resting, rest.identity, targets, _PRECISIONS)
        weights[_BLINKS] = np.maximum(weights[_BLINKS], face.eyes_shut)

        is_hidden = _PART_MEANS @ face.visibility[self._scheme.ibug_indices] < _LEAST_IN_VIEW
        if not is_hidden[1:].any():
            rest.learn(logits, identity)
        is_hidden[_EYES] |= np.isnan(face.eyes_shut).all()
        chances[is_hidden[_PARTS_OF_UNITS]] = weights[is_hidden[_PARTS_OF_BLENDSHAPES]] = np.nan
        return {
            "action_units": dict(zip(ACTION_UNITS, [*chances.tolist(), _both_shut(face)], strict=True)),
            "expression": dict(zip(BLENDSHAPES, weights.tolist(), strict=True)),
        }


def _is_readable(face: Face) -> bool:
    assert face.pose
    yaw = seen_yaw(face.pose.to_camera(face.pose.rotation), face.pose.translation)
    return face.confidence >= _LEAST_CONFIDENCE and abs(yaw) <= _STEEPEST_YAW


def _both_shut(face: Face) -> float:
    """The chance for the more open eye, or for the only one that can be seen."""
    return float(np.fmin(*face.eyes_shut))


def _looks(face: Face) -> list[float]:
    """The targets for `_LOOKS`."""
    assert face.pose
    up, right = (
        (angle / _FULL_LOOK for angle in angles_of(face.gaze.direction @ face.pose.rotation)) if face.gaze else (0, 0)
    )
    return [up, up, -up, -up, right, -right, -right, right]
