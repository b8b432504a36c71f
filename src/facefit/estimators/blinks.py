"""Telling shut eyes from narrow ones, by how open this person's usually are."""

import math
from typing import Any

from facefit.estimators.estimator import Estimator
from facefit.results import Face, Output
from facefit.runtime.kernel import Doubles

_SHUT = 0.55  # Of the usual opening.
_ASSUMED_OPENING = 0.24
_ASSUMED_FRAMES = 5
_MEMORY_FRAMES = 150
_SHUT_WEIGHT = 0.1  # Shut frames count a little, so that very narrow eyes are learned in the end.


class BlinkEstimator(Estimator):
    outputs = (Output("blink", ("blink",), "flag", decimals=0),)

    def estimate(self, face: Face, measured: Doubles, memory: dict[str, Any] | None) -> dict[str, Any]:
        if memory is None or math.isnan(openness := face.openness.eyes):
            return {"blink": None}
        usual = memory.get("usual", _ASSUMED_OPENING)
        is_shut = openness < _SHUT * usual
        memory["frames"] = min(memory.get("frames", _ASSUMED_FRAMES) + 1, _MEMORY_FRAMES)
        memory["usual"] = usual + (openness - usual) / memory["frames"] * (_SHUT_WEIGHT if is_shut else 1)
        return {"blink": is_shut}
