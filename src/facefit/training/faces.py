"""The labelled faces that a landmark model learns from, and the starts that it must cope with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.random import Generator

from facefit.compute.kernel import Array
from facefit.errors import DatasetError
from facefit.geometry.fitting import LARGEST_MISFIT, adapt_to_labels, fit_parameters, misfit
from facefit.geometry.morphable import MorphableModel
from facefit.geometry.placement import Placement, Points
from facefit.geometry.procrustes import completed, mean_shape
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.shapes import ShapeModel
from facefit.imaging.pyramid import Pyramid
from facefit.io.datasets import Dataset, is_validation, photo_key
from facefit.io.labels import Problems
from facefit.loading import bundled_head
from facefit.synthesis.augmentation import random_shift, random_turn
from facefit.synthesis.subjects import Subject
from facefit.training.progress import Progress, silent

_ADAPTING_FACES = 1000
_LEAST_HELD_OUT, _MOST_HELD_OUT_SHARE = 5, 0.25


@dataclass(frozen=True, eq=False)
class TrainingFaces:
    training: list[Subject]
    validation: list[Subject]
    """Held out to choose settings with. A set too small to spare any uses its training faces."""
    shape: ShapeModel
    backgrounds: Sequence[Pyramid]
    """Photos with no face, of which there may be none."""

    @cached_property
    def textures(self) -> Sequence[Pyramid]:
        """Photos to cut occluders from."""
        return self.backgrounds or [subject.image for subject in self.training]

    @classmethod
    def load(
        cls, dataset: Dataset, progress: Progress = silent, backgrounds: Sequence[Pyramid] = ()
    ) -> "TrainingFaces":
        scheme, face_model = dataset.scheme, face_model_for(dataset)
        shapes = completed(np.array([face.points for face in dataset.faces]), dataset.path)
        problems, subjects = Problems(), []
        for face, points in zip(progress(dataset.faces, "Reading faces"), shapes, strict=True):
            with problems.noted():
                subjects.append(fitted(Subject.load(face, points, scheme), face_model))
        problems.raise_any()
        if face_model and 2 * sum(each.parameters is None for each in subjects) > len(shapes):
            advice = "if they are in an order of their own, describe it in a scheme.json"
            raise DatasetError(f"{dataset.path}: most faces' {scheme.points} points do not form a face; {advice}")
        is_held_out = held_out(dataset)
        training = list(compress(subjects, ~is_held_out))
        validation = list(compress(subjects, is_held_out)) or training
        shapes = np.array([subject.points for subject in training])
        mean = mean_shape(np.concatenate([shapes, -shapes[:, scheme.mirror].conj()]) if scheme.mirror else shapes)
        parameters = fit_parameters(face_model, mean) if face_model and scheme.is_ibug else np.empty(0)
        return cls(training, validation, ShapeModel(scheme, mean, parameters, face_model), backgrounds)


def held_out(dataset: Dataset) -> Array:
    """Which faces are for validation: those of one photo in 16, and more if that is too few. None in a tiny set."""
    keys = np.array([photo_key(face.image) for face in dataset.faces])
    chosen = np.array([is_validation(face.image) for face in dataset.faces])
    for key in np.unique(keys):
        if chosen.sum() >= _LEAST_HELD_OUT:
            break
        chosen |= keys == key
    return chosen if _LEAST_HELD_OUT <= chosen.sum() <= _MOST_HELD_OUT_SHARE * len(keys) else np.zeros_like(chosen)


def face_model_for(dataset: Dataset) -> MorphableModel | None:
    """The bundled 3D model, adapted to where these labels put each landmark."""
    if not dataset.scheme.ibug68:
        return None
    faces = dataset.faces[:: 1 + len(dataset.faces) // _ADAPTING_FACES]
    shapes = np.array([dataset.scheme.as_ibug(face.points) for face in faces])
    return adapt_to_labels(bundled_head().model.landmarks_only(), shapes, IBUG_68.mirror)


def fitted(subject: Subject, face_model: MorphableModel | None) -> Subject:
    """With the 3D model's parameters, if it fits the labels."""
    if face_model is None:
        return subject
    points = subject.scheme.as_ibug(subject.points)
    parameters = fit_parameters(face_model, points)
    fits = misfit(face_model, parameters, points) < LARGEST_MISFIT
    return replace(subject, parameters=parameters) if fits else subject


def random_start(rng: Generator, points: Points, shape: ShapeModel) -> Placement:
    """A box such as some detector might give: tight or loose, off centre, and often not turned with the face."""
    roll = np.angle(shape.frame_of(points).axis)
    roll += np.radians(rng.uniform(-50, 50) if rng.random() < 0.27 else rng.normal(0, 12))
    looseness = rng.uniform(1, 1.6) if rng.random() < 0.4 else 1
    shift = random_shift(rng, 0.06) - 0.2j * (looseness - 1) * rng.random()  # Loose boxes take in the forehead.
    return Placement.around(points, roll).moved(shift, looseness * random_turn(rng, 0.08, 0))
