"""Choosing the rates of a stage's coupling step on validation faces."""

from collections.abc import Sequence

import numpy as np

from facefit.alignment.coupled.coupling import take_steps
from facefit.alignment.shape_model import ShapeModel
from facefit.evaluation.metrics import geodesic_error
from facefit.geometry.similarity import Points, Similarity
from facefit.morphable.model import rotation_of
from facefit.runtime.kernel import Doubles, Floats

_PARAMETER_RATES = (0.0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6)
_POINT_RATES = (0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)


def best_coupling_rates(
    shape: ShapeModel, states: Floats, updates: Sequence[Floats], targets: Floats
) -> tuple[float, float]:
    """Eta by the rotation's error and xi by the points', from a stage's updates and the true ones."""

    def after(steps: Sequence[Floats] | Floats, *rates: float) -> list[tuple[Points, Doubles]]:
        pairs = zip(np.ascontiguousarray(states), steps, strict=True)
        return [take_steps(*pair, shape.count, Similarity(0j, 1 + 0j), shape.table, *rates) for pair in pairs]

    true_points = np.array([points for points, _ in after(targets, 0.0, 0.0)])
    true_rotations = [rotation_of(parameters) for _, parameters in after(np.nan_to_num(targets), 0.0, 0.0)]

    def rotation_error(rate: float) -> float:
        rotations = (rotation_of(parameters) for _, parameters in after(updates, rate, 0.0))
        return sum(map(geodesic_error, rotations, true_rotations, strict=True))

    def point_error(rate: float) -> float:
        return float(np.nanmean(np.abs([points for points, _ in after(updates, 0.0, rate)] - true_points)))

    return min(_PARAMETER_RATES, key=rotation_error), min(_POINT_RATES, key=point_error)
