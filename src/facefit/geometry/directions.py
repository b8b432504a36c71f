"""Directions that point more or less at the camera, such as a gaze's, in camera axes.

A direction is held as its *bearing*: a complex number whose length is its angle in radians from straight at the
camera, and whose phase says which way that is in the image. So rolling the image is a multiplication, and bearings
can be averaged.
"""

import math

import numpy as np

from facefit.runtime.kernel import Doubles, portable


@portable
def bearing_of(direction: Doubles) -> complex:
    """Of a unit vector."""
    across = complex(direction[0], direction[1])
    return across * (math.atan2(abs(across), -direction[2]) / (abs(across) + 1e-12))


def direction_of(bearing: complex) -> Doubles:
    angle = abs(bearing) + 1e-12
    across = bearing * (math.sin(angle) / angle)
    return np.array([across.real, across.imag, -math.cos(angle)])


def angles_of(direction: Doubles) -> tuple[float, float]:
    """Elevation and azimuth in degrees, with the signs of a pose's pitch and yaw."""
    x, y, z = direction.tolist()
    return math.degrees(math.atan2(-y, math.hypot(x, z))), math.degrees(math.atan2(-x, -z))


def direction_from_angles(pitch: float | Doubles, yaw: float | Doubles) -> Doubles:
    """(3, ...)"""
    pitch, yaw = np.radians(pitch), np.radians(yaw)
    return -np.array([np.sin(yaw) * np.cos(pitch), np.sin(pitch), np.cos(yaw) * np.cos(pitch)])
