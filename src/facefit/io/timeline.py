"""From a container's timestamps to the times at which a player shows the frames."""

from fractions import Fraction
from typing import Any

import av

_JITTER = Fraction(1, 10)  # Seconds. A smaller step back is a careless timestamp, and a larger one a new clock.
LONGEST_PAUSE = 10  # Seconds, in a stream whose clock may jump. FFmpeg draws the line here too.


def clock_may_jump(container: Any) -> bool:
    """True of streams that can be cut and joined, such as MPEG's. In others, a long gap is a pause."""
    return bool(container.format.flags & av.format.Flags.ts_discont.value)


class Timeline:
    """Seconds from the first frame, which never run backwards."""

    def __init__(self, interval: Fraction, may_jump: bool) -> None:
        self._interval, self._may_jump = interval, may_jump
        self._time: Fraction | None = None
        self._offset: Fraction | None = None

    def start_at(self, time: Fraction) -> None:
        """The next frame is not the first, and has this time."""
        self._time = time - self._interval

    def next(self, stamp: Fraction | None) -> tuple[float, bool]:
        """The next frame's time, and whether the clock restarted or jumped just before it."""
        last = self._time or Fraction(0)
        time = expected = last if self._time is None else last + self._interval
        jumped = False
        if stamp is not None and self._offset is not None:
            stated = stamp + self._offset
            jumped = stated < last - _JITTER or (self._may_jump and stated > expected + LONGEST_PAUSE)
            time = expected if jumped else max(stated, last)
        if stamp is not None and (jumped or self._offset is None):
            self._offset = time - stamp
        self._time = time
        return float(time), jumped
