"""What one person's face is like at rest, learned as their video goes on."""

import numpy as np

from facefit.estimators.action_units import UNITS
from facefit.models.loading import bundled_rig
from facefit.runtime.kernel import Doubles, kernel

_USUAL_LOGIT = -2.5  # Of a unit in a resting face.
_MOST_EXCESS = 5.0 * np.array([unit.is_habitual for unit in UNITS.values()])  # So a strong expression always shows.
_QUANTILE = 0.25  # A face is taken to be at rest for this share of the time.
_FIRST_FRAMES, _MOST_FRAMES = 20, 2000  # Learning slows from the one count of frames to the other.
_LOGIT_STEP = 8.0
_VIEWS = 8  # All of a person's frames count as this many separate photos.


class RestingFace:
    def __init__(self) -> None:
        self.excess = np.zeros(len(UNITS))
        """How far each unit's resting log odds lie over the usual."""
        self.identity = np.zeros(len(bundled_rig().identity))
        self._frames = _FIRST_FRAMES

    def learn(self, logits: Doubles, unexplained_identity: Doubles) -> None:
        self._frames = min(self._frames + 1, _MOST_FRAMES)
        _learn(self.excess, self.identity, logits, unexplained_identity, 1 / self._frames)


@kernel
def _learn(excess: Doubles, identity: Doubles, logits: Doubles, unexplained: Doubles, rate: float) -> None:
    for unit in range(len(excess)):
        step = rate * _LOGIT_STEP * (_QUANTILE - (logits[unit] < _USUAL_LOGIT + excess[unit]))
        excess[unit] = min(max(excess[unit] + step, 0), _MOST_EXCESS[unit])
    for index in range(len(identity)):
        identity[index] += rate * (_VIEWS * unexplained[index] - identity[index])
