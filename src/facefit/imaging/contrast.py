"""Contrast normalisation of 0..255 views, so that neither exposure nor a bright background matters."""

import numpy as np

from facefit.imaging.pyramid import BLANK_VARIANCE
from facefit.runtime.kernel import Floats, helper, kernel
from facefit.runtime.simd.lanes import LANES, load, magnitude, store

_RADIUS = 7  # Of the square over which the local mean is taken.
_KNEE, _NOISE_FLOOR = 0.35, 3.0  # Contrast saturates at this share of the local mean, plus these gray levels.


@kernel
def local_contrast(view: Floats) -> Floats:
    """Each pixel against the mean around it, between -3 and 3. The view's width is a multiple of 16."""
    rows, columns = view.shape
    result = np.empty_like(view)
    sums, triples = np.zeros(columns + 2 * LANES, np.float32), np.empty(columns + LANES, np.float32)
    for row in range(-_RADIUS - 1, _RADIUS):
        for x in range(0, columns, LANES):
            store(sums, _RADIUS + x, load(sums, _RADIUS + x) + load(view, min(max(row, 0), rows - 1) * columns + x))
    for row in range(rows):
        entering, leaving = min(row + _RADIUS, rows - 1) * columns, max(row - _RADIUS - 1, 0) * columns
        for x in range(0, columns, LANES):
            store(sums, _RADIUS + x, load(sums, _RADIUS + x) + load(view, entering + x) - load(view, leaving + x))
        for x in range(_RADIUS):
            sums[x], sums[_RADIUS + columns + x] = sums[_RADIUS], sums[_RADIUS + columns - 1]
        # Fifteen neighbouring column sums, as five triples.
        for x in range(0, columns + LANES, LANES):
            store(triples, x, load(sums, x) + load(sums, x + 1) + load(sums, x + 2))
        for x in range(0, columns, LANES):
            total = load(triples, x) + load(triples, x + 3) + load(triples, x + 6)
            mean = (total + load(triples, x + 9) + load(triples, x + 12)) * (1 / (2 * _RADIUS + 1) ** 2)
            change = load(view, row * columns + x) - mean
            store(result, row * columns + x, change * 3 / (magnitude(change) + mean * _KNEE + _NOISE_FLOOR))
    return result


@kernel
def standardize_by_core(view: Floats, core: int, softness: float) -> Floats:
    """Bring the middle `core` pixels of a square view to zero mean and unit spread, in place.

    Values far from that mean are then drawn in to within 1 / `softness`.
    """
    mean, variance = _moments(view, (len(view) - core) // 2, core)
    gain = np.float32(1 / np.sqrt(variance + BLANK_VARIANCE))
    values = view.reshape(view.size)
    for index in range(len(values)):
        value = (values[index] - np.float32(mean)) * gain
        values[index] = value / (np.float32(1) + np.float32(softness) * abs(value))
    return view


@helper
def _moments(view: Floats, first: int, side: int) -> tuple[float, float]:
    total, squares = 0.0, 0.0
    for row in range(first, first + side):
        line = view[row, first : first + side]
        for column in range(side):
            total += line[column]
            squares += line[column] * line[column]
    mean = total / side**2
    return mean, squares / side**2 - mean * mean
