"""Errors of landmarks and poses. A normalised mean error (NME) is in percent, and its name states the normaliser."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from facefit.geometry.schemes import IBUG_68, Scheme
from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Array, Doubles


def inter_pupil_nme(points: Points, truth: Points, scheme: Scheme = IBUG_68) -> Doubles:
    """Of (..., points) shapes, by the distance between the eyes' centres."""
    return _nme(points, truth, truth[..., scheme.left_eye].mean(-1) - truth[..., scheme.right_eye].mean(-1))


def inter_ocular_nme(points: Points, truth: Points, scheme: Scheme = IBUG_68) -> Doubles:
    """Of (..., points) shapes, by the distance between the outer eye corners."""
    right, left = scheme.outer_eye_corners
    return _nme(points, truth, truth[..., left] - truth[..., right])


def box_nme(points: Points, truth: Points, scheme: Scheme = IBUG_68) -> Doubles:
    """Of (..., points) shapes, by the geometric mean of the true box's sides."""
    width, height = (np.nanmax(part, axis=-1) - np.nanmin(part, axis=-1) for part in (truth.real, truth.imag))
    return _nme(points, truth, np.sqrt(width * height))


def _nme(points: Points, truth: Points, normaliser: Array) -> Doubles:
    """Over the labelled points. NaN for a face whose normaliser needs one that is not."""
    return np.asarray(100 * known_mean(np.abs(points - truth)) / np.abs(normaliser))


def known_mean(values: Array) -> Doubles:
    """The mean along the last axis of what is not NaN; NaN if all is."""
    count = np.count_nonzero(~np.isnan(values), axis=-1)
    return np.asarray(np.nansum(values, axis=-1) / np.where(count, count, np.nan))


class Interval(NamedTuple):
    """A figure with its 95% confidence interval, which is NaN if there are too few faces."""

    value: float
    low: float = math.nan
    high: float = math.nan

    def within(self, least: float, most: float) -> Interval:
        return Interval(*np.clip(self, least, most).tolist())


def mean_of(values: Doubles) -> Interval:
    """The mean of what is not NaN, with Student's interval."""
    known = values[~np.isnan(values)]
    mean = float(known_mean(known))
    if len(known) < 2:
        return Interval(mean)
    margin = float(special.stdtrit(len(known) - 1, 0.975) * known.std(ddof=1) / math.sqrt(len(known)))
    return Interval(mean, mean - margin, mean + margin)


def share_of(events: Array) -> Interval:
    """The share that is true, with Wilson's interval, which holds even if none is."""
    if not len(events):
        return Interval(math.nan)
    share, slack = float(events.mean()), 1.96**2 / len(events)
    middle, margin = share + slack / 2, math.sqrt(slack * share * (1 - share) + slack**2 / 4)
    return Interval(share, (middle - margin) / (1 + slack), (middle + margin) / (1 + slack)).within(0, 1)


def angle_errors(angles: Array, truth: Array) -> Doubles:
    """Absolute differences in degrees, the short way round."""
    return np.asarray(np.abs((angles - truth + 180) % 360 - 180))


def geodesic_error(rotation: Doubles, truth: Doubles) -> float:
    """The angle in degrees of the rotation from one rotation to another."""
    return math.degrees(math.acos(min(max((float(np.vdot(rotation, truth)) - 1) / 2, -1), 1)))


def roc_auc(scores: Array, is_positive: Array) -> float:
    """The chance that a positive scores above a negative."""
    negatives = np.sort(scores[~is_positive])
    below = (np.searchsorted(negatives, scores[is_positive], side) for side in ("left", "right"))
    return float(np.mean(sum(below)) / 2 / len(negatives))
