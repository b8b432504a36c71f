"""What a stage of any coupled cascade does with its regressors' output (Algorithm 2 of Gou and Ji).

Regressors read and write a face's *state*: its points x, then its 3D parameters p, both in the
coordinates of an upright frame on the face. R updates the first part, and Q the second.
"""

import numpy as np

from facefit.geometry.similarity import Points, Similarity
from facefit.morphable.model import SCALE_X, WIDTH, inner_product, project, transformed
from facefit.runtime.kernel import Doubles, Floats, helper, kernel, thin_kernel

DAMPING = 4.0  # Square millimetres. Keeps the step small in parameters that the points say little about.


@kernel
def state_of(points: Points, parameters: Doubles, frame: Similarity) -> Floats:
    """x0, y0, x1, y1... and then the parameters, which may be none."""
    state = np.empty(2 * len(points) + len(parameters), np.float32)
    inverse = 1 / frame.axis
    for index in range(len(points)):
        local = (points[index] - frame.centre) * inverse
        state[2 * index], state[2 * index + 1] = local.real, local.imag
    if len(parameters):
        local_parameters = transformed(parameters, Similarity(-frame.centre * inverse, inverse))
        for index in range(len(parameters)):
            state[2 * len(points) + index] = local_parameters[index]
    return state


@helper
def updated_points(state: Floats, update: Floats, count: int, frame: Similarity) -> Points:
    """Step 1: x + Δx, in image pixels."""
    points = np.empty(count, np.complex128)
    for index in range(count):
        local = complex(state[2 * index] + update[2 * index], state[2 * index + 1] + update[2 * index + 1])
        points[index] = frame.centre + frame.axis * local
    return points


@helper
def updated_parameters(state: Floats, update: Floats, count: int, frame: Similarity) -> Doubles:
    """Step 2: p + Δp, in image pixels. A model without Q has none."""
    parameters = np.empty(len(state) - 2 * count)
    for index in range(len(parameters)):
        parameters[index] = state[2 * count + index] + update[2 * count + index]
    return transformed(parameters, frame) if len(parameters) else parameters


@thin_kernel
def take_steps(
    state: Floats,
    update: Floats,
    count: int,
    frame: Similarity,
    table: Floats,
    parameter_rate: float,
    point_rate: float,
) -> tuple[Points, Doubles]:
    """All three steps, for a state of `count` points whose regressors have given `update`."""
    points, parameters = updated_points(state, update, count, frame), updated_parameters(state, update, count, frame)
    couple(points, parameters, table, parameter_rate, point_rate)
    return points, parameters


@thin_kernel
def couple(points: Points, parameters: Doubles, table: Floats, parameter_rate: float, point_rate: float) -> None:
    """Step 3: one gradient step, in place, on half the squared gap between x and g(p) (equations 9 and 10).

    The rates are the paper's eta and xi. Each parameter is measured by how far it moves the
    points, so that one rate suits pixels, radians and deformations alike.
    """
    if not len(parameters):
        return
    projected, jacobian = project(table, parameters, 0.0, True)
    gaps = np.zeros((2, WIDTH), np.float32)
    for index in range(len(points)):
        gap = points[index] - projected[index]
        gaps[0, index], gaps[1, index] = gap.real, gap.imag
        points[index] -= point_rate * gap
    damping = DAMPING * np.exp(2 * parameters[SCALE_X])
    for index in range(len(parameters)):
        hessian = inner_product(jacobian, index, jacobian, index) + damping
        parameters[index] += parameter_rate * inner_product(jacobian, index, gaps, 0) / hessian
