"""Following one face into the next frame, or the one before."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from facefit.alignment.aligner import Fit
from facefit.detection.detector import Detection
from facefit.estimators.estimator import Estimators
from facefit.geometry.similarity import Similarity, as_xy
from facefit.imaging.glare import without_glare
from facefit.imaging.picture import Picture
from facefit.imaging.pyramid import Pyramid
from facefit.models.loading import bundled_embedding
from facefit.morphable.model import PITCH, YAW
from facefit.pipeline.finder import FaceFinder, Verified
from facefit.results import GOOD_FIT
from facefit.tracking.continuity import Continuity, surroundings_of, thumbnail_of
from facefit.tracking.likeness import Look
from facefit.tracking.starts import Strategy, TrackContext
from facefit.tracking.tracks import Observation, Sample, Track


@dataclass(frozen=True)
class Follower:
    finder: FaceFinder
    estimators: Estimators
    strategy: Strategy

    def follow(
        self, track: Track, picture: Picture, before: Pyramid, time: float, search: Callable[[], Sequence[Detection]]
    ) -> Observation | None:
        """The face where the track leads, which after a cut may be someone else's."""
        last, shift = track.last, track.shift_by(time)
        expected, fit = Similarity(last.box.centre + shift, last.box.axis), None
        # A poor fit may recover from where it is, but for a likely false find that is not worth the time.
        if track.is_face or last.fit.confidence >= GOOD_FIT:
            image = without_glare(picture.pyramid, expected)
            near = partial(self.finder.detector.detect_near, picture)
            fit = self.strategy(
                TrackContext(self.finder.aligner, image, before, *last, shift, search, near, track.memory)
            )
        if fit is None or fit.confidence < GOOD_FIT:
            # The face has jumped, is hard to fit, or is gone. The detector tells which.
            fit = found.fit if (found := self.find_near(picture, expected)) else None
        observation = self.observe(fit) if fit else None
        return observation if observation and self.finder.takes(observation.box, picture.size) else None

    def find_near(self, picture: Picture, expected: Similarity) -> Verified | None:
        nearby = self.finder.detector.detect_near(picture, expected)
        nearest = sorted(nearby, key=lambda each: abs(each.box.centre - expected.centre))[:1]
        return next(iter(self.finder.verify(picture.pyramid, nearest)), None)

    def observe(self, fit: Fit) -> Observation:
        return Observation(fit, self.finder.aligner.shape.frame_of(fit.points))

    def look(self, image: Pyramid, observation: Observation, time: float) -> Look:
        (fit, box), scheme, xy = observation, self.finder.aligner.shape.scheme, as_xy(observation.fit.points)
        is_inside = ((xy >= 0) & (xy < (image.width, image.height))).all(1)
        clarity = (
            fit.confidence * float((is_inside if fit.visibility is None else is_inside * fit.visibility).mean()) ** 2
        )
        turn = 0j if fit.parameters is None else complex(fit.parameters[YAW], fit.parameters[PITCH])
        return Look(
            bundled_embedding()(image, box, fit.points, scheme),
            box,
            thumbnail_of(image, box),
            surroundings_of(image, box),
            time,
            clarity,
            turn,
        )

    def new_track(self, image: Pyramid, observation: Observation, time: float, is_face: bool = False) -> Track:
        continuity = Continuity(self.look(image, observation, time))
        return Track(observation, time, continuity, is_face=is_face, best_confidence=observation.fit.confidence)

    def other_since(self, track: Track, image: Pyramid, observation: Observation, time: float) -> float | None:
        """The time from which a track has been on someone else's face; None if it has not."""
        if not track.continuity.needs_look(image, observation.box, time):
            return None
        return track.continuity.other_since(image, self.look(image, observation, time))

    def sample(self, track: Track, observation: Observation, picture: Picture, time: float) -> Sample:
        return Sample(track, observation.fit, observation.box, time, self.estimators.measure(picture, observation.fit))
