"""The teacher's training data: every labelled set, in colour, synthesized and augmented."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from facefit.alignment.shape_model import ShapeModel
from facefit.datasets.dataset import Dataset, is_validation, read_dataset
from facefit.datasets.labels import LabelledFace
from facefit.geometry.procrustes import mean_shape
from facefit.geometry.schemes import IBUG_68, WFLW_98
from facefit.geometry.similarity import Points, Similarity, as_points, as_xy
from facefit.imaging.pyramid import Pyramid
from facefit.imaging.window import Window
from facefit.io.images import read_colours
from facefit.io.tables.formats import read_rows
from facefit.morphable.fitting import fit_parameters
from facefit.morphable.model import MorphableModel, transformed
from facefit.runtime.kernel import Array, Floats
from facefit.synthesis.augmentation import jittered
from facefit.synthesis.eyelids import shut_eyes
from facefit.synthesis.subjects import PoseRange, Subject, face_model_for, fitted
from facefit.synthesis.views import Augmentation, augmented_view
from facefit.training.networks.teacher.transformer import PATCH

CONTEXT = 1.3
"""A crop's side, in sizes of the face's tight box."""

_COVERED, _SELF_OCCLUDED = 1, 2  # MERL-RAV's codes.
_MOST_TEXTURES = 150


class Phase(NamedTuple):
    until: float
    """The share of the training at which it ends."""
    side: int
    mix: tuple[float, float, float]
    """How often 300-W, WFLW and MERL-RAV are drawn."""
    synthesized: float
    """The share of 300-W's faces that are turned to a new pose."""
    augmentation: Augmentation


PHASES = (
    Phase(0.4, 9 * PATCH, (0.42, 0.24, 0.34), 0.3, Augmentation(occluded=0.25, degraded=0.6)),
    Phase(0.75, 11 * PATCH, (0.48, 0.24, 0.28), 0.3, Augmentation(occluded=0.25, degraded=0.6)),
    Phase(1.0, 14 * PATCH, (0.64, 0.18, 0.18), 0.2, Augmentation(occluded=0.15, degraded=0.4)),
)
"""Progressive resizing: small crops teach the coarse task at under half the cost."""


@dataclass(frozen=True, eq=False)
class LabelledSet:
    name: str
    training: list[LabelledFace]
    validation: list[LabelledFace]
    shape: ShapeModel
    occlusion: dict[Path, Array]
    """MERL-RAV's code for each point, by image. Empty if the set does not label occlusion."""

    @classmethod
    def of(
        cls, name: str, dataset: Dataset, photos: Sequence[Path], occlusion: dict[Path, Array] | None = None
    ) -> LabelledSet:
        """`photos` names the photo that each face was cut from, by which faces are held out."""
        training = [face for face, photo in zip(dataset.faces, photos, strict=True) if not is_validation(photo)]
        validation = [face for face, photo in zip(dataset.faces, photos, strict=True) if is_validation(photo)]
        whole = np.array([face.points for face in training if not np.isnan(face.points).any()])
        mean = mean_shape(np.concatenate([whole, -whole[:, dataset.scheme.mirror].conj()]))
        shape = ShapeModel(dataset.scheme, mean, np.empty(0), face_model_for(dataset))
        return cls(name, training, validation, shape, occlusion or {})

    @property
    def face_model(self) -> MorphableModel:
        assert self.shape.face_model
        return self.shape.face_model

    def completed(self, points: Points) -> Points:
        """With the 3D model's point for each that the head hides."""
        if not np.isnan(points).any():
            return points
        return np.where(np.isnan(points), self.face_model.project(fit_parameters(self.face_model, points)), points)


def read_labelled_sets(folder: Path, wider: Path) -> list[LabelledSet]:
    w300 = read_dataset(folder / "300w", training=True)
    return [
        LabelledSet.of("300w", w300, [face.image for face in w300.faces]),
        _read_wflw(folder / "wflw", wider),
        _read_merl_rav(folder / "merl-rav"),
    ]


def _read_wflw(folder: Path, wider: Path) -> LabelledSet:
    """The faces on WIDER's whole photos, and the crops of those on other photos."""
    faces = read_dataset(wider / "wflw_train.txt", training=True).faces
    photos = [face.image for face in faces]
    whole = {photo.name for photo in photos}
    rows = read_rows(folder / "faces.csv", ["image", "source"])
    sources = {folder / row.text("image"): Path(row.text("source")) for row in rows}
    for face in read_dataset(folder, training=True).faces:
        if sources[face.image].name not in whole:
            faces.append(face)
            photos.append(sources[face.image])
    return LabelledSet.of("wflw", Dataset(folder, faces, WFLW_98), photos)


def _read_merl_rav(folder: Path) -> LabelledSet:
    labels = np.load(folder / "labels.npz")
    is_training = labels["split"] == "train"
    images = [folder / "images" / f"{name}.jpg" for name in labels["name"][is_training]]
    shapes = as_points(labels["points"][is_training])
    faces = [LabelledFace(image, points, str(image)) for image, points in zip(images, shapes, strict=True)]
    occlusion = dict(zip(images, labels["hidden"][is_training], strict=True))
    return LabelledSet.of("merl-rav", Dataset(folder, faces, IBUG_68), images, occlusion)


def read_channels(image: Path) -> list[Pyramid]:
    return [Pyramid.of(channel) for channel in read_colours(image).transpose(2, 0, 1)]


class Sample(NamedTuple):
    """Positions are in crop sides from the crop's centre."""

    scheme: str
    crop: Floats
    points: Floats
    labelled: Floats
    covered: Floats
    covered_weights: Floats
    self_occluded: Floats
    parameters: Floats
    """Of the 3D model; NaN if it does not fit the labels."""


class Sampler:
    def __init__(self, sets: Sequence[LabelledSet], backgrounds: Sequence[Path]) -> None:
        self.sets = sets
        self.textures = list(zip(*map(read_channels, backgrounds[:_MOST_TEXTURES]), strict=True))

    def __call__(self, rng: Generator, place: int, share_done: float) -> Sample:
        phase = next(phase for phase in PHASES if share_done < phase.until)
        source = self.sets[rng.choice(len(self.sets), p=phase.mix)]
        face = source.training[rng.integers(len(source.training))]
        channels, scheme = read_channels(face.image), source.shape.scheme
        subject = Subject(channels[0], source.completed(face.points), scheme, ~np.isnan(face.points))
        subject = fitted(subject, source.face_model)
        if source is self.sets[0] and rng.random() < phase.synthesized:
            subject = subject.posed(rng, PoseRange())
        elif source is self.sets[0] and rng.random() < 0.08:
            subject, channels = _with_shut_eyes(subject, channels, min(rng.uniform(0.6, 1.4), 1))

        spread = 2.2 if rng.random() < 0.15 else 1
        frame = jittered(source.shape.tight_frame_of(subject.points), rng, 0.03 * spread, 0.05 * spread, 7 * spread)
        window = Window(Similarity(frame.centre, frame.axis * CONTEXT / phase.side), rng.random() < 0.5)
        seed, pictures = rng.integers(1 << 62), []
        for channel, textures in zip(channels, self.textures, strict=True):
            same_draws = np.random.default_rng(seed)  # So that the three channels are augmented alike.
            in_channel = replace(subject, image=channel)
            pictures.append(augmented_view(in_channel, window, phase.side, same_draws, phase.augmentation, textures))
        picture, crop = pictures[0], _colour_jitter(np.stack([each.pixels for each in pictures], 2), rng)

        covered, self_occluded = 1 - picture.uncovered, 1 - picture.facing
        weights = covered.copy()  # Where a set does not label occlusion, only a pasted occluder is certain.
        if source.occlusion:
            codes = source.occlusion[face.image][list(scheme.mirror) if window.mirrored else slice(None)]
            covered, self_occluded = np.maximum(covered, codes == _COVERED), codes == _SELF_OCCLUDED
            weights = codes != _SELF_OCCLUDED
        elif source is self.sets[0]:
            weights = np.maximum(weights, 0.2)  # 300-W's faces are seldom covered.
        parameters = np.full(source.face_model.parameter_count, np.nan)
        if picture.parameters is not None:
            parameters = transformed(picture.parameters, Similarity(0j, complex(1 / phase.side)))
        labels = as_xy(picture.points / phase.side), picture.labelled, covered, weights, self_occluded, parameters
        return Sample(source.name, crop, *(np.asarray(each, np.float32) for each in labels))


def _with_shut_eyes(subject: Subject, channels: Sequence[Pyramid], amount: float) -> tuple[Subject, list[Pyramid]]:
    planes = [channel.luma.astype(np.float32) for channel in channels]
    for plane in planes:
        points = shut_eyes(plane, subject.points, amount)
    return replace(subject, points=points), [Pyramid.of(np.rint(plane).astype(np.uint8)) for plane in planes]


def _colour_jitter(crop: Floats, rng: Generator) -> Floats:
    gray = crop.mean(2, keepdims=True)
    saturation = 0 if rng.random() < 0.12 else rng.uniform(0.6, 1.3)
    tint = np.exp(rng.normal(0, 0.06, 3)) if saturation else 1
    return ((gray + saturation * (crop - gray)) * tint).clip(0, 255).astype(np.float32)


def validation_crops(source: LabelledSet, side: int) -> Iterator[tuple[Floats, Points]]:
    """Each held-out face's crop from its tight box, and its labels in crop sides."""
    for face in source.validation:
        frame = source.shape.tight_frame_of(source.completed(face.points))
        window = Window(Similarity(frame.centre, frame.axis * CONTEXT / side), mirrored=False)
        crop = np.stack([window.render(channel, side) for channel in read_channels(face.image)], 2)
        yield crop, window.points(face.points) / side
