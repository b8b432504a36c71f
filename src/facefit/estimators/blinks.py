"""Whether the eyes are shut, from frame to frame."""

import math
from typing import Any

from numpy.typing import ArrayLike

from facefit.alignment.aligner import Fit, probability
from facefit.alignment.shape_model import ShapeModel
from facefit.estimators.estimator import Estimator
from facefit.estimators.eyes import BLINK_SIDE, COVERED, IRIS, SHUT, EyeLocator, bundled_eyes, read_eyes
from facefit.imaging.eye_patches import eye_patches
from facefit.imaging.picture import Picture
from facefit.results import Face, Output
from facefit.runtime.kernel import Doubles

_SHUTTING, _OPENING = 0.6, 0.25  # The mean chance that the eyes are shut. A wink stays under the first.


class BlinkEstimator(Estimator):
    outputs = (Output("blink", ("blink",), "flag", decimals=0, plotted=True),)
    measurements, is_video_only = 2 * IRIS, True

    def __init__(self, shape: ShapeModel) -> None:
        self._locate = EyeLocator(shape)

    def measure(self, picture: Picture, fit: Fit) -> ArrayLike:
        if (places := self._locate(fit.points)) is None:
            return math.nan
        patches = eye_patches(picture.pyramid, *places, BLINK_SIDE)
        return read_eyes(bundled_eyes().blink, patches, picture.pyramid, places)[:, :IRIS].ravel()

    def estimate(self, face: Face, measured: Doubles, memory: dict[str, Any] | None) -> dict[str, Any]:
        if memory is None:
            return {"blink": None}
        chances = [probability(eye[SHUT]) for eye in measured.reshape(2, -1).tolist() if eye[COVERED] < 0]
        needed = _OPENING if memory.get("blink") else _SHUTTING
        memory["blink"] = sum(chances) > needed * len(chances) if chances else None
        return {"blink": memory["blink"]}
