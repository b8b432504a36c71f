"""Fitting the 3D model to 2D landmarks."""

import math
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from facefit.compute.kernel import Doubles, Floats, helper, kernel, thin_kernel
from facefit.compute.lanes import LANES, load, store
from facefit.geometry import morphable
from facefit.geometry.morphable import (
    LANDMARKS,
    RIGID,
    SCALE_X,
    SCALE_Y,
    TURN,
    WIDTH,
    MorphableModel,
    product,
    project,
)
from facefit.geometry.placement import Points, align, as_xy, carried

LABEL_NOISE = np.array([3.8] * 17 + [2.3] * 10 + [1.5] * 9 + [1.0] * 12 + [1.2] * 20)
"""How far each iBUG landmark is expected to lie from the model's, in millimetres."""
LARGEST_MISFIT = 2.6
"""Beyond this `misfit`, labels are wrong or the face is one that the model cannot take."""
ASPECT_SPREAD = 0.005
"""Of the log ratio of the two scales. Left free, it would stand in for both turn and nod."""

_SETTLED_STEP, _TRUSTED_STEP = 0.008, 0.4  # In radians or log scales. Beyond the second, the linearisation fails.


class ShapePrior(NamedTuple):
    """What is expected of a face's deformations."""

    mean: Doubles
    precision: Doubles

    @classmethod
    @cache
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
    settled: float = 0.0,
) -> Doubles:
    """The likeliest parameters near `start`. With a focal length, the camera must be aimed at the face.

    It stops early after a step that changes no angle or log scale by more than `settled`.
    """
    prior = prior or ShapePrior.anyone(len(model.basis))
    return _gauss_newton(model.table, start, points, prior.mean, prior.precision, focal, steps, settled)


def fit_parameters(model: MorphableModel, points: Points) -> Doubles:
    """The likeliest weak-perspective parameters for 68 landmarks, of which some may be NaN."""
    return refit(model, _roughly(model.table, points), points, steps=8, settled=_SETTLED_STEP)


@kernel
def _roughly(table: Floats, points: Points) -> Doubles:
    """The mean head, laid on the points at the best of three turns."""
    best, least = np.zeros(RIGID + table.shape[1] - 1), np.inf
    for turn in (0.0, -0.8, 0.8):
        start = np.zeros(len(best))
        start[TURN] = turn
        projected = project(table, start, 0.0, False)[0]
        placement = align(projected, points)
        gap = _gap(carried(projected, placement), points)
        if gap < least:
            best, least = morphable.placed(start, placement), gap
    return best


def misfit(model: MorphableModel, parameters: Doubles, points: Points) -> float:
    """The root mean square gap between points and projection, in units of the expected label noise."""
    return strain(model.table, parameters, points)


@thin_kernel
def strain(table: Floats, parameters: Doubles, points: Points) -> float:
    """`misfit`, for kernels."""
    return _gap(project(table, parameters, 0.0, False)[0], points) / morphable.scale_of(parameters)


@helper
def _gap(projected: Points, points: Points) -> float:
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
    system = np.zeros((size, (size // LANES + 1) * LANES), np.float32)  # The normal matrix, and then the gradient.
    weights, gaps = np.zeros(WIDTH, np.float32), np.zeros((2, WIDTH), np.float32)
    weighted = np.empty((2, WIDTH), np.float32)
    for _ in range(steps):
        scale = morphable.scale_of(parameters)
        projected, rates = project(table, parameters, scale / focal, True)
        for index in range(LANDMARKS):
            gap = points[index] - projected[index]
            is_known = gap == gap
            gaps[0, index], gaps[1, index] = (gap.real, gap.imag) if is_known else (0.0, 0.0)
            weights[index] = is_known / (scale * LABEL_NOISE[index]) ** 2
        for row in range(size):
            for at in range(0, 2 * WIDTH, LANES):
                store(weighted, at, load(weights, at % WIDTH) * load(rates, 2 * row * WIDTH + at))
            for column in range(row, size):
                system[row, column] = product(weighted, 0, rates, column)
            system[row, size] = product(weighted, 0, gaps, 0)
            system[row, row] *= 1.0001  # Keeps a degenerate shape solvable.
        for row in range(RIGID, size):
            system[row, row] += prior_precision[row - RIGID]
            system[row, size] -= prior_precision[row - RIGID] * (parameters[row] - prior_mean[row - RIGID])
        stiffness, aspect = ASPECT_SPREAD**-2, parameters[SCALE_X] - parameters[SCALE_Y]
        system[SCALE_X, SCALE_X] += stiffness
        system[SCALE_Y, SCALE_Y] += stiffness
        system[SCALE_X, SCALE_Y] -= stiffness
        system[SCALE_X, size] -= stiffness * aspect
        system[SCALE_Y, size] += stiffness * aspect
        step, longest = _solve(system), 0.0
        for row in range(morphable.SHIFT_X):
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
                store(
                    system, row * width + at, load(system, row * width + at) - load(system, pivot * width + at) * factor
                )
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
        normal, pull = np.tile(20 * np.eye(2), (LANDMARKS, 1, 1)), np.zeros((LANDMARKS, 2))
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
