"""The public landmark sets that the teacher and the detector learn from."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facefit.alignment.shape_model import ShapeModel
from facefit.datasets.dataset import Dataset, is_validation, read_dataset
from facefit.datasets.labels import LabelledFace
from facefit.geometry.procrustes import mean_shape
from facefit.geometry.schemes import IBUG_68, WFLW_98
from facefit.geometry.similarity import Points, as_points
from facefit.io.tables.formats import read_rows
from facefit.morphable.fitting import fit_parameters
from facefit.morphable.model import MorphableModel
from facefit.runtime.kernel import Array
from facefit.synthesis.subjects import face_model_for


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


def read_labelled_sets(folder: Path) -> list[LabelledSet]:
    return [
        read_300w(folder / "300w"),
        read_wflw(folder / "wflw", folder / "wider"),
        read_merl_rav(folder / "merl-rav"),
    ]


def read_300w(folder: Path) -> LabelledSet:
    dataset = read_dataset(folder, training=True)
    return LabelledSet.of("300w", dataset, [face.image for face in dataset.faces])


def read_wflw(folder: Path, wider: Path) -> LabelledSet:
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


def read_merl_rav(folder: Path) -> LabelledSet:
    labels = np.load(folder / "labels.npz")
    is_training = labels["split"] == "train"
    images = [folder / "images" / f"{name}.jpg" for name in labels["name"][is_training]]
    shapes = as_points(labels["points"][is_training])
    faces = [LabelledFace(image, points, str(image)) for image, points in zip(images, shapes, strict=True)]
    occlusion = dict(zip(images, labels["hidden"][is_training], strict=True))
    return LabelledSet.of("merl-rav", Dataset(folder, faces, IBUG_68), images, occlusion)
