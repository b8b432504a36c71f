"""Datasets of labelled faces, and tables of scenes in which every face is boxed."""

import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facefit.compute.kernel import Array, Doubles
from facefit.errors import DatasetError
from facefit.geometry.schemes import Scheme, scheme_for
from facefit.io.images import IMAGE_SUFFIXES
from facefit.io.label_formats import LABEL_FORMATS, read_labels
from facefit.io.labels import ANGLES, DIFFICULTIES, LabelledFace, image_path, read_pts, read_scheme
from facefit.io.text import Row, read_cells, read_rows

BOX_COLUMNS = ("x0", "y0", "x1", "y1")

_VALIDATION_EVERY = 16
_YES = ("1", "1.0", "true", "yes")  # As spreadsheets and pandas save a flag.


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


def is_validation(image: Path) -> bool:
    """Whether a training image is held out. `name_1` and `name_2`, crops of one photo, go together."""
    photo = re.sub(r"_\d{1,2}$", "", image.stem)
    return zlib.crc32(photo.encode(errors="replace")) % _VALIDATION_EVERY == 0


def read_dataset(path: Path, *, training: bool, images: Path | None = None) -> Dataset:
    """A folder of images with .pts files, or a label file, checked throughout.

    Where a folder has `faces.csv`, this is its `train` split or the rest. A `scheme.json` in the
    folder, or beside the label file, says what the points mean. A label file names its images from
    its own folder, or from `images`.
    """
    if path.is_dir():
        faces = list(_read_folder(path, training))
    elif not path.exists():
        raise DatasetError(f"{path}: no such file or folder")
    elif path.suffix.lower() in LABEL_FORMATS:
        faces = read_labels(path, images or path.parent)
    else:
        raise DatasetError(f"{path}: expected a folder of .pts files, or a {', '.join(LABEL_FORMATS)} file")
    if not faces:
        raise DatasetError(f"{path}: no labelled faces to {'train' if training else 'evaluate'} on")
    count = Counter(len(face.points) for face in faces).most_common(1)[0][0]
    for face in faces:
        if len(face.points) != count:
            raise DatasetError(f"{face.place}: has {len(face.points)} points, where the other faces have {count}")
        if not face.image.is_file():
            raise DatasetError(f"{face.place}: its image, {face.image}, is missing")
    return Dataset(path, faces, scheme_beside(path, count) if count else Scheme(0))


def scheme_beside(path: Path, points: int, usual: Scheme | None = None) -> Scheme:
    """That of a `scheme.json` in a folder or beside a file; or else the usual one with that many points."""
    file = (path if path.is_dir() else path.parent) / "scheme.json"
    if file.exists():
        return read_scheme(file, points)
    return usual if usual and usual.points == points else scheme_for(points)


def _read_folder(folder: Path, training: bool) -> Iterator[LabelledFace]:
    by_stem = defaultdict(list)
    for path in sorted(folder.rglob("[!.]*")):
        by_stem[path.with_suffix("")].append(path)

    def beside(path: Path, suffixes: Set[str], kind: str) -> Path:
        found = [each for each in by_stem.get(path.with_suffix(""), []) if each.suffix.lower() in suffixes]
        if len(found) != 1:
            raise DatasetError(f"{path}: expected one {kind} of the same name, found {len(found)}")
        return found[0]

    table, poses = folder / "faces.csv", folder / "poses.csv"
    if not table.exists():
        label_files = [path for paths in by_stem.values() for path in paths if path.suffix.lower() == ".pts"]
        for labels in label_files:
            yield LabelledFace(beside(labels, IMAGE_SUFFIXES, "image"), read_pts(labels), str(labels))
        if poses.exists() and not (label_files or training):
            yield from _read_poses(poses)
        return
    for place, row in read_rows(table, ["image", "split"]):
        if not (row["image"] and row["split"]):
            raise DatasetError(f"{place}: needs an image and a split")
        if (row["split"].lower() == "train") == training:
            image, box = image_path(folder, row["image"]), _optional(place, row, BOX_COLUMNS)
            labels = beside(image, {".pts"}, ".pts file")
            angles = None if training or not row.keys() >= set(ANGLES) else _optional(place, row, ANGLES)
            yield LabelledFace(image, read_pts(labels), str(labels), box, row["split"].lower(), angles, _flags(row))


def _read_poses(table: Path) -> Iterator[LabelledFace]:
    """Faces with a box and angles, and no points."""
    for place, row in read_rows(table, ["image", *BOX_COLUMNS, *ANGLES]):
        box, angles = read_cells(place, row, BOX_COLUMNS), read_cells(place, row, ANGLES)
        image, points = image_path(table.parent, row["image"]), np.empty(0, np.complex128)
        yield LabelledFace(image, points, place, box, row.get("split", "").lower(), angles, _flags(row))


def _optional(place: str, row: Row, columns: Sequence[str]) -> Doubles | None:
    return read_cells(place, row, columns) if any(row.get(name) for name in columns) else None


def _flags(row: Row) -> frozenset[str]:
    return frozenset(name for column, name in DIFFICULTIES.items() if row.get(column, "").lower() in _YES)


def read_scenes(table: Path) -> list[Scene]:
    """The photos of a table with the columns image, x0, y0, x1, y1 and ignore."""
    rows, columns = defaultdict(list), (*BOX_COLUMNS, "ignore")
    for place, row in read_rows(table, ["image", *columns]):
        rows[row["image"]].append(read_cells(place, row, columns))
    scenes = []
    for name, faces in rows.items():
        boxes, ignored = np.array(faces)[:, :4], np.array(faces)[:, 4] != 0
        empty = (boxes[:, 2:] <= boxes[:, :2]).any(1)
        scenes.append(Scene(image_path(table.parent, name), boxes[~empty], ignored[~empty]))
    return scenes


def read_empty_scenes(folder: Path) -> list[Scene]:
    """A folder of photos that hold no face."""
    return [Scene(path, np.empty((0, 4)), np.empty(0, np.bool_)) for path in sorted(folder.glob("*.jpg"))]
