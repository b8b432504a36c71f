"""Learning one person's 3D shape from their confident frames."""

import numpy as np

from facefit.compute.kernel import Doubles
from facefit.geometry.fitting import ShapePrior
from facefit.geometry.morphable import NOD, RIGID, TURN

_VIEW_STEP = 0.2  # Radians of nod or turn that make a new view.
_FRAMES_PER_VIEW = 30


class PersonShape:
    """The lasting part of a face's deformations.

    Every view of the head counts once, however long it is held, and is closed after a second or so
    of frames. So the shape cannot drift, and its memory is bounded.
    """

    def __init__(self, constancy: Doubles) -> None:
        """`constancy` is the share of each component's variance that is due to identity, not expression."""
        self._constancy = constancy
        self._frames: dict[tuple[int, int], int] = {}
        self._total, self._count = np.zeros(len(constancy)), 0
        self.prior = ShapePrior.anyone(len(constancy))

    def learn(self, parameters: Doubles) -> None:
        view = round(parameters.item(NOD) / _VIEW_STEP), round(parameters.item(TURN) / _VIEW_STEP)
        if self._frames.get(view, 0) == _FRAMES_PER_VIEW:
            return
        self._frames[view] = self._frames.get(view, 0) + 1
        self._total += parameters[RIGID:]
        self._count += 1
        known = self._count / (self._count + 0.2 * _FRAMES_PER_VIEW)
        # An expression held for a while must not pass for the person's own shape.
        mean = self._total / self._count * known * np.sqrt(self._constancy)
        self.prior = ShapePrior(mean, 1 / (1 - 0.97 * known * self._constancy))
