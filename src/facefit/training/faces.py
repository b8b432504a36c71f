"""The labelled faces that a landmark model learns from, and the starts that it must cope with."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
from numpy.random import Generator

from facefit.alignment.shape_model import ShapeModel
from facefit.datasets.dataset import Dataset, is_validation, photo_key
from facefit.datasets.labels import LabelledFace, Problems
from facefit.errors import DatasetError
from facefit.geometry.procrustes import completed, mean_shape
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.morphable.fitting import fit_parameters
from facefit.runtime.kernel import Array
from facefit.runtime.progress import progress
from facefit.synthesis.augmentation import random_shift, random_stretch
from facefit.synthesis.subjects import Subject, face_model_for, fitted

_LEAST_HELD_OUT, _MOST_HELD_OUT_SHARE = 5, 0.25


@dataclass(frozen=True, eq=False)
class TrainingFaces:
    training: list[Subject]
    validation: list[Subject]
    """Held out to choose settings with. A set too small to spare any uses its training faces."""
    shape: ShapeModel
    sources: list[LabelledFace]
    """The labels that `training` was read from."""
    backgrounds: Sequence[Pyramid]
    """Photos with no face, of which there may be none."""

    @cached_property
    def textures(self) -> Sequence[Pyramid]:
        """Photos to cut occluders from. Those of faces give skin and hair, which cover faces most often."""
        faces = self.training[: len(self.backgrounds) // 2 or None]
        return [*self.backgrounds, *(subject.image for subject in faces)]

    @classmethod
    def load(cls, dataset: Dataset, backgrounds: Sequence[Pyramid] = ()) -> TrainingFaces:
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
        training, sources = list(compress(subjects, ~is_held_out)), list(compress(dataset.faces, ~is_held_out))
        validation = list(compress(subjects, is_held_out)) or training
        shapes = np.array([subject.points for subject in training])
        mean = mean_shape(np.concatenate([shapes, -shapes[:, scheme.mirror].conj()]) if scheme.mirror else shapes)
        parameters = fit_parameters(face_model, mean) if face_model and scheme.is_ibug else np.empty(0)
        return cls(training, validation, ShapeModel(scheme, mean, parameters, face_model), sources, backgrounds)


def held_out(dataset: Dataset) -> Array:
    """Which faces are for validation: those of one photo in 16, and more if that is too few. None in a tiny set."""
    keys = np.array([photo_key(face.image) for face in dataset.faces])
    chosen = np.array([is_validation(face.image) for face in dataset.faces])
    for key in np.unique(keys):
        if chosen.sum() >= _LEAST_HELD_OUT:
            break
        chosen |= keys == key
    return chosen if _LEAST_HELD_OUT <= chosen.sum() <= _MOST_HELD_OUT_SHARE * len(keys) else np.zeros_like(chosen)


def random_start(rng: Generator, points: Points, shape: ShapeModel) -> Similarity:
    """A box such as some detector might give: tight or loose, off centre, and often not rotated with the face."""
    roll = np.angle(shape.frame_of(points).axis)
    roll += np.radians(rng.uniform(-50, 50) if rng.random() < 0.27 else rng.normal(0, 12))
    looseness = rng.uniform(1, 1.6) if rng.random() < 0.4 else 1
    shift = random_shift(rng, 0.06) - 0.2j * (looseness - 1) * rng.random()  # Loose boxes take in the forehead.
    return Similarity.around(points, roll).moved(shift, looseness * random_stretch(rng, 0.08, 0))
