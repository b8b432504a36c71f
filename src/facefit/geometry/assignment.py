"""Pairing two sets one to one: detections with tracks, or predictions with labels."""

import numpy as np
lazy from scipy.optimize import linear_sum_assignment

from facefit.runtime.kernel import Doubles


def assign(costs: Doubles) -> dict[int, int]:
    """From row to column of a cost matrix, the most pairs at the least cost. An infinite cost forbids a pair."""
    rows, columns = np.nonzero(np.isfinite(costs))
    if len(set(rows)) < len(rows) or len(set(columns)) < len(columns):
        rows, columns = linear_sum_assignment(np.minimum(costs, 1e12))
    return {int(row): int(column) for row, column in zip(rows, columns, strict=True) if np.isfinite(costs[row, column])}
