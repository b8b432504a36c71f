"""From a container's timestamps to the times at which a player shows the frames."""

from fractions import Fraction

_JITTER = Fraction(1, 10)  # Seconds. A smaller step back is a careless timestamp, and a larger one a new clock.
_LONGEST_PAUSE = 10  # Seconds, in a stream whose clock may jump. FFmpeg draws the line here too.


class Timeline:
    """Seconds from the first frame, which never run backwards."""

    def __init__(self, interval: Fraction, may_jump: bool) -> None:
        """`may_jump` is for streams that can be cut and joined, such as MPEG's. In others, a long gap is a pause."""
        self._interval, self._may_jump = interval, may_jump
        self._time: Fraction | None = None
        self._offset: Fraction | None = None

    def next(self, stamp: Fraction | None) -> tuple[float, bool]:
        """The next frame's time, and whether the clock restarted or jumped just before it."""
        last = self._time or Fraction(0)
        time = expected = last if self._time is None else last + self._interval
        jumped = False
        if stamp is not None and self._offset is not None:
            stated = stamp + self._offset
            jumped = stated < last - _JITTER or (self._may_jump and stated > expected + _LONGEST_PAUSE)
            time = expected if jumped else max(stated, last)
        if stamp is not None and (jumped or self._offset is None):
            self._offset = time - stamp
        self._time = time
        return float(time), jumped
