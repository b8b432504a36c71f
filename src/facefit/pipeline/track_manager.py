"""The work of each video frame: follow the known faces, look for new ones, and settle who each is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from facefit.detection.detector import Detection
from facefit.detection.overlap import ADJACENT, COINCIDENT, overlaps
from facefit.geometry.similarity import Similarity
from facefit.imaging.picture import Picture
from facefit.imaging.pyramid import Pyramid
from facefit.pipeline.finder import FaceFinder
from facefit.pipeline.follower import Follower
from facefit.results import GOOD_FIT
from facefit.tracking.people import Gallery, Person, Sighting
from facefit.tracking.scenes import Change, LastPlaces, SceneWatcher
from facefit.tracking.tracks import Observation, Sample, Track

_USUAL_INTERVAL = 1 / 30  # Stands in for the time step when times repeat or run backwards.
# Every sweep gives an ear or a fold of cloth another chance to pass for a face, but it seldom passes for long.
_TRIAL_SECONDS = 0.5
_POOR_FIT = 0.2  # The confidence that even a sure detection must once reach.
_LARGER = 1.15  # Than the smallest face followed, for a newcomer to take its place under `max_faces`.
_BOX_TOLERANCE = 1.2  # By which a detection may be smaller than its fit.


class Patience(NamedTuple):
    """A new face is compared with those who left once there are so many clear looks at it, or after so long."""

    looks: float
    seconds: float


class Step(NamedTuple):
    picture: Picture
    time: float
    """On the tracks' clock."""
    samples: list[Sample]
    """Of every track, whether or not it is yet known to be a face."""
    born: list[Track]
    is_blackout: bool


@dataclass
class FullSearch:
    """Searches a whole frame, once however often it is called."""

    finder: FaceFinder
    picture: Picture
    found: list[Detection] | None = None

    def __call__(self) -> list[Detection]:
        if self.found is None:
            self.found = self.finder.detect(self.picture)
        return self.found


class TrackManager:
    """Holds everything that is learned during one video."""

    def __init__(self, follower: Follower, patience: Patience) -> None:
        self._follower, self._finder, self._patience = follower, follower.finder, patience
        self.gallery, self._scene, self._last_places = Gallery(), SceneWatcher(), LastPlaces()
        self._tracks: list[Track] = []
        self._before: Pyramid | None = None
        self._given_time: float | None = None
        self._clock, self._swept_at, self._has_lost = 0.0, 0.0, False

    def step(self, picture: Picture, time: float) -> Step:
        given, self._given_time, image = self._given_time, time, picture.pyramid
        self._clock += time - given if given is not None and time > given else _USUAL_INTERVAL
        before = self._before if self._before and self._before[1:3] == image[1:3] else None
        picture, change = (
            Picture(image, picture.colours, before, picture.rough_colours),
            self._scene(image, self._clock),
        )
        search = FullSearch(self._finder, picture)
        if before is None:
            self.finish()
            self._sweep = self._finder.detector.sweep(picture, self._finder.min_face)

        # 1. Follow the faces that were in sight.
        seen, born = self._follow(picture, before or image, search)
        if change is not Change.BLACKOUT:
            self._before = image
            for track in [track for track in self._tracks if track not in seen]:
                self._end(track)

            # 2. Look for others.
            is_cut = change is Change.CUT or bool(born) or search.found is not None
            detections = search() if is_cut else self._search_in_part(picture, seen)
            born |= self._newcomers(detections, picture, seen | born, before is None) if detections else {}
        self._tracks += born

        # 3. Settle which are faces, and whose.
        seen |= born
        for track in seen:
            if track.person is None:
                self._settle(track, picture, seen)
        if self._finder.max_faces:
            faces = sorted((each for each in seen if each.is_face), key=lambda track: -track.last.box.size)
            for track in faces[self._finder.max_faces :]:
                self._end(track)
                del seen[track]
        samples = [self._follower.sample(track, each, picture, self._clock) for track, each in seen.items()]
        return Step(picture, self._clock, samples, list(born), change is Change.BLACKOUT)

    def finish(self) -> None:
        for track in list(self._tracks):
            self._end(track)

    def identify(self, track: Track) -> Person:
        """Who a face is, by what has been seen of it so far."""
        track.person = track.person or self.gallery.take(track.continuity.likeness(), track.first) or Person()
        return track.person

    def _follow(
        self, picture: Picture, before: Pyramid, search: FullSearch
    ) -> tuple[dict[Track, Observation], dict[Track, Observation]]:
        """The faces that are still there; and strangers who have taken a known face's place, with new tracks."""
        found = {track: self._follower.follow(track, picture, before, self._clock, search) for track in self._tracks}
        seen, strangers, image = {}, {}, picture.pyramid
        for track, observation in self._each_face_once(image, {track: each for track, each in found.items() if each}):
            since = self._follower.other_since(track, image, observation, self._clock)
            if since is None:
                track.move(observation, self._clock)
                seen[track] = observation
            elif since < self._clock:
                successor = self._follower.new_track(image, observation, self._clock, track.is_face)
                successor.takes_over, successor.first = (track, since), successor.first._replace(time=since)
                strangers[successor], track.time = observation, since - 1e-6
            else:
                search()
        return seen, strangers

    def _each_face_once(self, image: Pyramid, found: dict[Track, Observation]) -> list[tuple[Track, Observation]]:
        """Where people cross, two tracks can land on one face. It belongs to the one that it looks like."""
        kept: list[tuple[Track, Observation]] = []
        for track, observation in found.items():
            rival = next((each for each in kept if overlaps(observation.box, each[1].box, COINCIDENT)), None)
            if rival is not None:
                embedding = self._follower.look(image, observation, self._clock).embedding
                own, other = (
                    (each.is_face, (each.continuity.likeness().templates() @ embedding).max())
                    for each in (track, rival[0])
                )
                if own <= other:
                    continue
                kept.remove(rival)
            kept.append((track, observation))
        return kept

    def _search_in_part(self, picture: Picture, seen: dict[Track, Observation]) -> list[Detection]:
        known, detector = [each.box for each in seen.values()], self._finder.detector
        detections = self._sweep(picture, self._clock - self._swept_at, known, self._has_lost)
        self._swept_at, self._has_lost = self._clock, False
        for box in self._last_places.stirred(picture.pyramid, self._clock, known):
            detections = detections + detector.detect_near(picture, box)
        return detections

    def _newcomers(
        self, detections: Sequence[Detection], picture: Picture, seen: dict[Track, Observation], is_first: bool
    ) -> dict[Track, Observation]:
        finder, image, known, born = self._finder, picture.pyramid, [each.box for each in seen.values()], {}
        sizes = sorted((each.box.size for track, each in seen.items() if track.is_face), reverse=True)
        least = _LARGER * sizes[finder.max_faces - 1] if finder.max_faces and len(sizes) >= finder.max_faces else 0

        def is_wanted(box: Similarity, least: float) -> bool:
            is_new = not any(overlaps(box, other) for other in known)
            return is_new and box.size >= least and finder.takes(box, (image.width, image.height))

        for found in finder.verify(image, [each for each in detections if is_wanted(each.box, least / _BOX_TOLERANCE)]):
            observation = self._follower.observe(found.fit)
            if is_wanted(observation.box, least):
                is_sure = found.is_sure or self._is_sure_when_framed(picture, observation)
                is_face = found.fit.confidence >= (_POOR_FIT if is_sure else GOOD_FIT if is_first else math.inf)
                born[self._follower.new_track(image, observation, self._clock, is_face)] = observation
        return born

    def _is_sure_when_framed(self, picture: Picture, observation: Observation) -> bool:
        """A good fit frames its face better than the detector's first box may have."""
        again = observation.fit.confidence >= GOOD_FIT and self._follower.find_near(picture, observation.box)
        return bool(again and again.is_sure)

    def _settle(self, track: Track, picture: Picture, seen: dict[Track, Observation]) -> None:
        if not track.is_face and self._clock - track.on_trial_since >= _TRIAL_SECONDS:
            again, track.on_trial_since = self._follower.find_near(picture, track.last.box), self._clock
            track.is_face = again is not None and track.best_confidence >= (_POOR_FIT if again.is_sure else GOOD_FIT)
        if not track.is_face:
            return
        if not self.gallery or self._clock - track.first.time >= self._patience.seconds:
            self.identify(track)
        elif (likeness := track.continuity.likeness()).weight >= self._patience.looks:
            if any(overlaps(track.last.box, each.last.box, ADJACENT) for each in seen if each is not track):
                # Someone who comes out from behind another may not yet look like themselves, so no new id yet.
                track.person = self.gallery.take(likeness, track.first)
            else:
                self.identify(track)

    def _end(self, track: Track) -> None:
        self._tracks.remove(track)
        if track.is_face:
            last_seen = Sighting(track.last.box, track.time, track.shift_by(track.time + 1))
            self.gallery.add(self.identify(track), track.continuity.likeness(), last_seen)
            self._last_places.add(track.last.box, self._clock)
            self._has_lost = True
