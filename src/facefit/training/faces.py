"""The labelled faces that a landmark model learns from, and the starts that it must cope with."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from facefit.errors import DatasetError
from facefit.geometry.fitting import LARGEST_MISFIT, adapt_to_labels, fit_parameters, misfit
from facefit.geometry.morphable import MorphableModel
from facefit.geometry.placement import Placement, Points
from facefit.geometry.schemes import IBUG_68, SCHEMES, mean_shape, tight_placement
from facefit.imaging.pyramid import Pyramid
from facefit.io.datasets import LabelledFace, is_validation
from facefit.synthesis.augmentation import random_shift, random_turn
from facefit.synthesis.head import bundled_head
from facefit.synthesis.subjects import Subject
from facefit.training.progress import Progress

_ADAPTING_FACES = 1000


@dataclass(frozen=True, eq=False)
class TrainingFaces:
    training: list[Subject]
    validation: list[Subject]
    """Held out to choose settings with. A set too small to spare any uses its training faces."""
    face_model: MorphableModel
    mean_points: Points
    textures: list[Pyramid]
    """Photos to cut occluders from."""

    @classmethod
    def load(
        cls, faces: Sequence[LabelledFace], progress: Progress, textures: Sequence[Pyramid] = ()
    ) -> "TrainingFaces":
        face_model = face_model_for(faces)
        subjects = [fitted(Subject.load(face), face_model) for face in progress(faces, "Reading faces")]
        training = [each for each, face in zip(subjects, faces, strict=True) if not is_validation(face.image)]
        validation = [each for each, face in zip(subjects, faces, strict=True) if is_validation(face.image)]
        if min(len(training), len(validation)) < 5:
            training = validation = subjects
        shapes = np.array([subject.points for subject in training])
        symmetric = np.concatenate([shapes, -shapes[:, list(IBUG_68.mirror)].conj()])
        textures = textures or [subject.image for subject in training]
        return cls(training, validation, face_model, mean_shape(symmetric), list(textures))


def face_model_for(faces: Sequence[LabelledFace]) -> MorphableModel:
    """The bundled 3D model, adapted to where these labels put each landmark."""
    model = bundled_head().model.landmarks_only()
    if len(faces[0].points) != model.landmark_count:
        raise DatasetError(f"{faces[0].image}: has {len(faces[0].points)} points; the 3D model needs iBUG's 68")
    shapes = np.array([face.points for face in faces[:: 1 + len(faces) // _ADAPTING_FACES]])
    return adapt_to_labels(model, shapes, IBUG_68.mirror)


def other_subjects(faces: Sequence[LabelledFace], progress: Progress) -> list[Subject]:
    """Faces in any built-in scheme, with the 3D parameters that fit their 68 nearest points."""
    nearest = list(SCHEMES[len(faces[0].points)].ibug68)
    face_model = face_model_for([replace(face, points=face.points[nearest]) for face in faces])
    return [fitted(Subject.load(face), face_model) for face in progress(faces, "Reading faces")]


def fitted(subject: Subject, face_model: MorphableModel) -> Subject:
    """With the 3D model's parameters, if it fits the labels."""
    points = subject.points[list(SCHEMES[len(subject.points)].ibug68)]
    parameters = fit_parameters(face_model, points)
    fits = misfit(face_model, parameters, points) < LARGEST_MISFIT
    return replace(subject, parameters=parameters) if fits else subject


def random_start(rng: Generator, points: Points, mean_points: Points) -> Placement:
    """A box such as some detector might give: tight or loose, off centre, and often not turned with the face."""
    roll = np.angle(tight_placement(mean_points, points).axis)
    roll += np.radians(rng.uniform(-50, 50) if rng.random() < 0.27 else rng.normal(0, 12))
    looseness = rng.uniform(1, 1.6) if rng.random() < 0.4 else 1
    shift = random_shift(rng, 0.06) - 0.2j * (looseness - 1) * rng.random()  # Loose boxes take in the forehead.
    return Placement.around(points, roll).moved(shift, looseness * random_turn(rng, 0.08, 0))
