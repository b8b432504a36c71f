"""Stretches of time in which something holds."""

from typing import NamedTuple

import numpy as np

from facefit.runtime.kernel import Array, Doubles

_ROUNDING = 1e-3  # Seconds. Tables round their times.


class Spans(NamedTuple):
    """In order, and in seconds."""

    starts: Doubles
    ends: Doubles

    @classmethod
    def where(cls, holds: Array, times: Doubles, seconds: Doubles, bridged: float = 0.0) -> Spans:
        """From rows with their times and lengths. Breaks of up to `bridged` seconds do not end a span."""
        starts = times[holds]
        return cls(starts, starts + seconds[holds]).joined(bridged)

    def joined(self, bridged: float) -> Spans:
        breaks = np.flatnonzero(self.starts[1:] - self.ends[:-1] > bridged + _ROUNDING)
        if not len(self.starts):
            return self
        return Spans(self.starts[np.append(0, breaks + 1)], self.ends[np.append(breaks, -1)])

    @property
    def lengths(self) -> Doubles:
        return self.ends - self.starts

    def take(self, chosen: Array | slice) -> Spans:
        return Spans(self.starts[chosen], self.ends[chosen])

    def lasting(self, least: float) -> Spans:
        return self.take(self.lengths >= least - _ROUNDING)

    def starting_in(self, start: float, end: float) -> Spans:
        return self.take(slice(*np.searchsorted(self.starts, (start, end))))

    def cover(self, times: Doubles) -> Array:
        """Which of some times lie within a span."""
        later = times + _ROUNDING
        return np.searchsorted(self.starts, later) > np.searchsorted(self.ends, later)


NO_SPANS = Spans(np.empty(0), np.empty(0))
