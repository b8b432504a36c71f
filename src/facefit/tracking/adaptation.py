"""Learning one person's 3D shape from their confident frames."""

import numpy as np

from facefit.morphable.fitting import ShapePrior
from facefit.morphable.model import PITCH, RIGID, YAW
from facefit.runtime.kernel import Doubles

_VIEW_STEP = 0.2  # Radians of pitch or yaw that make a new view.
_FRAMES_PER_VIEW = 30
_PRIOR_FRAMES = 6  # How many frames the average head counts for.
_MOST_CERTAIN = 0.97  # The share of identity's variance that learning can take away.


class PersonShape:
    """The lasting part of a face's deformations.

    Every view of the head counts once, however long it is held, and is closed after a second or so
    of frames. So the shape cannot drift, and its memory is bounded.
    """

    def __init__(self, identity_share: Doubles) -> None:
        """`identity_share` is the share of each component's variance that is due to identity, not expression."""
        self._identity_share = identity_share
        self._frames: dict[tuple[int, int], int] = {}
        self._total, self._count = np.zeros(len(identity_share)), 0
        self.prior = ShapePrior.anyone(len(identity_share))

    def learn(self, parameters: Doubles) -> None:
        view = round(parameters.item(PITCH) / _VIEW_STEP), round(parameters.item(YAW) / _VIEW_STEP)
        if self._frames.get(view, 0) == _FRAMES_PER_VIEW:
            return
        self._frames[view] = self._frames.get(view, 0) + 1
        self._total += parameters[RIGID:]
        self._count += 1
        known = self._count / (self._count + _PRIOR_FRAMES)
        # An expression held for a while must not pass for the person's own shape.
        mean = self._total / self._count * known * np.sqrt(self._identity_share)
        self.prior = ShapePrior(mean, 1 / (1 - _MOST_CERTAIN * known * self._identity_share))
