"""The work of each video frame: follow the known faces, look for new ones, and keep ids straight."""

from collections.abc import Callable, Sequence

from facefit.alignment.aligner import Fit
from facefit.detection.detector import Detection
from facefit.face import GOOD_FIT
from facefit.finding import SURE_LOGIT, Finder, same_face
from facefit.imaging.pyramid import Pyramid
from facefit.loading import bundled_head
from facefit.tracking.adaptation import PersonShape
from facefit.tracking.appearance import bundled_appearance
from facefit.tracking.search import Search
from facefit.tracking.smoothing import filter_points, parts_of
from facefit.tracking.starts import Situation, Strategy
from facefit.tracking.tracks import ON_TRIAL, REMEMBERED_SECONDS, Sighting, Track, match

_USUAL_INTERVAL = 1 / 30  # Stands in for the time step when times repeat or run backwards.
# Every sweep gives an ear or a fold of cloth another chance to pass for a face, but it seldom passes for long.
_TRIAL_SECONDS = 0.5


class Follower:
    """Holds everything that is learned during one video."""

    def __init__(self, finder: Finder, strategy: Strategy) -> None:
        self._finder, self._strategy, self._appearance = finder, strategy, bundled_appearance()
        self._tracks: list[Track] = []
        self._parts, self._ids = parts_of(finder.aligner.shape), 0
        self._before: tuple[Pyramid, float, Search] | None = None
        self._clock = 0.0  # Unlike the given times, it always runs forwards.

    def step(self, image: Pyramid, time: float) -> list[Track]:
        """The tracks that are in sight in this frame, in id order."""
        if self._before is None or self._before[0][1:] != image[1:]:
            before, elapsed, search, is_new = image, _USUAL_INTERVAL, Search(self._finder, image), True
        else:
            (before, time_before, search), is_new = self._before, False
            elapsed = time - time_before if time > time_before else _USUAL_INTERVAL
        self._before, self._clock = (image, time, search), self._clock + elapsed

        searched: list[list[Detection]] = []

        def everywhere() -> list[Detection]:
            if not searched:
                searched.append(search.everywhere(image))
            return searched[0]

        in_sight = [] if is_new else [track for track in self._tracks if track.estimate is not None]
        followed, strangers = self._follow(in_sight, image, before, everywhere)
        if len(followed) < len(in_sight):
            search.forget()
        oldest = self._clock - REMEMBERED_SECONDS
        self._tracks = [
            each for each in self._tracks if each in followed or (each.id != ON_TRIAL and each.time > oldest)
        ]
        if len(followed) != self._finder.max_faces:
            taken = [sighting.box for sighting in followed.values()]
            # A stranger in a known face's place means a cut, after which anyone may be anywhere.
            detections = everywhere() if is_new or strangers or searched else search.step(image, elapsed, taken)
            followed |= self._welcome(detections, image, followed, is_new)

        for track in self._tracks:
            if (sighting := followed.get(track)) is None:
                track.estimate = None
            else:
                track.see(sighting, self._clock)
                track.estimate = filter_points(track.estimate, sighting.fit, self._parts, sighting.box.size, elapsed)
                if track.id == ON_TRIAL and self._clock >= track.trusted_from:
                    track.id, self._ids = self._ids, self._ids + 1
        return sorted((track for track in followed if track.id != ON_TRIAL), key=lambda track: track.id)

    def _sighting(self, image: Pyramid, fit: Fit) -> Sighting:
        box = self._finder.aligner.shape.frame_of(fit.points)
        return Sighting(fit, box, self._appearance(image, box))

    def _follow(
        self, tracks: Sequence[Track], image: Pyramid, before: Pyramid, everywhere: Callable[[], list[Detection]]
    ) -> tuple[dict[Track, Sighting], bool]:
        """The faces that are still there, and whether any has turned into someone else's."""
        found, strangers = [], False
        for track in tracks:
            last, shift = track.last, track.shift_by(self._clock)
            known = Situation(self._finder.aligner, image, before, last.fit, last.box, shift, everywhere)
            fit = self._refit(known, track.id == ON_TRIAL)
            if fit is not None:
                sighting = self._sighting(image, fit)
                if track.continues_as(sighting):
                    found.append((track, sighting))
                elif track.id != ON_TRIAL:
                    strangers = True
        followed: dict[Track, Sighting] = {}
        # Where people cross, two tracks can land on one face. It belongs to the one that it looks like.
        for track, sighting in sorted(found, key=lambda pair: -pair[0].likeness(pair[1])):
            if not any(_coincide(sighting, other) for other in followed.values()):
                followed[track] = sighting
        return followed, strangers

    def _refit(self, known: Situation, is_on_trial: bool) -> Fit | None:
        # A poor fit may recover from where it is, but for a likely look-alike that is not worth the time.
        fit = None if is_on_trial and known.fit_before.confidence < GOOD_FIT else self._strategy(known)
        if fit is not None and fit.confidence >= GOOD_FIT:
            return fit
        # The face has jumped, is hard to fit, or is gone. The detector tells which.
        detections = self._finder.detector.look_near(known.image, known.expected_box())
        fits = [self._finder.fit(known.image, detection) for detection in detections]
        return next(iter(self._finder.confirmed(detections, fits)), None)

    def _welcome(
        self, detections: Sequence[Detection], image: Pyramid, followed: dict[Track, Sighting], is_first: bool
    ) -> dict[Track, Sighting]:
        """Give each newly found face its old track, or a new one. After the first frame, a doubtful one is on trial."""
        if not detections:
            return {}
        finder, taken = self._finder, [sighting.box for sighting in followed.values()]
        detections = [each for each in detections if not any(same_face(each.placement, box) for box in taken)]
        fits = (finder.fit(image, detection) for detection in detections)
        found = [(logit, self._sighting(image, fit)) for logit, fit in finder.confirmed_with_logits(detections, fits)]
        found = [(logit, new) for logit, new in found if not any(same_face(new.box, box) for box in taken)]
        found = found[: finder.max_faces and finder.max_faces - len(followed)]
        sightings = [sighting for _, sighting in found]
        absent = [track for track in self._tracks if track not in followed]
        matches = match(absent, sightings, self._clock)
        for index, (logit, sighting) in enumerate(found):
            if index not in matches:
                # Someone half hidden may be a known person coming back: wait for a clear look.
                unclaimed = (track for track in absent if track not in matches.values())
                if not sighting.is_clear(taken) and any(track.is_near(sighting, self._clock) for track in unclaimed):
                    continue
                shape = PersonShape(bundled_head().constancy)
                trial = 0 if is_first or logit > SURE_LOGIT else _TRIAL_SECONDS
                matches[index] = Track(sighting, self._clock, sighting.look, shape, self._clock + trial)
                self._tracks.append(matches[index])
            matches[index].estimate = None
        return {track: sightings[index] for index, track in matches.items()}


def _coincide(one: Sighting, other: Sighting) -> bool:
    return abs(one.box.centre - other.box.centre) < 0.25 * min(one.box.size, other.box.size)
