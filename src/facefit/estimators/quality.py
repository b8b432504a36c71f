"""What a quality report needs to know of a face's pixels, once the recording itself is no longer at hand."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from facefit.alignment.aligner import Fit
from facefit.alignment.shape_model import ShapeModel
from facefit.estimators.estimator import Estimator
from facefit.imaging.picture import Picture
from facefit.results import Face, Output
from facefit.runtime.kernel import Doubles, Floats, kernel

_SIDE = 24


class QualityEstimator(Estimator):
    outputs = Output("brightness", ("brightness",), decimals=1), Output("pixel_change", ("pixel_change",))
    measurements = 2

    def __init__(self, shape: ShapeModel) -> None:
        self._shape = shape

    def measure(self, picture: Picture, fit: Fit) -> ArrayLike:
        box = self._shape.frame_of(fit.points)
        view = picture.pyramid.view(box, _SIDE, _SIDE)
        brightness, change = _brightness_and_change(
            view, picture.before.view(box, _SIDE, _SIDE) if picture.before else view
        )
        return brightness, change if picture.before else math.nan

    def estimate(self, face: Face, measured: Doubles, memory: dict[str, Any] | None) -> dict[str, Any]:
        brightness, change = measured.tolist()
        return {"brightness": brightness, "pixel_change": change}


@kernel
def _brightness_and_change(view: Floats, before: Floats) -> tuple[float, float]:
    """The mean gray of the face's middle, and the mean size of all its pixels' changes."""
    middle = change = 0.0
    for row in range(_SIDE):
        for column in range(_SIDE):
            change += np.abs(view[row, column] - before[row, column])
            middle += view[_SIDE // 4 + row // 2, _SIDE // 4 + column // 2]
    return middle / _SIDE**2, change / _SIDE**2
