"""Fitting the 3D model to 2D landmarks."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from facefit.compute.kernel import Doubles, Floats, helper, kernel
from facefit.geometry import morphable
from facefit.geometry.morphable import RIGID, SCALE_X, SCALE_Y, TURN, MorphableModel, project
from facefit.geometry.placement import Points, align, as_xy

LABEL_NOISE = np.array([3.8] * 17 + [2.3] * 10 + [1.5] * 9 + [1.0] * 12 + [1.2] * 20)
"""How far each iBUG landmark is expected to lie from the model's, in millimetres."""
LARGEST_MISFIT = 2.6
"""Beyond this `misfit`, labels are wrong or the face is one that the model cannot take."""
ASPECT_SPREAD = 0.005
"""Of the log ratio of the two scales. Left free, it would stand in for both turn and nod."""


class ShapePrior(NamedTuple):
    """What is expected of a face's deformations."""

    mean: Doubles
    precision: Doubles

    @classmethod
    def anyone(cls, components: int) -> "ShapePrior":
        return cls(np.zeros(components), np.ones(components))


def refit(
    model: MorphableModel,
    start: Doubles,
    points: Points,
    *,
    focal: float = math.inf,
    prior: ShapePrior | None = None,
    steps: int = 2,
) -> Doubles:
    """The likeliest parameters near `start`. With a focal length, the camera must be aimed at the face."""
    prior = prior or ShapePrior.anyone(len(model.basis))
    return _gauss_newton(model.table, start, points, prior.mean, prior.precision, focal, steps)


def fit_parameters(model: MorphableModel, points: Points) -> Doubles:
    """The likeliest weak-perspective parameters for 68 landmarks, of which some may be NaN."""
    starts = np.zeros((3, model.parameter_count))
    starts[:, TURN] = -0.8, 0, 0.8
    fits = [morphable.placed(start, align(model.project(start), points)) for start in starts]
    nearest = min(fits, key=lambda start: _misfit(model.table, start, points))
    return refit(model, nearest, points, steps=8)


def misfit(model: MorphableModel, parameters: Doubles, points: Points) -> float:
    """The root mean square gap between points and projection, in units of the expected label noise."""
    return _misfit(model.table, parameters, points) / morphable.scale_of(parameters)


@kernel
def _misfit(table: Floats, parameters: Doubles, points: Points) -> float:
    projected, squares, known = project(table, parameters, 0.0)[0], 1e-9, 0
    for index in range(len(points)):
        gap = points[index] - projected[index]
        if gap == gap:
            squares, known = squares + (gap.real**2 + gap.imag**2) / LABEL_NOISE[index] ** 2, known + 1
    return math.sqrt(squares / known)


@kernel
def _gauss_newton(
    table: Floats,
    start: Doubles,
    points: Points,
    prior_mean: Doubles,
    prior_precision: Doubles,
    focal: float,
    steps: int,
) -> Doubles:
    parameters, size, count = start.copy(), len(start), len(points)
    normal, gradient = np.empty((size, size)), np.empty(size)
    weights, gaps = np.empty(2 * count, np.float32), np.empty(2 * count, np.float32)
    weighted = np.empty(2 * count, np.float32)
    for _ in range(steps):
        scale = math.exp((parameters[SCALE_X] + parameters[SCALE_Y]) / 2)
        projected, jacobian = project(table, parameters, scale / focal)
        rates = jacobian.reshape(size, 2 * count)
        for index in range(count):
            gap = points[index] - projected[index]
            is_known = gap == gap
            gaps[index], gaps[count + index] = (gap.real, gap.imag) if is_known else (0.0, 0.0)
            weights[index] = weights[count + index] = is_known / (scale * LABEL_NOISE[index]) ** 2
        for row in range(size):
            for at in range(2 * count):
                weighted[at] = weights[at] * rates[row, at]
            gradient[row] = dot(weighted, gaps)
            for column in range(row + 1):
                normal[row, column] = dot(weighted, rates[column])
            normal[row, row] *= 1.0001  # Keeps a degenerate shape solvable.
        for row in range(RIGID, size):
            normal[row, row] += prior_precision[row - RIGID]
            gradient[row] -= prior_precision[row - RIGID] * (parameters[row] - prior_mean[row - RIGID])
        stiffness, aspect = ASPECT_SPREAD**-2, parameters[SCALE_X] - parameters[SCALE_Y]
        normal[SCALE_X, SCALE_X] += stiffness
        normal[SCALE_Y, SCALE_Y] += stiffness
        normal[SCALE_Y, SCALE_X] -= stiffness
        gradient[SCALE_X] -= stiffness * aspect
        gradient[SCALE_Y] += stiffness * aspect
        _solve(normal, gradient)
        longest = 0.4  # Beyond this many radians or log scales the linearisation is not trusted.
        for row in range(morphable.SHIFT_X):
            longest = max(longest, abs(gradient[row]))
        for row in range(size):
            parameters[row] += gradient[row] * (0.4 / longest)
    return parameters


@helper
def dot(left: Floats, right: Floats) -> float:
    total = np.float32(0)
    for index in range(len(left)):
        total += left[index] * right[index]
    return float(total)


@helper
def _solve(lower: Doubles, values: Doubles) -> None:
    """Solve a positive definite system in place by Cholesky's method, from its lower triangle."""
    for row in range(len(values)):
        for column in range(row + 1):
            rest = lower[row, column]
            for inner in range(column):
                rest -= lower[row, inner] * lower[column, inner]
            lower[row, column] = rest / lower[column, column] if column < row else math.sqrt(max(rest, 1e-12))
        for column in range(row):
            values[row] -= lower[row, column] * values[column]
        values[row] /= lower[row, row]
    for row in range(len(values) - 1, -1, -1):
        values[row] /= lower[row, row]
        for column in range(row):
            values[column] -= lower[row, column] * values[row]


def adapt_to_labels(model: MorphableModel, shapes: Points, mirror: tuple[int, ...]) -> MorphableModel:
    """Move the mean's landmarks to where a dataset's labellers put them, keeping it symmetric.

    The moves are in the face's plane: depth stays the 3D scans', which photos could only guess at.
    """
    count = model.landmark_count
    for _ in range(3):
        normal, pull = np.tile(20 * np.eye(2), (count, 1, 1)), np.zeros((count, 2))
        for points in shapes:
            parameters = fit_parameters(model, points)
            if not misfit(model, parameters, points) < LARGEST_MISFIT:
                continue
            gaps = (points - model.project(parameters)) / morphable.scale_of(parameters)
            seen = morphable.rotation_of(parameters)[:2, :2]
            known = ~np.isnan(gaps)
            normal[known] += seen.T @ seen
            pull[known] += as_xy(gaps[known]) @ seen
        moves = np.linalg.solve(normal, pull[..., None])[..., 0]
        moves = (moves + moves[list(mirror)] * (-1, 1)) / 2
        mean = model.mean.astype(np.float32)
        for row in model.outline:
            mean[row, :2] = model.mean[row, :2] + moves
        model = replace(model, mean=mean)
    return model
