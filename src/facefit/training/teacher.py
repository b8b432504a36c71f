"""Faces model-labelled by a slower, more accurate model, for a faster one to learn from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facefit.alignment.aligner import Aligner, Fit
from facefit.errors import DatasetError, FacefitError
from facefit.finding import Finder
from facefit.geometry.placement import Placement, Points
from facefit.imaging.pyramid import Pyramid
from facefit.io.images import read_pyramid
from facefit.loading import bundled_detector, load_aligner
from facefit.synthesis.subjects import Subject
from facefit.training.faces import TrainingFaces, fitted
from facefit.training.progress import Progress
from facefit.training.runs import Training, training_photos

_SURE = 0.6
_SMALLEST_FACE = 26
_TRUST_IN_TEACHER = 0.5  # On labelled faces. The teacher has averaged away much of the labellers' noise.


@dataclass(frozen=True)
class Teacher:
    model: Aligner
    progress: Progress

    def soften(self, subjects: Sequence[Subject]) -> list[Subject]:
        """Labels moved part of the way to the teacher's answer."""
        softened = []
        for subject in self.progress(subjects, "Teacher: labelled faces"):
            answer = self._answer(subject.image, subject.points)
            points = subject.points + _TRUST_IN_TEACHER * answer.confidence * (answer.points - subject.points)
            softened.append(fitted(replace(subject, points=points), self.model.shape.face_model))
        return softened

    def relabel(self, subjects: Sequence[Subject]) -> Iterator[Subject]:
        """Faces labelled in another scheme, where the teacher agrees with those labels."""
        for subject in self.progress(subjects, "Teacher: other labels"):
            theirs = subject.scheme.as_ibug(subject.points)
            answer = self._answer(subject.image, theirs)
            if np.abs(answer.points - theirs).mean() < 0.06 * Placement.around(theirs, 0).size:
                yield self._subject(subject.image, answer)

    def discover(self, photos: Sequence[Path]) -> Iterator[Subject]:
        """The faces in unlabelled photos that the teacher is sure of."""
        finder = Finder(bundled_detector(), self.model, _SMALLEST_FACE / 0.8)
        for path in self.progress(photos, "Teacher: unlabelled photos"):
            image = read_pyramid(path)
            detections = finder.promising(image, finder.detector(image, 0.8 * _SMALLEST_FACE))
            for fit in finder.confirmed(detections, [self.model.fit_box(image, each.placement) for each in detections]):
                if fit.confidence > _SURE:
                    yield self._subject(image, self._answer(image, fit.points))

    def _answer(self, image: Pyramid, near: Points) -> Fit:
        """The mean of the fits to a face and to its mirror image."""
        twins, last = list(self.model.shape.scheme.mirror), image.width - 1
        direct = self.model.fit_shape(image, Fit(near))
        mirrored = self.model.fit_shape(Pyramid.of(image.luma[:, ::-1]), Fit(last - near[twins].conj()))
        points = (direct.points + last - mirrored.points[twins].conj()) / 2
        return Fit(points, confidence=min(direct.confidence, mirrored.confidence))

    def _subject(self, image: Pyramid, answer: Fit) -> Subject:
        shape = self.model.shape
        return fitted(Subject(image, answer.points, shape.scheme, np.ones(shape.count, np.bool_)), shape.face_model)


def with_teacher(faces: TrainingFaces, run: Training) -> tuple[TrainingFaces, list[Subject]]:
    """The faces with labels softened by the run's teacher, if it has one, and the further faces that it labels."""
    if not run.teacher:
        return faces, []
    teacher, others = Teacher(load_aligner(run.teacher), run.progress), run.extra_faces()
    if not (faces.shape.scheme.is_ibug and teacher.model.shape.scheme.is_ibug):
        raise FacefitError("--teacher needs iBUG's 68 points, in both the labels and the teacher")
    if others and (not others.shape.scheme.ibug68 or -1 in others.shape.scheme.ibug68):
        raise DatasetError(f"{run.extra}: its scheme must have a point for each of iBUG's 68")
    taught = [*teacher.relabel(others.training if others else []), *teacher.discover(training_photos(run.unlabelled))]
    # Most faces in scenes are tiny, and teach little about fine detail. The larger ones count twice.
    taught += [subject for subject in taught if Placement.around(subject.points, 0).size > 48]
    return replace(faces, training=teacher.soften(faces.training)), taught
