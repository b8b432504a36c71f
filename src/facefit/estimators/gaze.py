"""The irises, and where a person looks."""

import math
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from facefit.alignment.aligner import Fit
from facefit.alignment.shape_model import ShapeModel
from facefit.estimators import eyes
from facefit.estimators.estimator import Estimator
from facefit.geometry.directions import angles_of, direction_of
from facefit.imaging.picture import Picture
from facefit.results import Face, Gaze, Output
from facefit.runtime.kernel import Doubles
from facefit.runtime.odds import probability

_GAZE_SECONDS = 0.025  # Short, since the eyes jump.


class _Eye(NamedTuple):
    """What is measured of each."""

    shut: float = math.nan
    x: float = math.nan
    y: float = math.nan


class GazeEstimator(Estimator):
    outputs = (
        Output("gaze", ("gaze_pitch", "gaze_yaw"), decimals=2, plotted=True),
        Output("irises", ("right_iris_x", "right_iris_y", "left_iris_x", "left_iris_y"), "points"),
        Output("eyes_shut", ("right_eye_shut", "left_eye_shut")),
    )
    measurements = 2 + 2 * len(_Eye._fields)
    smoothing = (_GAZE_SECONDS,) * 2 + (0.0,) * (measurements - 2)

    def __init__(self, shape: ShapeModel) -> None:
        self._reader = eyes.EyeReader(shape)

    def measure(self, picture: Picture, fit: Fit) -> ArrayLike:
        """The gaze's bearing from the line of sight, and then each `_Eye`."""
        if (places := self._reader.locate(fit)) is None:
            return math.nan
        head = self._reader.head_of(fit, places)
        outputs = self._reader.read(picture.pyramid, places, fit, head).tolist()
        measured, turn, weights = [_Eye(), _Eye()], 0j, 0.0
        for side, own in eyes.readable(outputs).items():
            centre, outwards, shut = places.centres.item(side), 1 - 2 * side, probability(own[eyes.SHUT])
            iris = centre + places.step * eyes.IRIS_UNIT * complex(outwards * own[eyes.IRIS], own[eyes.IRIS + 1])
            measured[side] = _Eye(shut, iris.real, iris.imag)
            weight = probability(-own[eyes.COVERED]) * (1 - shut) * (shut < 0.5)
            turn += weight * eyes.TURN_UNIT * complex(outwards * own[eyes.TURN], own[eyes.TURN + 1])
            weights += weight
        gaze = (
            (head.bearing + turn / weights) * places.step / abs(places.step) if weights else complex(math.nan, math.nan)
        )
        return gaze.real, gaze.imag, *measured[0], *measured[1]

    def estimate(self, face: Face, measured: Doubles, memory: dict[str, Any] | None) -> dict[str, Any]:
        both, gaze = measured[2:].reshape(2, -1), None
        if face.pose and not math.isnan(measured[0]):
            direction = face.pose.from_line_of_sight(direction_of(complex(measured[0], measured[1])))
            gaze = Gaze(*angles_of(direction), direction)
        return {"gaze": gaze, "irises": both[:, 1:].copy(), "eyes_shut": both[:, 0].copy()}
