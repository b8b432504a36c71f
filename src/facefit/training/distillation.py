"""Distillation: a model learns from what a slower, more accurate teacher has labelled."""

import tempfile
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from facefit.alignment.shape_model import ShapeModel
from facefit.datasets.dataset import read_dataset
from facefit.datasets.labels import LabelledFace
from facefit.errors import DatasetError, FacefitError
from facefit.geometry.procrustes import filled_in
from facefit.geometry.schemes import IBUG_68
from facefit.io.media import digest_of_values, stamp
from facefit.io.tables.formats import read_blocks
from facefit.morphable.model import PITCH, SHIFT_X
from facefit.runtime.kernel import Doubles
from facefit.runtime.progress import progress
from facefit.synthesis.subjects import Subject, fitted
from facefit.training import labelling, lessons
from facefit.training.faces import TrainingFaces
from facefit.training.runs import Training, training_photos
from facefit.training.teachers import load_teacher

_TRUST_IN_ANGLES = 0.5  # The teacher's, against those that fit its points.


def with_teacher(faces: TrainingFaces, run: Training) -> tuple[TrainingFaces, list[Subject]]:
    """The faces with labels softened by the run's teacher, if it has one, and the further faces that it labels."""
    if run.teacher is None:
        return read_taught(run.taught, faces) if run.taught else (faces, [])
    teacher, photos = load_teacher(run.teacher, run.device), training_photos(run.unlabelled)
    if not faces.shape.scheme.is_ibug:
        raise FacefitError("`teacher` needs labels with iBUG's 68 points")
    others = run.extra_faces()
    if others and min(others.shape.scheme.ibug68, default=-1) < 0:
        raise DatasetError(f"{run.extra}: its scheme must have a point for each of iBUG's 68")
    further = [(face.image, others.shape.scheme.as_ibug(face.points)) for face in others.sources] if others else []
    labelled = [(face.image, face.points) for face in faces.sources] + further
    inputs = [(path.name, stamp(path)) for path in [*photos, *(image for image, _ in labelled)]]
    digest = digest_of_values(teacher.digest, inputs, [points.tolist() for _, points in labelled])
    asked = [*map(lessons.softened, faces.sources), *(lessons.relabelled(*each) for each in further)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = (run.teacher_labels or Path(scratch)) / digest
        labelling.write_labels(lambda: teacher, [*asked, *map(lessons.discovered, photos)], folder)
        return read_taught(folder, faces)


def read_taught(folder: Path, faces: TrainingFaces) -> tuple[TrainingFaces, list[Subject]]:
    columns = (*labelling.ANGLE_COLUMNS, *labelling.VISIBILITY_COLUMNS)
    blocks = read_blocks(folder / "faces.csv", columns)
    rows = np.concatenate([np.column_stack([block.numbers(name) for name in columns]) for block in blocks])
    subjects, taught = defaultdict(list), read_dataset(folder, training=True).faces
    for face, row in zip(progress(taught, "Reading the teacher's labels"), rows, strict=True):
        subjects[face.image.parent.name].append(
            _taught_subject(face, faces.shape, *np.split(row, [len(labelling.ANGLE_COLUMNS)]))
        )
    return replace(faces, training=subjects[lessons.SOFTENED]), subjects[lessons.PSEUDO_LABELLED]


def _taught_subject(face: LabelledFace, shape: ShapeModel, angles: Doubles, visibility: Doubles) -> Subject:
    subject = fitted(Subject.load(face, filled_in(face.points, shape.mean_points), IBUG_68), shape.face_model)
    if subject.parameters is not None and not np.isnan(angles).any():
        subject.parameters[PITCH:SHIFT_X] += _TRUST_IN_ANGLES * np.sin(angles - subject.parameters[PITCH:SHIFT_X])
    return subject if np.isnan(visibility).any() else replace(subject, visibility=visibility)
