"""Datasets of labelled faces, and tables of scenes in which every face is boxed."""

import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Set
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facefit.compute.kernel import Array, Doubles
from facefit.errors import DatasetError
from facefit.geometry.placement import as_xy
from facefit.geometry.schemes import Scheme, scheme_for
from facefit.imaging.orientation import EXIF_ORIENTATIONS
from facefit.io.image_files import orientation_of, peek_image
from facefit.io.label_formats import LABEL_FORMATS, coco, read_labels
from facefit.io.labels import (
    ANGLES,
    DIFFICULTIES,
    LabelledFace,
    Problems,
    as_displayed,
    composed,
    image_path,
    read_pts,
    read_scheme,
)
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


@dataclass(frozen=True, eq=False)
class Scene:
    image: Path
    boxes: Doubles
    """(N, 4), around every face in the photo."""
    ignored: Array
    """(N,) true for faces that are neither to be learned from nor counted."""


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


def scheme_beside(path: Path, points: int, usual: Scheme | None = None) -> Scheme:
    """That of a `scheme.json` in a folder or beside a file; or else the usual one with that many points."""
    file = (path if path.is_dir() else path.parent) / "scheme.json"
    if file.exists():
        return read_scheme(file, points)
    return usual if usual and usual.points == points else scheme_for(points)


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


def read_scenes(table: Path) -> list[Scene]:
    """The photos of a table with the columns image, x0, y0, x1, y1 and ignore."""
    rows, columns = defaultdict(list), (*BOX_COLUMNS, "ignore")
    for row in read_rows(table, ["image", *columns]):
        rows[row.text("image")].append(row.numbers(columns))
    scenes = []
    for name, faces in rows.items():
        boxes, ignored = np.array(faces)[:, :4], np.array(faces)[:, 4] != 0
        empty = (boxes[:, 2:] <= boxes[:, :2]).any(1)
        scenes.append(Scene(image_path(table.parent, name), boxes[~empty], ignored[~empty]))
    return scenes


def read_empty_scenes(folder: Path) -> list[Scene]:
    """A folder of photos that hold no face."""
    return [Scene(path, np.empty((0, 4)), np.empty(0, np.bool_)) for path in sorted(folder.glob("*.jpg"))]
