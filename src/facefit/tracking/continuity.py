"""Whether a followed face is still the same person's. A cut or a dissolve can put another in the same place."""

import cmath
import math
from collections import deque

import numpy as np

from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Floats, kernel
from facefit.tracking.likeness import CLEAR, Likeness, Look

_THUMBNAIL, _THUMBNAIL_FACE, _BLOCK = 20, 17, 4  # Pixels.
_SURROUNDINGS, _STILL = 3.5, 4.0  # Faces across; and the gray levels by which much of a room changes at most.
_SMALL_DIFFERENCE, _LEAST_VARIANCE = 0.1, 6.0  # A share of a block's variance; and squared gray levels.
_STEADY, _A_PART = 0.3, 0.15  # Unchanged shares of a thumbnail: that rule out a cut; and that a cover may leave.

_LOOK_SECONDS, _RECENT_LOOKS = 0.2, 10
# The cosine similarity that one person's looks keep, as shares of what is usual between this track's.
_AT_ONCE, _COVERED, _FOR_A_WHILE, _IN_ANY_POSE = 0.72, 0.8, 0.6, 0.38
_LOST_IN_THE_SAME_ROOM, _LOST_IN_ANOTHER = 1.0, 0.55  # For each radian of turn.
_SLOW_SECONDS = 0.7  # A change that takes longer is more likely to be the turn's.
_FIRST_USUAL, _USUAL_WEIGHT = 0.6, 0.3
_FADING_SECONDS = 0.3  # A track may begin in the middle of a dissolve.
_DOUBTS = 2  # Looks in a row that must disagree with the earlier ones.


def thumbnail_of(image: Pyramid, box: Similarity) -> Floats:
    return image.view(box, _THUMBNAIL, _THUMBNAIL_FACE)


def surroundings_of(image: Pyramid, box: Similarity) -> Floats:
    return image.view(box, _THUMBNAIL, _THUMBNAIL / _SURROUNDINGS)


class Continuity:
    """A track's latest looks. Embedding a face is slow, so it is done only now and then, or after a sudden change."""

    def __init__(self, first: Look) -> None:
        self._recent, self._earlier = deque([first]), Likeness()
        self._thumbnail, self._is_sudden = first.thumbnail, False
        self._sudden_at = -math.inf
        self._usual, self._doubts = _FIRST_USUAL, 0
        self._comparable_from = first.time + _FADING_SECONDS

    def likeness(self) -> Likeness:
        return self._earlier.with_looks(self._recent)

    def needs_look(self, image: Pyramid, box: Similarity, time: float) -> bool:
        """Call it for each frame."""
        before, self._thumbnail = self._thumbnail, thumbnail_of(image, box)
        self._is_sudden = _unchanged_share(self._thumbnail, before) < _STEADY
        if self._is_sudden:
            self._sudden_at = time
        return self._is_sudden or self._is_due(time)

    def other_since(self, image: Pyramid, look: Look) -> float | None:
        """The time from which the face has been someone else's, whose looks are then forgotten; or None."""
        last, best = self._recent[-1], max(float(look.embedding @ each.embedding) for each in self._recent)
        clarity = min(look.clarity, last.clarity)
        is_jump = self._is_sudden and best < self._usual * clarity * max(
            _kept(image, last, look, _AT_ONCE), _IN_ANY_POSE
        )
        if not (is_jump or self._is_due(look.time)):
            return None
        if self._is_newly_covered(image, look):
            self._comparable_from = look.time
        elif is_jump:
            return look.time
        elif (since := self._dissolved(image, look)) is not None:
            return since
        elif not self._doubts:
            self._usual += _USUAL_WEIGHT * (best - self._usual)
        self._recent.append(look)
        if len(self._recent) > _RECENT_LOOKS:
            self._earlier.add(self._recent.popleft())
        return None

    def _is_newly_covered(self, image: Pyramid, look: Look) -> bool:
        """Or uncovered: the face looks different, though a part of it is as it was, in its old place or its new."""
        earlier = next(
            (each for each in reversed(self._recent) if look.time - each.time >= _LOOK_SECONDS), self._recent[0]
        )
        if look.embedding @ earlier.embedding >= _COVERED * self._usual:
            return False
        thumbnails = thumbnail_of(image, earlier.box), look.thumbnail
        return any(_unchanged_share(each, earlier.thumbnail) >= _A_PART for each in thumbnails)

    def _is_due(self, time: float) -> bool:
        return time - self._recent[-1].time >= _LOOK_SECONDS

    def _dissolved(self, image: Pyramid, look: Look) -> float | None:
        suspects = (each for each in self._recent if look.embedding @ each.embedding < _FOR_A_WHILE * self._usual)
        clear = (
            each for each in suspects if each.time >= self._comparable_from and min(each.clarity, look.clarity) > CLEAR
        )
        earlier = next(
            (
                each
                for each in clear
                if look.embedding @ each.embedding < self._usual * _kept(image, each, look, _FOR_A_WHILE)
            ),
            None,
        )
        self._doubts = self._doubts + 1 if earlier else 0
        if earlier is None or self._doubts < _DOUBTS:
            return None
        since = look.time
        while (last := self._recent[-1].embedding) @ look.embedding > last @ earlier.embedding:
            since = self._recent.pop().time
        # A cut between like faces shows only now, but its time is known.
        return self._sudden_at if abs(self._sudden_at - since) <= _LOOK_SECONDS else since - _LOOK_SECONDS / 2


def _kept(image: Pyramid, earlier: Look, look: Look, unturned: float) -> float:
    """The least share of its usual similarity that a face keeps. In the same room, a turn explains much."""
    turned = abs(earlier.turn - look.turn) + abs(cmath.phase(earlier.box.axis / look.box.axis))
    turned *= max(1, (look.time - earlier.time) / _SLOW_SECONDS)
    is_same_room = np.quantile(np.abs(surroundings_of(image, earlier.box) - earlier.surroundings), 0.4) < _STILL
    return unturned - turned * (_LOST_IN_THE_SAME_ROOM if is_same_room else _LOST_IN_ANOTHER)


@kernel
def _unchanged_share(one: Floats, other: Floats) -> float:
    """Of two thumbnails' blocks, those whose difference is small beside their own contrast."""
    blocks, area, unchanged = _THUMBNAIL // _BLOCK, _BLOCK * _BLOCK, 0
    for block in range(blocks * blocks):
        differences = total = squares = 0.0
        for pixel in range(area):
            row, column = block // blocks * _BLOCK + pixel // _BLOCK, block % blocks * _BLOCK + pixel % _BLOCK
            differences += (one[row, column] - other[row, column]) ** 2
            total, squares = total + one[row, column], squares + one[row, column] ** 2
        variance = squares / area - (total / area) ** 2
        unchanged += variance > _LEAST_VARIANCE and differences / area < _SMALL_DIFFERENCE * variance
    return unchanged / blocks**2
