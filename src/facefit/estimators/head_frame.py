"""A face's landmarks in its head's own axes, where neither pose nor distance shows."""

import math

import numpy as np

from facefit.geometry.schemes import PARTS, Scheme
from facefit.morphable.model import LANDMARKS, MorphableModel, yaw_interval
from facefit.results import Face
from facefit.runtime.kernel import Array, Doubles, Floats, kernel

_JAW = len(PARTS["jaw"])


def has_whole_face(scheme: Scheme) -> bool:
    """Whether it has every one of iBUG's points within the jaw, without which an expression cannot be read."""
    return bool(scheme.ibug68) and min(scheme.ibug68[_JAW:]) >= 0


def landmark_offsets(face: Face, model: MorphableModel) -> Doubles:
    """(68, 3) millimetres from the model's mean head; 0 for a point that the face's scheme lacks."""
    assert face.pose and face.landmarks_3d is not None
    rotation, centre = face.pose.to_camera(face.pose.rotation), face.pose.translation
    return _offsets(face.landmarks_3d, face.scheme.ibug_indices, rotation, centre, model.table)


@kernel
def seen_yaw(rotation: Doubles, centre: Doubles) -> float:
    """In radians from the line of sight, which decides where the jaw's outline lies."""
    across = forward = 0.0
    for axis in range(3):
        across, forward = across + centre[axis] * rotation[axis, 0], forward + centre[axis] * rotation[axis, 2]
    return math.atan2(-across, forward)


@kernel
def _offsets(points: Doubles, indices: Array, rotation: Doubles, centre: Doubles, table: Floats) -> Doubles:
    (knot, share), offsets = yaw_interval(len(table), seen_yaw(rotation, centre)), np.zeros((LANDMARKS, 3))
    for axis in range(3):
        total, known = 0.0, 0
        for index in range(LANDMARKS):
            if indices[index] >= 0:
                offset = -(1 - share) * table[knot, 0, axis, index] - share * table[knot + 1, 0, axis, index]
                for along in range(3):
                    offset += (points[indices[index], along] - centre[along]) * rotation[along, axis]
                offsets[index, axis], total, known = offset, total + offset, known + 1
        for index in range(LANDMARKS):
            offsets[index, axis] -= total / known * (indices[index] >= 0)
    return offsets
