"""The frames of a file that are held back, so that what is learned later can put them right."""

from collections import deque
from typing import NamedTuple

from facefit.detection.overlap import overlaps
from facefit.imaging.picture import Picture
from facefit.pipeline.follower import Follower
from facefit.pipeline.track_manager import FullSearch, Step
from facefit.results import Frame
from facefit.tracking.tracks import Sample, Track

RELEASED, HELD = 40, 80
"""Frames that are given out at once, and the later ones that have been tracked by then."""

_KEPT_SECONDS, _KEPT_BYTES = 1.2, 200 << 20  # Of pictures. A search for new faces finds one well within the first.


class Pending(NamedTuple):
    frame: Frame
    size: tuple[int, int]
    samples: list[Sample]


class Hindsight:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self.pending: list[Pending] = []
        self._steps: deque[Step] = deque(maxlen=HELD)

    def add(self, frame: Frame, step: Step) -> None:
        image = step.picture.pyramid
        for track in step.born:
            if track.takes_over:
                self._hand_over(*track.takes_over, track)
            else:
                self._follow_backwards(track, step)
        self.pending.append(Pending(frame, step.picture.size, step.samples))
        # Without its colours, a picture does not keep the decoder's own frame alive.
        self._steps.append(step._replace(picture=Picture.of_gray(image)._replace(before=step.picture.before)))
        while (
            self._steps[0].time < step.time - _KEPT_SECONDS or len(self._steps) > 1 + _KEPT_BYTES // image.pixels.size
        ):
            self._steps.popleft()

    def _hand_over(self, old: Track, since: float, new: Track) -> None:
        new.takes_over = None
        for sample in (sample for each in self.pending for sample in each.samples):
            if sample.track is old and sample.time >= since:
                sample.track, sample.qualities = new, None

    def _follow_backwards(self, track: Track, birth: Step) -> None:
        """To the first frame in which the face can be seen. For the copy that goes back, time is negated."""
        follower = self._follower
        copy, after = (
            self._follower.new_track(birth.picture.pyramid, track.last, -birth.time, track.is_face),
            birth.picture,
        )
        for picture, time, samples, _, is_blackout in reversed(self._steps):
            if picture.size != after.size:
                return
            found = follower.follow(copy, picture, after.pyramid, -time, FullSearch(follower.finder, picture))
            if found is None and is_blackout:
                continue
            if found is None or any(each.track.is_face and overlaps(found.box, each.box) for each in samples):
                return
            if follower.other_since(copy, picture.pyramid, found, -time) is not None:
                return
            copy.move(found, -time)
            samples[:] = [each for each in samples if not overlaps(found.box, each.box)]
            samples.append(follower.sample(track, found, picture, time))
            track.first, after = track.first._replace(box=found.box, time=time), picture
