"""Whether the eyes are shut, from frame to frame."""

import math
from typing import Any

from numpy.typing import ArrayLike

from facefit.alignment.aligner import Fit, probability
from facefit.alignment.shape_model import ShapeModel
from facefit.estimators.estimator import Estimator
from facefit.estimators.eyes import COVERED, IRIS, SHUT, EyeReader
from facefit.imaging.picture import Picture
from facefit.results import Face, Output
from facefit.runtime.kernel import Doubles

_PLAINLY_NOT = -1.5  # A logit of the tiny network.
_SHUTTING, _OPENING = 0.75, 0.25  # The mean chance that the eyes are shut. A wink stays under the first.


class BlinkEstimator(Estimator):
    outputs = (Output("blink", ("blink",), "flag", decimals=0, plotted=True),)
    measurements, is_video_only = 2 * IRIS, True

    def __init__(self, shape: ShapeModel) -> None:
        self._reader = EyeReader(shape)

    def measure(self, picture: Picture, fit: Fit) -> ArrayLike:
        if (places := self._reader.locate(fit)) is None:
            return math.nan
        logits = self._reader.glance(picture.pyramid, places)[:, :IRIS].tolist()
        if not any(eye[COVERED] < _PLAINLY_NOT and eye[SHUT] < _PLAINLY_NOT for eye in logits):
            logits = self._reader.read(picture.pyramid, places, self._reader.head_of(fit, places))[:, :IRIS].tolist()
        return logits[0] + logits[1]

    def estimate(self, face: Face, measured: Doubles, memory: dict[str, Any] | None) -> dict[str, Any]:
        if memory is None:
            return {"blink": None}
        chances = [probability(eye[SHUT]) for eye in measured.reshape(2, -1).tolist() if eye[COVERED] < 0]
        needed = _OPENING if memory.get("blink") else _SHUTTING
        memory["blink"] = sum(chances) > needed * len(chances) if chances else None
        return {"blink": memory["blink"]}
