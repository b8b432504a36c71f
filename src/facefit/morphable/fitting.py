"""Fitting the 3D model to 2D landmarks."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from facefit.geometry.schemes import per_point
from facefit.geometry.similarity import Points, align, as_xy, transform_points
from facefit.morphable.model import (
    LANDMARKS,
    PITCH,
    RIGID,
    SCALE_X,
    SCALE_Y,
    SHIFT_X,
    WIDTH,
    YAW,
    MorphableModel,
    inner_product,
    project,
    rotation_of,
    scale_of,
    transformed,
)
from facefit.runtime.kernel import Doubles, Floats, helper, kernel, thin_kernel
from facefit.runtime.simd.lanes import LANES, load, store

LABEL_NOISE = per_point(jaw=3.8, brows=2.3, nose=1.5, eyes=1.0, mouth=1.2)
"""How far each iBUG landmark is expected to lie from the model's, in millimetres."""
MAX_REPROJECTION_ERROR = 2.6
"""Beyond this `reprojection_error`, labels are wrong or the face is one that the model cannot take."""
ASPECT_SPREAD = 0.005
"""Of the log ratio of the two scales. Left free, it would stand in for both yaw and pitch."""

_SETTLED_STEP, _TRUSTED_STEP = 0.008, 0.4  # In radians or log scales. Beyond the second, the linearisation fails.


class ShapePrior(NamedTuple):
    """What is expected of a face's deformations."""

    mean: Doubles
    precision: Doubles

    @classmethod
    @cache
    def anyone(cls, components: int) -> ShapePrior:
        return cls(np.zeros(components), np.ones(components))


class View(NamedTuple):
    """The 3D model, fitted to one picture."""

    parameters: Doubles
    points: Points
    """iBUG's, as a camera aimed at the face would see them."""
    focal: float


def refine_parameters(
    model: MorphableModel,
    start: Doubles,
    points: Points,
    *,
    focal: float = math.inf,
    prior: ShapePrior | None = None,
    steps: int = 2,
    settled: float = 0.0,
) -> Doubles:
    """The likeliest parameters near `start`. With a focal length, the camera must be aimed at the face.

    It stops early after a step that changes no angle or log scale by more than `settled`.
    """
    prior = prior or ShapePrior.anyone(len(model.basis))
    return _gauss_newton(model.table, start, points, prior.mean, prior.precision, focal, steps, settled)


def fit_parameters(model: MorphableModel, points: Points) -> Doubles:
    """The likeliest weak-perspective parameters for 68 landmarks, of which some may be NaN."""
    return refine_parameters(model, _initial_parameters(model.table, points), points, steps=8, settled=_SETTLED_STEP)


def shape_evidence(model: MorphableModel, parameters: Doubles, points: Points, focal: float) -> tuple[Doubles, Doubles]:
    """What some points say of the deformations, whatever the pose: a precision, and the mean multiplied by it."""
    scale = scale_of(parameters)
    projected, jacobian = project(model.table, parameters, scale / focal, True)
    weights = ~np.isnan(points) / (scale * LABEL_NOISE)
    moves = (jacobian[..., :LANDMARKS] * weights).reshape(len(parameters), -1)
    gaps = (as_xy(np.nan_to_num(points - projected)).T * weights).ravel() + parameters[RIGID:] @ moves[RIGID:]
    rigid = np.linalg.qr(np.array([moves[SCALE_X] + moves[SCALE_Y], *moves[PITCH:RIGID]]).T)[0]
    deforming = moves[RIGID:] - moves[RIGID:] @ rigid @ rigid.T
    return deforming @ deforming.T, deforming @ gaps


@kernel
def _initial_parameters(table: Floats, points: Points) -> Doubles:
    """The mean head, laid on the points at the best of three yaws."""
    best, least = np.zeros(RIGID + table.shape[1] - 1), np.inf
    for yaw in (0.0, -0.8, 0.8):
        start = np.zeros(len(best))
        start[YAW] = yaw
        projected = project(table, start, 0.0, False)[0]
        transform = align(projected, points)
        gap = _weighted_rms(transform_points(projected, transform), points)
        if gap < least:
            best, least = transformed(start, transform), gap
    return best


@thin_kernel
def reprojection_error(table: Floats, parameters: Doubles, points: Points) -> float:
    """The root mean square distance between points and projection, in units of the expected label noise."""
    return _weighted_rms(project(table, parameters, 0.0, False)[0], points) / scale_of(parameters)


@helper
def _weighted_rms(projected: Points, points: Points) -> float:
    squares, known = 1e-9, 0
    for index in range(LANDMARKS):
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
    settled: float,
) -> Doubles:
    parameters, size = start.copy(), len(start)
    system = np.zeros((size, (size // LANES + 1) * LANES), np.float32)  # The Hessian, and then minus the gradient.
    weights, gaps = np.zeros(WIDTH, np.float32), np.zeros((2, WIDTH), np.float32)
    weighted = np.empty((2, WIDTH), np.float32)
    for _ in range(steps):
        scale = scale_of(parameters)
        projected, jacobian = project(table, parameters, scale / focal, True)
        for index in range(LANDMARKS):
            gap = points[index] - projected[index]
            is_known = gap == gap
            gaps[0, index], gaps[1, index] = (gap.real, gap.imag) if is_known else (0.0, 0.0)
            weights[index] = is_known / (scale * LABEL_NOISE[index]) ** 2
        for row in range(size):
            for at in range(0, 2 * WIDTH, LANES):
                store(weighted, at, load(weights, at % WIDTH) * load(jacobian, 2 * row * WIDTH + at))
            for column in range(row, size):
                system[row, column] = inner_product(weighted, 0, jacobian, column)
            system[row, size] = inner_product(weighted, 0, gaps, 0)
            system[row, row] *= 1.0001  # Keeps a degenerate shape solvable.
        for row in range(RIGID, size):
            system[row, row] += prior_precision[row - RIGID]
            system[row, size] -= prior_precision[row - RIGID] * (parameters[row] - prior_mean[row - RIGID])
        precision, aspect = ASPECT_SPREAD**-2, parameters[SCALE_X] - parameters[SCALE_Y]
        system[SCALE_X, SCALE_X] += precision
        system[SCALE_Y, SCALE_Y] += precision
        system[SCALE_X, SCALE_Y] -= precision
        system[SCALE_X, size] -= precision * aspect
        system[SCALE_Y, size] += precision * aspect
        step, longest = _solve(system), 0.0
        for row in range(SHIFT_X):
            longest = max(longest, abs(step[row]))
        for row in range(size):
            parameters[row] += step[row] * (_TRUSTED_STEP / max(longest, _TRUSTED_STEP))
        if longest < settled:
            break
    return parameters


@helper
def _solve(system: Floats) -> Floats:
    """Gaussian elimination on the upper triangle of a positive definite matrix, with the values as one more column."""
    size, width = system.shape
    for pivot in range(size):
        system[pivot, pivot] = max(system[pivot, pivot], 1e-12)
        inverse = np.float32(1) / system[pivot, pivot]
        for row in range(pivot + 1, size):
            factor = system[pivot, row] * inverse
            for at in range(row // LANES * LANES, width, LANES):
                own, pivots = row * width + at, pivot * width + at
                store(system, own, load(system, own) - load(system, pivots) * factor)
    solution = np.empty(size, np.float32)
    for row in range(size - 1, -1, -1):
        solution[row] = system[row, size] / system[row, row]
        for above in range(row):
            system[above, size] -= system[above, row] * solution[row]
    return solution


def adapt_to_labels(model: MorphableModel, shapes: Points, mirror: tuple[int, ...]) -> MorphableModel:
    """Move the mean's landmarks to where a dataset's labellers put them, keeping it symmetric.

    The moves are in the face's plane: depth stays the 3D scans', which photos could only guess at.
    """
    for _ in range(3):
        normal, descent = np.tile(20 * np.eye(2), (LANDMARKS, 1, 1)), np.zeros((LANDMARKS, 2))
        for points in shapes:
            parameters = fit_parameters(model, points)
            if not reprojection_error(model.table, parameters, points) < MAX_REPROJECTION_ERROR:
                continue
            gaps = (points - model.project(parameters)) / scale_of(parameters)
            seen = rotation_of(parameters)[:2, :2]
            known = ~np.isnan(gaps)
            normal[known] += seen.T @ seen
            descent[known] += as_xy(gaps[known]) @ seen
        moves = np.linalg.solve(normal, descent[..., None])[..., 0]
        moves = (moves + moves[list(mirror)] * (-1, 1)) / 2
        mean = model.mean.astype(np.float32)
        for row in model.outline:
            mean[row, :2] = model.mean[row, :2] + moves
        model = replace(model, mean=mean)
    return model
