"""Fitting the 3D model to 2D landmarks."""

import math
from dataclasses import replace

import numpy as np

from facefit.compute.kernel import Doubles, Floats, helper, kernel
from facefit.geometry import morphable
from facefit.geometry.morphable import RIGID, SCALE_X, SCALE_Y, TURN, MorphableModel, project
from facefit.geometry.placement import Points, align

LABEL_NOISE = np.array([3.8] * 17 + [2.3] * 10 + [1.5] * 9 + [1.0] * 12 + [1.2] * 20)
"""How far each iBUG landmark is expected to lie from the model's, in millimetres."""
LARGEST_MISFIT = 2.6
"""Beyond this `misfit`, labels are wrong or the face is one that the model cannot take."""
ASPECT_SPREAD = 0.005
"""Of the log ratio of the two scales. Left free, it would stand in for both turn and nod."""


def fit_parameters(model: MorphableModel, points: Points) -> Doubles:
    """The likeliest weak-perspective parameters for 68 landmarks."""
    starts = np.zeros((3, model.parameter_count))
    starts[:, TURN] = -0.8, 0, 0.8
    fits = [morphable.placed(start, align(model.project(start), points)) for start in starts]
    nearest = min(fits, key=lambda start: np.abs(model.project(start) - points).sum())
    return improve_fit(model.table, nearest, points, LABEL_NOISE, math.inf, 8)


def misfit(model: MorphableModel, parameters: Doubles, points: Points) -> float:
    """The root mean square gap between points and projection, in units of the expected label noise."""
    gaps = np.abs(model.project(parameters) - points) / (morphable.scale_of(parameters) * LABEL_NOISE)
    return float(np.sqrt(np.mean(gaps**2)))


@kernel
def improve_fit(table: Floats, start: Doubles, points: Points, noise: Doubles, focal: float, steps: int) -> Doubles:
    """Gauss-Newton steps on the gaps to `points` and the priors. An infinite `focal` is weak perspective."""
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
            gaps[index], gaps[count + index] = gap.real, gap.imag
            weights[index] = weights[count + index] = (scale * noise[index]) ** -2
        for row in range(size):
            for at in range(2 * count):
                weighted[at] = weights[at] * rates[row, at]
            gradient[row] = dot(weighted, gaps)
            for column in range(row + 1):
                normal[row, column] = dot(weighted, rates[column])
            normal[row, row] *= 1.0001  # Keeps a degenerate shape solvable.
        for row in range(RIGID, size):
            normal[row, row] += 1
            gradient[row] -= parameters[row]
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
            normal += seen.T @ seen
            pull += np.column_stack([gaps.real, gaps.imag]) @ seen
        moves = np.linalg.solve(normal, pull[..., None])[..., 0]
        moves = (moves + moves[list(mirror)] * (-1, 1)) / 2
        mean = model.mean.astype(np.float32)
        for row in model.outline:
            mean[row, :2] = model.mean[row, :2] + moves
        model = replace(model, mean=mean)
    return model
