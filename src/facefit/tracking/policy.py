"""A learned choice of how much work each frame gets (section 1.2.4 of Belmonte et al.)."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.alignment.coupled.deep import DeepCascade
from facefit.geometry.similarity import mean_distance
from facefit.runtime.kernel import Doubles
from facefit.runtime.odds import log_odds
from facefit.tracking.starts import TrackContext, from_nearby_detection


class Action(IntEnum):
    STOP = 0
    GO_ON = 1
    SEARCH = 2


@dataclass(frozen=True, eq=False)
class Policy:
    weights: Doubles
    """(features, actions)"""

    def __call__(self, context: TrackContext) -> Fit:
        fit, features = first_stage(context)
        return take(Action(int((features @ self.weights).argmax())), fit, context)


def first_stage(context: TrackContext) -> tuple[Fit, Doubles]:
    """The least work that gives a fit, and what the policy then knows."""
    aligner, start, size = context.aligner, context.expected_fit(), context.box_before.size
    fit = (aligner.refine if isinstance(aligner, DeepCascade) else aligner.fit_shape)(context.image, start)
    moved, speed = mean_distance(fit.points, start.points) / size, abs(context.shift) / size
    doubts = (-log_odds(each.confidence) / 5 for each in (fit, context.fit_before))
    stops = math.log1p(context.memory.get("stops", 0))
    return fit, np.array([1, *doubts, math.log(100 * moved + 0.1), math.log(100 * speed + 0.1), stops])


def take(action: Action, fit: Fit, context: TrackContext) -> Fit:
    context.memory["stops"] = (context.memory.get("stops", 0) + 1) * (action == Action.STOP)
    if action == Action.STOP:
        return fit
    found = from_nearby_detection(context) if action == Action.SEARCH else None
    return found or context.aligner.fit_shape(context.image, fit)
