"""What a glance at each frame tells: a cut, a black frame, or a change where a face was lost."""

from collections import deque
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from facefit.detection.overlap import overlaps
from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid, warp
from facefit.runtime.kernel import Floats, kernel

_SIDE = 12
_CUT = 0.3  # The mean change of a thumbnail's pixels, as a share of their brightness.
_DARK, _DARK_SECONDS = 0.3, 0.2  # A share of the last frame's brightness; and how long such frames may be passed over.
_NOISE = 10.0  # Gray levels.
_WATCHED_PLACES, _WATCHED_SECONDS, _BETWEEN_LOOKS = 4, 60.0, 0.1
_STIRRED = 0.08


class Change(Enum):
    NONE = auto()
    CUT = auto()
    """Anyone may now be anywhere."""
    BLACKOUT = auto()
    """As in every second frame of an infrared webcam: faces may still be there, unseen."""


class SceneWatcher:
    def __init__(self) -> None:
        self._lit: Floats | None = None
        self._size, self._lit_at = (0, 0), 0.0

    def __call__(self, image: Pyramid, time: float) -> Change:
        size, before = (image.width, image.height), self._lit
        centre = complex(image.width - 1, image.height - 1) / 2
        thumbnail = warp(image, centre, complex(image.width / _SIDE), 1j * image.height / _SIDE, _SIDE, _SIDE)
        change, brightness = (1.0, 1.0) if before is None or size != self._size else _compared(thumbnail, before)
        if brightness < _DARK and time - self._lit_at < _DARK_SECONDS:
            return Change.BLACKOUT
        self._lit, self._size, self._lit_at = thumbnail, size, time
        return Change.CUT if change > _CUT else Change.NONE


@kernel
def _compared(thumbnail: Floats, before: Floats) -> tuple[float, float]:
    """The mean change, as a share of the mean brightness; and the new brightness, as a share of the old."""
    change, new, old = 0.0, _NOISE * before.size, _NOISE * before.size
    for row in range(_SIDE):
        for column in range(_SIDE):
            change += np.abs(thumbnail[row, column] - before[row, column])
            new, old = new + thumbnail[row, column], old + before[row, column]
    return 2 * change / (new + old), new / old


@dataclass(eq=False)
class _Place:
    box: Similarity
    lost_at: float
    looked_at: float = -np.inf
    thumbnail: Floats | None = None


class LastPlaces:
    """Where faces were last seen, which is where they mostly come back."""

    def __init__(self) -> None:
        self._places: deque[_Place] = deque(maxlen=_WATCHED_PLACES)

    def add(self, box: Similarity, time: float) -> None:
        self._places.append(_Place(box, time))

    def stirred(self, image: Pyramid, time: float, known: list[Similarity]) -> list[Similarity]:
        """Those that have changed since they were last searched, and that no known face has taken."""
        boxes = []
        for place in list(self._places):
            if time - place.lost_at > _WATCHED_SECONDS or any(overlaps(place.box, other) for other in known):
                self._places.remove(place)
            elif time - place.looked_at >= _BETWEEN_LOOKS:
                thumbnail = image.view(place.box, _SIDE, _SIDE)
                if place.thumbnail is None or _compared(thumbnail, place.thumbnail)[0] > _STIRRED:
                    place.thumbnail, place.looked_at = thumbnail, time
                    boxes.append(place.box)
        return boxes
