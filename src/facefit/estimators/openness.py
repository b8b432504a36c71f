"""How far the eyes and the mouth are open."""

import math
from typing import Any, NamedTuple

import numpy as np

from facefit.alignment.shape_model import ShapeModel
from facefit.estimators.estimator import Estimator
from facefit.geometry.schemes import IBUG_68
from facefit.results import Face, Output
from facefit.runtime.kernel import Doubles

# For each eye and the mouth, as iBUG's points: two on the upper edge, two on the lower, and the corners.
_EDGES = [((37, 38), (41, 40), (36, 39)), ((43, 44), (47, 46), (42, 45)), ((61, 63), (67, 65), (48, 54))]


class Openness(NamedTuple):
    """The gap between the lids or the inner lips, as a share of that eye's or the mouth's width.

    It is measured in 3D, so it does not change as the head turns. NaN where a model's scheme lacks the points.
    """

    right_eye: float
    left_eye: float
    mouth: float

    @property
    def eyes(self) -> float:
        """The mean of both."""
        return (self.right_eye + self.left_eye) / 2


class OpennessEstimator(Estimator):
    outputs = (Output("openness", tuple(f"{part}_openness" for part in Openness._fields), plotted=True),)

    def __init__(self, shape: ShapeModel) -> None:
        known = np.array(shape.scheme.ibug68 or [-1] * IBUG_68.points)
        # Rows that turn the landmarks into each part's gap, and then into the line between its corners.
        self._differences = np.zeros((2 * len(_EDGES), shape.count))
        for part, (upper, lower, corners) in enumerate(known[np.array(_EDGES)]):
            gap, width = self._differences[2 * part : 2 * part + 2]
            gap[upper], gap[lower], width[corners] = -0.5, 0.5, (-1, 1)
            if min(*upper, *lower, *corners) < 0:
                gap[:] = np.nan

    def estimate(self, face: Face, measured: Doubles, memory: dict[str, Any] | None) -> dict[str, Any]:
        if face.landmarks_3d is None or face.pose is None:
            return {"openness": Openness(math.nan, math.nan, math.nan)}
        # Along the head's own vertical, because shut lids and lips still lie one in front of the other.
        lines = self._differences.dot(face.landmarks_3d).dot(face.pose.rotation).tolist()
        gaps, widths = [down for _, down, _ in lines[::2]], [math.hypot(*line) for line in lines[1::2]]
        parts = [max(gap, 0.0) / (width + 1e-9) for gap, width in zip(gaps, widths, strict=True)]
        return {"openness": Openness(*parts)}
