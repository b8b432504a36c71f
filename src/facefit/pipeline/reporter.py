"""From the samples of tracks to the faces that users get: smoothed, posed by each person's own shape, and estimated."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest

from facefit.alignment.aligner import Fit
from facefit.estimators.estimator import Estimators
from facefit.models.loading import bundled_head
from facefit.pipeline.pose_solver import PoseSolver
from facefit.results import Face
from facefit.tracking.adaptation import PersonShape
from facefit.tracking.people import Person
from facefit.tracking.smoothing import Channels, LandmarkFilter, filter_measurements, smooth_backwards
from facefit.tracking.tracks import Sample, Track

_SURE_ENOUGH_TO_LEARN = 0.8


@dataclass(frozen=True)
class Reporter:
    pose_solver: PoseSolver
    estimators: Estimators
    smooth: bool
    adapt: bool

    @cached_property
    def _channels(self) -> Channels:
        return Channels(self.pose_solver.shape)

    def filter(self, sample: Sample, size: tuple[int, int]) -> None:
        """Each track's samples must come in order."""
        track, sample.qualities = sample.track, self.pose_solver.qualities(sample.fit, size)
        if self.smooth:
            elapsed, track.filtered_at = sample.time - track.filtered_at, sample.time
            track.filter = track.filter or LandmarkFilter(self._channels)
            sample.landmarks = track.filter(
                sample.fit.points, sample.qualities.uncertainty, sample.qualities.visibility, elapsed
            )
            track.measurements = filter_measurements(
                track.measurements, sample.measured, self.estimators.smoothing, elapsed
            )
            sample.measurements = track.measurements

    def face(self, sample: Sample, size: tuple[int, int], person: Person, face_id: int) -> Face:
        fit, measured = sample.fit, sample.measurements.means if sample.measurements else sample.measured
        if sample.landmarks:
            fit = Fit(self._channels.points_of(sample.landmarks), *fit[1:])
        model = self.pose_solver.shape.face_model
        if person.shape is None and model:
            person.shape = PersonShape(model, bundled_head().identity_share)
        prior = person.shape.prior if person.shape else None
        face, view = self.pose_solver(fit, size, face_id, self.estimators.outputs, prior, sample.qualities)
        if self.adapt and person.shape and view and face.confidence > _SURE_ENOUGH_TO_LEARN:
            person.shape.learn(view, face.uncertainty, sample.box.size)
        return self.estimators.complete(face, measured, person.memories)


def with_hindsight(samples: Sequence[Sample]) -> dict[Sample, Sample]:
    """For each filtered sample, a copy that the later ones of its track have smoothed too."""
    histories: defaultdict[Track, list[Sample]] = defaultdict(list)
    for sample in samples:
        histories[sample.track].append(sample)
    smoothed = {}
    for history in histories.values():
        landmarks = smooth_backwards([each.landmarks for each in history if each.landmarks])
        measurements = smooth_backwards([each.measurements for each in history if each.measurements])
        for each, *states in zip_longest(history, landmarks, measurements):
            smoothed[each] = Sample(each.track, each.fit, each.box, each.time, each.measured, each.qualities, *states)
    return smoothed
