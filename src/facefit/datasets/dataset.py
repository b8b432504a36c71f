"""Datasets of labelled faces, and which of them are held out."""

import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facefit.datasets.formats import LABEL_FORMATS, coco, read_labels
from facefit.datasets.formats.pts import read_pts
from facefit.datasets.labels import ANGLES, DIFFICULTIES, LabelledFace, Problems, as_displayed, composed, image_path
from facefit.datasets.scheme_files import scheme_beside
from facefit.errors import DatasetError
from facefit.geometry.schemes import Scheme
from facefit.geometry.similarity import as_xy
from facefit.imaging.orientation import EXIF_ORIENTATIONS
from facefit.io.image_files import orientation_of, peek_image
from facefit.io.suffixes import IMAGE_SUFFIXES
from facefit.io.tables.blocks import Row
from facefit.io.tables.formats import read_rows

BOX_COLUMNS = ("x0", "y0", "x1", "y1")

_VALIDATION_EVERY = 16
_LEAST_INSIDE = 0.25  # Of a face's points. With fewer in the image, the labels are for another.


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path
    faces: list[LabelledFace]
    scheme: Scheme


def photo_key(image: Path) -> int:
    """A number that shuffles photos. `name_1` and `name_2`, crops of one photo, share it."""
    return zlib.crc32(re.sub(r"_\d{1,2}$", "", image.stem).encode(errors="replace"))


def is_validation(image: Path) -> bool:
    """Whether a training image is held out."""
    return photo_key(image) % _VALIDATION_EVERY == 0


def read_dataset(path: Path, *, training: bool, images: Path | None = None) -> Dataset:
    """A folder of images with .pts files, a CVAT export or a label file, checked throughout.

    Where a folder has `faces.csv`, this is its `train` split or the rest. A `scheme.json` in the
    folder, or beside the label file, says what the points mean. A label file names its images from
    its own folder, or from `images`.
    """
    problems = Problems()
    if label_files := coco.exported_files(path, training):
        faces = [face for file in label_files for face in read_labels(file, images or file.parent, problems)]
    elif path.is_dir():
        faces = list(_read_folder(path, training, problems))
    elif not path.exists():
        raise DatasetError(f"{path}: no such file or folder")
    elif path.suffix.lower() in LABEL_FORMATS:
        faces = read_labels(path, images or path.parent, problems)
    else:
        kinds = f"a folder of .pts files, an unzipped CVAT export, or a {', '.join(LABEL_FORMATS)} file"
        raise DatasetError(f"{path}: expected {kinds}")
    if not faces:
        problems.raise_any()
        raise DatasetError(f"{path}: no labelled faces to {'train' if training else 'evaluate'} on")
    count = Counter(len(face.points) for face in faces).most_common(1)[0][0]
    scheme, checked = scheme_beside(path, count) if count else Scheme(0), []
    for face in faces:
        with problems.noted():
            checked.append(_checked(face, scheme, training))
    problems.raise_any()
    return Dataset(path, checked, scheme)


def _checked(face: LabelledFace, scheme: Scheme, training: bool) -> LabelledFace:
    if len(face.points) != scheme.points:
        raise DatasetError(f"{face.place}: has {len(face.points)} points, where the other faces have {scheme.points}")
    if not os.path.isfile(face.image):  # noqa: PTH113 (it never raises)
        raise DatasetError(f"{face.place}: its image, {face.image}, is missing")
    face = as_displayed(face, face.image, scheme)
    if training:
        with peek_image(face.image) as picture:
            width, height = EXIF_ORIENTATIONS[orientation_of(picture)].size(*picture.size)
        xy = as_xy(face.points[~np.isnan(face.points)])
        if ((xy >= -0.5) & (xy <= (width, height))).all(1).mean() < _LEAST_INSIDE:
            raise DatasetError(f"{face.place}: the face lies outside its {width}x{height} image")
    return face


def _read_folder(folder: Path, training: bool, problems: Problems) -> Iterator[LabelledFace]:
    by_stem = defaultdict(list)
    for path in sorted(folder.rglob("[!.]*")):
        by_stem[composed(str(path.with_suffix("")))].append(path)

    def beside(path: Path, suffixes: Set[str], kind: str) -> Path:
        namesakes = by_stem.get(composed(str(path.with_suffix(""))), [])
        found = [each for each in namesakes if each.suffix.lower() in suffixes]
        if len(found) != 1:
            raise DatasetError(f"{path}: expected one {kind} of the same name, found {len(found)}")
        return found[0]

    table, poses = folder / "faces.csv", folder / "poses.csv"
    if not table.exists():
        label_files = [path for paths in by_stem.values() for path in paths if path.suffix.lower() == ".pts"]
        for labels in label_files:
            with problems.noted():
                yield LabelledFace(beside(labels, IMAGE_SUFFIXES, "image"), read_pts(labels), str(labels))
        if poses.exists() and not (label_files or training):
            yield from _read_poses(poses, problems)
        return
    for row in read_rows(table, ["image", "split"]):
        with problems.noted():
            split = row.text("split").lower()
            if not (row.text("image") and split):
                raise DatasetError(f"{row.place}: needs an image and a split")
            if (split == "train") == training:
                image, box = image_path(folder, row.text("image")), row.optional(BOX_COLUMNS)
                labels = beside(image, {".pts"}, ".pts file")
                has_angles = not training and all(name in row.block for name in ANGLES)
                angles = row.optional(ANGLES) if has_angles else None
                yield LabelledFace(image, read_pts(labels), str(labels), box, split, angles, _flags(row))


def _read_poses(table: Path, problems: Problems) -> Iterator[LabelledFace]:
    """Faces with a box and angles, and no points."""
    for row in read_rows(table, ["image", *BOX_COLUMNS, *ANGLES]):
        with problems.noted():
            image, points = image_path(table.parent, row.text("image")), np.empty(0, np.complex128)
            box, angles = row.numbers(BOX_COLUMNS), row.numbers(ANGLES)
            yield LabelledFace(image, points, row.place, box, row.text("split").lower(), angles, _flags(row))


def _flags(row: Row) -> frozenset[str]:
    return frozenset(name for column, name in DIFFICULTIES.items() if row.optional([column]) == 1)
