"""Distillation: a slower, more accurate teacher labels faces for a faster model, as an ordinary dataset on disk."""

import csv
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from facefit.datasets.dataset import BOX_COLUMNS, read_dataset
from facefit.datasets.formats.pts import pts_text
from facefit.errors import DatasetError, FacefitError
from facefit.geometry.procrustes import filled_in
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Points, Similarity, as_points, bounds
from facefit.imaging.crops import plain_crop
from facefit.io.images import read_colours, read_picture
from facefit.io.media import digest_of_values, stamp
from facefit.io.outputs import replacing
from facefit.io.pictures import save_picture
from facefit.models.loading import bundled_detector
from facefit.pipeline.finder import FaceFinder
from facefit.runtime.kernel import Bytes, Doubles
from facefit.runtime.progress import progress
from facefit.synthesis.subjects import Subject, fitted
from facefit.training.faces import TrainingFaces
from facefit.training.runs import Training, training_photos
from facefit.training.teachers import Teacher, load_teacher

_SOFTENED, _PSEUDO_LABELLED = "softened", "pseudo-labelled"
_SURE = 0.6
_MIN_FACE = 26
_TRUST_IN_TEACHER = 0.5  # On labelled faces. The teacher has averaged away much of the labellers' noise.
_AGREEMENT = 0.06  # The mean distance, in faces, within which the teacher confirms labels of another scheme.
_MARGIN, _LARGEST_FACE = 1.0, 400  # Of a saved crop: face sizes on each side, and pixels.
_LARGE_FACE = 48  # Pixels. Most faces in scenes are smaller, and teach little about fine detail.


class _Label(NamedTuple):
    kind: str
    crop: Image.Image
    points: Points
    box: Doubles | None = None


def with_teacher(faces: TrainingFaces, run: Training) -> tuple[TrainingFaces, list[Subject]]:
    """The faces with labels softened by the run's teacher, if it has one, and the further faces that it labels."""
    if run.teacher is None:
        return faces, []
    teacher, photos = load_teacher(run.teacher, run.device), training_photos(run.unlabelled)
    if not faces.shape.scheme.is_ibug:
        raise FacefitError("`teacher` needs labels with iBUG's 68 points")
    others = run.extra_faces()
    if others and min(others.shape.scheme.ibug68, default=-1) < 0:
        raise DatasetError(f"{run.extra}: its scheme must have a point for each of iBUG's 68")
    labelled = [*faces.sources, *(others.sources if others else [])]
    inputs = [(path.name, stamp(path)) for path in [*photos, *(face.image for face in labelled)]]
    digest = digest_of_values(teacher.digest, inputs, [face.points.tolist() for face in labelled])
    with tempfile.TemporaryDirectory() as scratch:
        folder = (run.teacher_labels or Path(scratch)) / digest
        if not (folder / "faces.csv").exists():
            relabelled = _relabelled(teacher, others) if others else ()
            _write(chain(_softened(teacher, faces), relabelled, _discovered(teacher, photos)), folder)
        subjects = defaultdict(list)
        for face in progress(read_dataset(folder, training=True).faces, "Reading the teacher's labels"):
            points = filled_in(face.points, faces.shape.mean_points)
            subjects[face.image.parent.name].append(fitted(Subject.load(face, points, IBUG_68), faces.shape.face_model))
    large = [each for each in subjects[_PSEUDO_LABELLED] if Similarity.around(each.points, 0).size > _LARGE_FACE]
    return replace(faces, training=subjects[_SOFTENED]), subjects[_PSEUDO_LABELLED] + large  # Those count twice.


def _softened(teacher: Teacher, faces: TrainingFaces) -> Iterator[_Label]:
    """Labels moved part of the way to the teacher's points."""
    for face in progress(faces.sources, "Teacher: labelled faces"):
        crop, to_crop = _cut(read_colours(face.image), face.points)
        points = to_crop.to_image(face.points)
        fit = teacher.label(crop, points)
        box = None if face.box is None else bounds(to_crop.to_image(as_points(face.box.reshape(2, 2))))
        yield _Label(_SOFTENED, crop, points + _TRUST_IN_TEACHER * fit.confidence * (fit.points - points), box)


def _relabelled(teacher: Teacher, others: TrainingFaces) -> Iterator[_Label]:
    """Faces labelled in another scheme, where the teacher agrees with those labels."""
    for face in progress(others.sources, "Teacher: other labels"):
        crop, to_crop = _cut(read_colours(face.image), face.points)
        theirs = to_crop.to_image(others.shape.scheme.as_ibug(face.points))
        fit = teacher.label(crop, theirs)
        if np.nanmean(np.abs(fit.points - theirs)) < _AGREEMENT * Similarity.around(fit.points, 0).size:
            yield _Label(_PSEUDO_LABELLED, crop, fit.points)


def _discovered(teacher: Teacher, photos: Sequence[Path]) -> Iterator[_Label]:
    """The faces in unlabelled photos that the teacher is sure of."""
    finder = FaceFinder(bundled_detector(), teacher.aligner, _MIN_FACE)
    for path in progress(photos, "Teacher: unlabelled photos"):
        colours = read_colours(path)
        for found in finder.find(read_picture(colours)):
            crop, to_crop = _cut(colours, found.points)
            if (
                found.confidence > _SURE
                and (fit := teacher.label(crop, to_crop.to_image(found.points))).confidence > _SURE
            ):
                yield _Label(_PSEUDO_LABELLED, crop, fit.points)


def _cut(colours: Bytes, points: Points) -> tuple[Image.Image, Similarity]:
    """A crop around some points, and the transform from the image to it."""
    crop, corner = plain_crop(colours, points, _MARGIN)
    step = 1 + int(Similarity.around(points[~np.isnan(points)], 0).size // _LARGEST_FACE)
    return crop.reduce(step), Similarity(corner + (step - 1) / 2 * (1 + 1j), complex(step)).inverse()


def _write(labels: Iterable[_Label], folder: Path) -> None:
    """faces.csv appears last, and so says that the dataset is whole."""
    with replacing(folder / "faces.csv") as draft, draft.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "split", *BOX_COLUMNS])
        for number, (kind, crop, points, box) in enumerate(labels):
            name = f"{kind}/{number:06d}.png"
            save_picture(crop, folder / name)
            (folder / name).with_suffix(".pts").write_text(pts_text(points))
            table.writerow([name, "train", *(() if box is None else box.round(2))])
