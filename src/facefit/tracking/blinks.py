"""Telling shut eyes from narrow ones, by how open this person's usually are."""

_SHUT = 0.55  # Of the usual opening.
_ASSUMED_OPENING = 0.24
_ASSUMED_FRAMES = 5
_MEMORY_FRAMES = 150


class BlinkMeter:
    def __init__(self) -> None:
        self._usual, self._frames = _ASSUMED_OPENING, _ASSUMED_FRAMES

    def is_blink(self, openness: float) -> bool:
        """Take the next frame's mean eye openness."""
        shut = openness < _SHUT * self._usual
        self._frames = min(self._frames + 1, _MEMORY_FRAMES)
        # Shut frames count a little, so that very narrow eyes are learned in the end.
        self._usual += (openness - self._usual) / self._frames * (0.1 if shut else 1)
        return shut
