"""Learning one person's 3D shape, by fitting it to the best of each of their views at once."""

from typing import NamedTuple

import numpy as np

from facefit.morphable.fitting import ShapePrior, View, shape_evidence
from facefit.morphable.model import PITCH, YAW, MorphableModel
from facefit.runtime.kernel import Doubles

_VIEW_STEP = 0.17  # Radians of pitch or yaw that make a new view.
_STEEPEST = 1.0  # Radians. Beyond it, half the face is a guess.
_MOST_VIEWS = 24
_BETTER = 0.85  # Of a view's uncertainty, for another frame to take its place.
_LEAST_OWN = 0.03  # The share of each component's variance that is always left to a single frame.


class _Evidence(NamedTuple):
    """What one view says of the identity, whatever its pose and its expression."""

    uncertainty: float
    precision: Doubles
    weighted_mean: Doubles


class PersonShape:
    """The lasting part of a face's deformations.

    One view cannot tell a long nose from a turned head, but several can. Each counts once, however long it is
    held, so the shape cannot drift, and its memory is bounded.
    """

    def __init__(self, model: MorphableModel, identity_share: Doubles) -> None:
        """`identity_share` is the share of each component's variance that is due to identity, not expression."""
        self._model, self._own = model, np.maximum(1 - identity_share, _LEAST_OWN)
        self._views: dict[tuple[int, int], _Evidence] = {}
        self.prior = ShapePrior.anyone(len(identity_share))

    def learn(self, view: View, uncertainties: Doubles, face_size: float) -> None:
        uncertainty = uncertainties.item(len(uncertainties) // 2) / face_size  # They rise and fall together.
        pitch, yaw = view.parameters.item(PITCH), view.parameters.item(YAW)
        key = round(pitch / _VIEW_STEP), round(yaw / _VIEW_STEP)
        is_wanted = (
            uncertainty < _BETTER * known.uncertainty
            if (known := self._views.get(key))
            else len(self._views) < _MOST_VIEWS
        )
        if not is_wanted or max(abs(pitch), abs(yaw)) > _STEEPEST:
            return
        precision, weighted_mean = shape_evidence(self._model, *view)
        without_expression = np.linalg.inv(np.eye(len(precision)) + precision * self._own)
        self._views[key] = _Evidence(uncertainty, without_expression @ precision, without_expression @ weighted_mean)
        covariance = np.linalg.inv(np.diag(1 / (1 - self._own)) + sum(each.precision for each in self._views.values()))
        mean = covariance @ sum(each.weighted_mean for each in self._views.values())
        self.prior = ShapePrior(mean, 1 / (self._own + covariance.diagonal()))
