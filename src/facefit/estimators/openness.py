"""How far the eyes and the mouth are open."""

import math
from typing import Any, NamedTuple

import numpy as np

from facefit.alignment.shape_model import ShapeModel
from facefit.estimators.estimator import Estimator
from facefit.geometry.schemes import IBUG_68
from facefit.results import Face, Output
from facefit.runtime.kernel import Array, Doubles, kernel

# For each eye and the mouth, as iBUG's points: two on the upper edge, two on the lower, and the corners.
_EDGES = [((37, 38), (41, 40), (36, 39)), ((43, 44), (47, 46), (42, 45)), ((61, 63), (67, 65), (48, 54))]


class Openness(NamedTuple):
    """The gap between the lids or the inner lips, as a share of that eye's or the mouth's width.

    It is measured in 3D, so it does not change as the head turns. NaN for a part that cannot be seen, or whose
    points a model's scheme lacks.
    """

    right_eye: float
    left_eye: float
    mouth: float

    @property
    def eyes(self) -> float:
        """The mean of both, or the one that can be seen."""
        right, left = self.right_eye, self.left_eye
        return left if math.isnan(right) else right if math.isnan(left) else (right + left) / 2


class OpennessEstimator(Estimator):
    outputs = (Output("openness", tuple(f"{part}_openness" for part in Openness._fields), plotted=True),)

    def __init__(self, shape: ShapeModel) -> None:
        self._edges = np.array(shape.scheme.ibug68 or [-1] * IBUG_68.points)[np.array(_EDGES)]

    def estimate(self, face: Face, measured: Doubles, memory: dict[str, Any] | None) -> dict[str, Any]:
        if face.landmarks_3d is None or face.pose is None:
            return {"openness": Openness(math.nan, math.nan, math.nan)}
        return {"openness": Openness(*_openings(face.landmarks_3d, face.visibility, face.pose.rotation, self._edges))}


@kernel
def _openings(points: Doubles, visibility: Doubles, rotation: Doubles, edges: Array) -> tuple[float, float, float]:
    result = np.full(len(edges), np.nan)
    for part in range(len(edges)):
        upper, lower, corners = edges[part, 0], edges[part, 1], edges[part, 2]
        gap = squared_width = 0.0
        for axis in range(3):
            # Along the head's own vertical, because shut lids and lips still lie one in front of the other.
            for pair in range(2):
                gap += (points[lower[pair], axis] - points[upper[pair], axis]) / 2 * rotation[axis, 1]
            squared_width += (points[corners[1], axis] - points[corners[0], axis]) ** 2
        in_view = (visibility[upper[0]] + visibility[upper[1]] + visibility[lower[0]] + visibility[lower[1]]) / 4
        if in_view >= 0.5 and min(upper[0], upper[1], lower[0], lower[1], corners[0], corners[1]) >= 0:
            result[part] = max(gap, 0.0) / (math.sqrt(squared_width) + 1e-9)
    return result[0], result[1], result[2]
