"""The work of each video frame: follow the known faces, look for new ones, and keep ids straight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from facefit.alignment.aligner import Fit
from facefit.detection.detector import Detection
from facefit.detection.overlap import overlaps
from facefit.estimators.estimator import Estimators
from facefit.geometry.similarity import Similarity
from facefit.imaging.glare import without_glare
from facefit.imaging.picture import Picture
from facefit.imaging.pyramid import Pyramid
from facefit.models.loading import bundled_embedding, bundled_head
from facefit.pipeline.finder import FaceFinder
from facefit.results import GOOD_FIT
from facefit.tracking.adaptation import PersonShape
from facefit.tracking.association import REMEMBERED_SECONDS, TENTATIVE, Observation, Track, match, one_track_per_face
from facefit.tracking.smoothing import filter_measurements, filter_points, nearest_ibug
from facefit.tracking.starts import Strategy, TrackContext

_USUAL_INTERVAL = 1 / 30  # Stands in for the time step when times repeat or run backwards.
# Every sweep gives an ear or a fold of cloth another chance to pass for a face, but it seldom passes for long.
_TENTATIVE_SECONDS = 0.5


class _Previous(NamedTuple):
    """The frame before this one."""

    image: Pyramid
    size: tuple[int, int]
    time: float


@dataclass
class _FullSearch:
    """Searches a whole frame, once however often it is called."""

    finder: FaceFinder
    picture: Picture
    found: list[Detection] | None = None

    def __call__(self) -> list[Detection]:
        if self.found is None:
            self.found = self.finder.detector.detect(self.picture, self.finder.min_face)
        return self.found


class TrackManager:
    """Holds everything that is learned during one video."""

    def __init__(self, finder: FaceFinder, estimators: Estimators, strategy: Strategy, smooth: bool) -> None:
        self._finder, self._estimators, self._strategy, self._smooth = finder, estimators, strategy, smooth
        self._embed, self._ibug = bundled_embedding(), nearest_ibug(finder.aligner.shape)
        self._tracks: list[Track] = []
        self._previous: _Previous | None = None
        self._next_id, self._has_lost = 0, False
        self._clock = 0.0  # Unlike the given times, it always runs forwards.

    def step(self, picture: Picture, time: float) -> list[Track]:
        """The confirmed tracks that are in sight in this frame, in id order."""
        finder, previous = self._finder, self._previous
        self._previous = _Previous(picture.pyramid, picture.size, time)
        is_first = previous is None or previous.size != picture.size
        if previous is None or is_first:
            previous, self._sweep = self._previous, finder.detector.sweep(picture, finder.min_face)
        elapsed = time - previous.time if time > previous.time else _USUAL_INTERVAL
        self._clock += elapsed
        search = _FullSearch(finder, picture)

        # 1. Follow the faces that were in sight, and forget those that have been gone too long.
        in_sight = [] if is_first else [track for track in self._tracks if track.landmarks is not None]
        seen, is_cut = self._follow(in_sight, picture, previous.image, search)
        self._has_lost |= len(seen) < len(in_sight)
        oldest = self._clock - REMEMBERED_SECONDS
        self._tracks = [each for each in self._tracks if each in seen or (each.id != TENTATIVE and each.time > oldest)]

        # 2. Look for other faces. After a cut, anyone may be anywhere.
        if len(seen) != finder.max_faces:
            if is_first or is_cut or search.found is not None:
                detections = search()
            else:
                detections = self._sweep(picture, elapsed, [each.box for each in seen.values()], self._has_lost)
                self._has_lost = False
            seen |= self._associate(detections, picture.pyramid, seen, is_first) if detections else {}

        # 3. Bring each track up to date.
        for track in self._tracks:
            if track in seen:
                self._update(track, seen[track], picture, elapsed)
            else:
                track.landmarks = track.measurements = None
        return sorted((track for track in seen if track.id != TENTATIVE), key=lambda track: track.id)

    def _observe(self, image: Pyramid, fit: Fit) -> Observation:
        box = self._finder.aligner.shape.frame_of(fit.points)
        return Observation(fit, box, self._embed(image, box))

    def _follow(
        self, tracks: Sequence[Track], picture: Picture, before: Pyramid, search: _FullSearch
    ) -> tuple[dict[Track, Observation], bool]:
        """The faces that are still there, and whether a stranger has taken a known face's place, as at a cut."""
        found, is_cut = {}, False
        for track in tracks:
            last, shift = track.last, track.shift_by(self._clock)
            image = without_glare(picture.pyramid, Similarity(last.box.centre + shift, last.box.axis))
            context = TrackContext(self._finder.aligner, image, before, last.fit, last.box, shift, search)
            if fit := self._fit_again(context, picture, track.id == TENTATIVE):
                observation = self._observe(picture.pyramid, fit)
                if track.continues_as(observation):
                    found[track] = observation
                elif track.id != TENTATIVE:
                    is_cut = True
        return one_track_per_face(found) if len(found) > 1 else found, is_cut

    def _fit_again(self, context: TrackContext, picture: Picture, is_tentative: bool) -> Fit | None:
        # A poor fit may recover from where it is, but for a likely false positive that is not worth the time.
        fit = None if is_tentative and context.fit_before.confidence < GOOD_FIT else self._strategy(context)
        if fit is not None and fit.confidence >= GOOD_FIT:
            return fit
        # The face has jumped, is hard to fit, or is gone. The detector tells which.
        expected = context.expected_box()
        nearby = self._finder.detector.detect_near(picture, expected)
        nearest = sorted(nearby, key=lambda each: abs(each.box.centre - expected.centre))[:1]
        return next((each.fit for each in self._finder.verify(picture.pyramid, nearest)), None)

    def _associate(
        self, detections: Sequence[Detection], image: Pyramid, seen: dict[Track, Observation], is_first: bool
    ) -> dict[Track, Observation]:
        """Give each newly found face its old track, or a new one: after the first frame, tentative unless sure."""
        known = [observation.box for observation in seen.values()]

        def is_new(box: Similarity) -> bool:
            return not any(overlaps(box, other) for other in known)

        faces = self._finder.verify(image, [each for each in detections if is_new(each.box)])
        faces = [each for each in faces if is_new(self._finder.aligner.shape.frame_of(each.fit.points))]
        if self._finder.max_faces:
            faces = faces[: self._finder.max_faces - len(seen)]
        observations = [self._observe(image, each.fit) for each in faces]
        absent = [track for track in self._tracks if track not in seen]
        matches = match(observations, absent, self._clock)
        unmatched = [track for track in absent if track not in matches.values()]
        for index, observation in enumerate(observations):
            # Someone half hidden may be a known person coming back: wait for a clear view.
            may_be_known = any(track.is_near(observation, self._clock) for track in unmatched)
            if index not in matches and (observation.is_clear(known) or not may_be_known):
                wait = 0 if is_first or faces[index].is_sure else _TENTATIVE_SECONDS
                shape = PersonShape(bundled_head().identity_share)
                matches[index] = Track(observation, self._clock, observation.embedding, shape, self._clock + wait)
                self._tracks.append(matches[index])
        for track in matches.values():
            track.landmarks = track.measurements = None
        return {track: observations[index] for index, track in matches.items()}

    def _update(self, track: Track, observation: Observation, picture: Picture, elapsed: float) -> None:
        track.update(observation, self._clock)
        track.landmarks = filter_points(track.landmarks, observation.fit, self._ibug, observation.box.size, elapsed)
        if len(seconds := self._estimators.smoothing):
            measured = self._estimators.measure(picture, observation.fit)
            track.measurements = filter_measurements(track.measurements, measured, seconds * self._smooth, elapsed)
        if track.id == TENTATIVE and self._clock >= track.confirmed_at:
            track.id, self._next_id = self._next_id, self._next_id + 1
