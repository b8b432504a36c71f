"""How a head moves: its speed, and its nods and shakes. Both come from one rate of samples, whatever the video's."""

from typing import NamedTuple

import numpy as np

from facefit.runtime.kernel import Array, Doubles
from facefit.studies.summary.recordings import ANGLES, Columns
from facefit.studies.summary.spans import Spans

RATE = 30
"""Samples a second."""

FOR_GESTURES, FOR_SPEED = 1 / 15, 0.2
"""Seconds over which rates are averaged, so that a faster video shows no more jitter than one at 15 frames a second."""

_LEAST_SPEED = 3.0  # Degrees a second, under which the head is at rest.
_LEAST_STROKE, _LONGEST_STROKE, _LONGEST_PAUSE = 1.8, 0.6, 0.2  # Degrees; seconds; seconds.
_NOD_STROKES, _SHAKE_STROKES = 2, 3  # To one side and back is a glance.


class HeadMotion(NamedTuple):
    times: Doubles
    """The middles of steps of 1 / RATE, within each stretch of valid time."""
    rates: Array
    """(3, times) degrees a second about the head's own axes: nodding, shaking and tilting."""

    @classmethod
    def of(cls, rows: Columns, is_valid: Array, averaged: float) -> HeadMotion:
        is_valid = is_valid & np.isfinite(rows["yaw"])
        stretches = Spans.where(is_valid, rows["time"], rows["seconds"])
        if not len(stretches.starts):
            return cls(np.empty(0), np.empty((3, 0)))
        # Each stretch is cut short, so that no sample averages over a gap or over the last frame's own length.
        times = rows["time"][is_valid]
        last = times[np.searchsorted(times, stretches.ends - 1e-3) - 1]
        counts = np.maximum((last - stretches.starts - averaged) * RATE, 0).astype(int)
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        middles = np.repeat(stretches.starts, counts) + averaged / 2 + (within + 0.5) / RATE
        pitch, yaw, roll = (np.unwrap(rows[name][is_valid], period=360) for name in ANGLES)
        up, left, tilt = (_slope(times, angle, middles, averaged) for angle in (pitch, yaw, roll))
        yaw, roll = (np.radians(np.interp(middles, times, angle), dtype=np.float32) for angle in (yaw, roll))
        nodding = up * np.cos(yaw) * np.cos(roll) - left * np.sin(roll)
        shaking = up * np.cos(yaw) * np.sin(roll) + left * np.cos(roll)
        return cls(middles, np.array([nodding, shaking, tilt - up * np.sin(yaw)]))

    def speeds(self) -> Array:
        return np.asarray(np.sqrt(np.square(self.rates).sum(0)))

    def nods(self) -> Spans:
        return self._oscillations(self.rates[0], self.rates[1], _NOD_STROKES)

    def shakes(self) -> Spans:
        return self._oscillations(self.rates[1], self.rates[0], _SHAKE_STROKES)

    def _oscillations(self, rates: Array, crosswise: Array, least_strokes: int) -> Spans:
        """Runs of quick strokes that go back and forth, each further along its own axis than across it."""
        ways = np.sign(rates) * (np.abs(rates) > _LEAST_SPEED)
        is_new = (np.diff(ways, prepend=np.nan) != 0) | (np.diff(self.times, prepend=-np.inf) > 1.5 / RATE)
        firsts = np.flatnonzero(is_new)
        sizes, across = (np.add.reduceat(each, firsts) / RATE for each in (rates, crosswise))
        starts = self.times[firsts] - 0.5 / RATE
        strokes = Spans(starts, starts + np.diff(firsts, append=len(rates)) / RATE)
        counted = (ways[firsts] != 0) & (np.abs(sizes) >= np.maximum(_LEAST_STROKE, np.abs(across)))
        counted &= strokes.lengths <= _LONGEST_STROKE
        strokes, sizes = strokes.take(counted), sizes[counted]
        goes_back = (sizes[1:] * sizes[:-1] < 0) & (strokes.starts[1:] - strokes.ends[:-1] <= _LONGEST_PAUSE)
        first, last = np.flatnonzero(np.diff(goes_back, prepend=False, append=False)).reshape(-1, 2).T
        return Spans(strokes.starts[first], strokes.ends[last]).take(last - first + 1 >= least_strokes)


def _slope(times: Doubles, values: Array, at: Doubles, span: float) -> Array:
    later, earlier = (np.interp(at + side * span / 2, times, values) for side in (1, -1))
    return ((later - earlier) / span).astype(np.float32)
