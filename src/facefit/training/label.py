"""What a teacher says of a face."""

from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Points
from facefit.morphable.model import PITCH, SHIFT_X
from facefit.runtime.kernel import Doubles


class Label(NamedTuple):
    """What the teacher cannot tell is NaN."""

    points: Points
    confidence: float = 1.0
    visibility: Doubles = np.full(IBUG_68.points, np.nan)
    angles: Doubles = np.full(3, np.nan)
    """The 3D model's pitch, yaw and roll, in radians."""

    @classmethod
    def of(cls, fit: Fit) -> Label:
        label = cls(fit.points, fit.confidence)
        label = label if fit.visibility is None else label._replace(visibility=fit.visibility)
        return label if fit.parameters is None else label._replace(angles=fit.parameters[PITCH:SHIFT_X])
