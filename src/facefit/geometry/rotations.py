"""Rotations in camera axes (x right, y down, z forward), and the angles that users see."""

import math

import numpy as np

from facefit.runtime.kernel import Doubles, helper, kernel, portable


@kernel
def head_rotation(pitch: float, yaw: float, roll: float) -> Doubles:
    """Rz(roll) Rx(-pitch) Ry(yaw), in radians: the order that the models work in.

    It has no singularity at full profile, and rotating the image only adds to `roll`.
    """
    cos_x, sin_x, cos_y, sin_y = math.cos(pitch), -math.sin(pitch), math.cos(yaw), math.sin(yaw)
    cos_z, sin_z = math.cos(roll), math.sin(roll)
    first, second = (cos_y, 0.0, sin_y), (sin_x * sin_y, cos_x, -sin_x * cos_y)
    third = (-cos_x * sin_y, sin_x, cos_x * cos_y)
    rotation = np.empty((3, 3))
    for column in range(3):
        rotation[0, column] = cos_z * first[column] - sin_z * second[column]
        rotation[1, column] = sin_z * first[column] + cos_z * second[column]
        rotation[2, column] = third[column]
    return rotation


def rotation_from_angles(pitch: float, yaw: float, roll: float) -> Doubles:
    """Rx(-pitch) Ry(yaw) Rz(roll), from degrees."""
    (cos_x, cos_y, cos_z), (sin_x, sin_y, sin_z) = (f(np.radians([-pitch, yaw, roll])) for f in (np.cos, np.sin))
    about_x = np.array([[1, 0, 0], [0, cos_x, -sin_x], [0, sin_x, cos_x]])
    about_y = np.array([[cos_y, 0, sin_y], [0, 1, 0], [-sin_y, 0, cos_y]])
    return about_x @ about_y @ np.array([[cos_z, -sin_z, 0], [sin_z, cos_z, 0], [0, 0, 1]])


@portable
def angles_from_rotation(rotation: Doubles) -> tuple[float, float, float]:
    """Pitch, yaw and roll in degrees.

    Two sets of angles give each rotation. This is the one with pitch within 90 degrees, so yaw runs
    on smoothly past full profile.
    """
    xx, xy, xz, yz, zz = rotation[0, 0], rotation[0, 1], rotation[0, 2], rotation[1, 2], rotation[2, 2]
    sign = math.copysign(1, zz)
    pitch, roll = math.atan2(sign * yz, sign * zz), math.atan2(-sign * xy, sign * xx)
    return math.degrees(pitch), math.degrees(math.atan2(xz, sign * math.hypot(yz, zz))), math.degrees(roll)


@portable
def rotation_towards(x: float, y: float) -> Doubles:
    """The least rotation that takes the optical axis to the ray through (x, y, 1)."""
    z = 1 / math.sqrt(x * x + y * y + 1)
    x, y, bend = x * z, y * z, 1 / (1 + z)
    return np.array(((1 - bend * x * x, -bend * x * y, x), (-bend * x * y, 1 - bend * y * y, y), (-x, -y, z)))


@helper
def composed(outer: Doubles, inner: Doubles) -> Doubles:
    """outer @ inner, for kernels, which would otherwise load a BLAS library for it."""
    result = np.zeros((3, 3))
    for row in range(3):
        for column in range(3):
            for between in range(3):
                result[row, column] += outer[row, between] * inner[between, column]
    return result
