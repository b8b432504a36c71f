"""Errors of landmarks and poses. Each landmark error's name states what it is divided by."""

import math

import numpy as np

from facefit.compute.kernel import Array, Doubles
from facefit.geometry.placement import Points
from facefit.geometry.schemes import SCHEMES


def error_by_pupils(points: Points, truth: Points) -> Doubles:
    """The mean error of (..., points) shapes, in percent of the distance between the eyes' centres."""
    scheme = SCHEMES[truth.shape[-1]]
    distance = truth[..., scheme.left_eye].mean(-1) - truth[..., scheme.right_eye].mean(-1)
    return np.asarray(100 * np.abs(points - truth).mean(-1) / np.abs(distance))


def error_by_outer_eyes(points: Points, truth: Points) -> Doubles:
    """The mean error of (..., points) shapes, in percent of the distance between the outer eye corners."""
    right, left = SCHEMES[truth.shape[-1]].outer_eye_corners
    return np.asarray(100 * np.abs(points - truth).mean(-1) / np.abs(truth[..., left] - truth[..., right]))


def angle_errors(angles: Array, truth: Array) -> Doubles:
    """Absolute differences in degrees, the short way round."""
    return np.asarray(np.abs((angles - truth + 180) % 360 - 180))


def rotation_gap(rotation: Doubles, truth: Doubles) -> float:
    """The angle in degrees of the turn from one rotation to another."""
    return math.degrees(math.acos(min(max((float(np.vdot(rotation, truth)) - 1) / 2, -1), 1)))


def area_under_roc(scores: Array, is_positive: Array) -> float:
    """The chance that a positive scores above a negative."""
    negatives = np.sort(scores[~is_positive])
    below = (np.searchsorted(negatives, scores[is_positive], side) for side in ("left", "right"))
    return float(np.mean(sum(below)) / 2 / len(negatives))
