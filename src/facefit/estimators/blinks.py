"""Whether the eyes are shut, from frame to frame.

Lids that are lowered in a glance down look much like shut ones, and many blinks never quite shut. So a closure
counts if it is nearly as deep as this person's blinks are, or if it is over as quickly as one.
"""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import ArrayLike

from facefit.alignment.aligner import Fit
from facefit.alignment.shape_model import ShapeModel
from facefit.estimators.estimator import Estimator
from facefit.estimators.eyes import COVERED, IRIS, PLAIN, SHUT, EyeReader, readable
from facefit.imaging.picture import Picture
from facefit.results import Face, Output
from facefit.runtime.kernel import Doubles
from facefit.runtime.odds import probability

# Depths are log odds that the eyes are shut.
_WINK = 4.0  # By which the more open eye's depth may fall short of both eyes' mean.
_DEEP_SHARE, _LEAST_DEEP, _ALWAYS_DEEP, _HYSTERESIS = 0.6, 0.8, 3.0, 1.0  # The first is of the person's usual blink.
_HALF_LOWERED, _LOWERING_SCALE = -2.0, 1.5  # From a depth to how far the lids are lowered, from 0 to 1.
_LEAST_LOWERED, _QUICK, _AROUND_SECONDS = 0.35, 2.4, 0.3  # A quick dip is so many times the mean around it.
_BLINK_WEIGHT = 0.3  # Of the latest, in the usual depth.


@dataclass
class _Lids:
    usual_depth: float = 0.0
    """Of this person's full blinks, once there has been one."""
    deepest: float = -math.inf
    """In the blink that is under way."""
    is_deep: bool = False
    is_quick: bool = False

    def are_shut(self, depth: float, lowered: float, around: float) -> bool:
        needed = min(max(_DEEP_SHARE * self.usual_depth, _LEAST_DEEP), _ALWAYS_DEEP)
        is_still_deep = self.is_deep and depth > max(needed, self.deepest - _HYSTERESIS) - _HYSTERESIS
        self.is_deep = depth > needed or is_still_deep
        self.is_quick = lowered > max(_LEAST_LOWERED, _QUICK * around) * (0.8 if self.is_quick else 1)
        if self.is_quick or self.is_deep:
            self.deepest = max(self.deepest, depth)
            return True
        if self.deepest > 0:
            usual = self.usual_depth or self.deepest
            self.usual_depth = usual + _BLINK_WEIGHT * (self.deepest - usual)
        self.deepest = -math.inf
        return False


class BlinkEstimator(Estimator):
    outputs = (Output("blink", ("blink",), "flag", decimals=0, plotted=True),)
    measurements, smoothing, is_video_only = 3, (0.0, 0.0, _AROUND_SECONDS), True

    def __init__(self, shape: ShapeModel) -> None:
        self._reader = EyeReader(shape)

    def measure(self, picture: Picture, fit: Fit) -> ArrayLike:
        """The depth, and twice how far the lids are lowered."""
        reader, image = self._reader, picture.pyramid
        if (places := reader.locate(fit)) is None:
            return math.nan
        logits = reader.glance(image, places, fit)[:, :IRIS]
        if not all(max(eye) < -PLAIN or eye[COVERED] > PLAIN for eye in logits.tolist()):
            logits = (logits + reader.read(image, places, fit, reader.head_of(fit, places))[:, :IRIS]) / 2
        if not (depths := [eye[SHUT] for eye in readable(logits.tolist()).values()]):
            return math.nan
        depth = min(sum(depths) / len(depths), min(depths) + _WINK)
        lowered = probability((depth - _HALF_LOWERED) / _LOWERING_SCALE)
        return depth, lowered, lowered

    def estimate(self, face: Face, measured: Doubles, memory: dict[str, Any] | None) -> dict[str, Any]:
        if memory is None or math.isnan(measured[0]):
            return {"blink": None}
        lids = memory["lids"] = memory.get("lids") or _Lids()
        return {"blink": lids.are_shut(*measured.tolist())}
