"""Photos in which every face is boxed, to train and to evaluate a detector."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facefit.datasets.dataset import BOX_COLUMNS
from facefit.datasets.formats import coco, dlib
from facefit.datasets.labels import LabelledBox, Problems, image_path
from facefit.errors import DatasetError
from facefit.geometry.similarity import as_points, bounds
from facefit.imaging.orientation import EXIF_ORIENTATIONS
from facefit.io.image_files import orientation_of, peek_image
from facefit.io.media import find_photos
from facefit.io.tables.formats import TABLE_SUFFIXES, read_rows
from facefit.runtime.kernel import Array, Doubles

_STRAY_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class Scene:
    image: Path
    boxes: Doubles
    """(N, 4), around every face in the photo."""
    ignored: Array
    """(N,) true for faces that are neither to be learned from nor counted."""


def holds_only_boxes(path: Path) -> bool:
    """Whether a dataset is a table, or a label file with no points."""
    if not path.is_file() or path.suffix.lower() not in (".json", ".xml"):
        return path.suffix.lower() in TABLE_SUFFIXES
    return not (coco if path.suffix.lower() == ".json" else dlib).has_points(path)


def read_scenes(path: Path, images: Path | None = None) -> list[Scene]:
    """The photos of a table, COCO JSON or dlib XML, checked throughout. They are named from its folder, or `images`."""
    readers = dict.fromkeys(TABLE_SUFFIXES, _read_table) | {".json": coco.read_boxes, ".xml": dlib.read_boxes}
    if not path.exists():
        raise DatasetError(f"{path}: no such file or folder")
    if path.is_dir() or path.suffix.lower() not in readers:
        raise DatasetError(f"{path}: expected boxes in a {', '.join(readers)} file")
    problems, by_image, scenes = Problems(), defaultdict(list), []
    for label in readers[path.suffix.lower()](path, images or path.parent, problems):
        by_image[label.image].append(label)
    # WIDER FACE has a stray few. More are a sign of sizes in place of corners.
    boxed = [label for labels in by_image.values() for label in labels if label.box is not None]
    if len(empty := [label for label in boxed if _is_empty(label.box)]) > _STRAY_SHARE * len(boxed):
        raise DatasetError(f"{empty[0].place}: the box has no width or no height; x1 and y1 are a corner, not a size")
    for labels in by_image.values():
        with problems.noted():
            scenes.append(_scene(labels))
    problems.raise_any()
    if not scenes:
        raise DatasetError(f"{path}: names no photos")
    if all((scene.boxes <= 1).all() for scene in scenes) and any(len(scene.boxes) for scene in scenes):
        raise DatasetError(f"{path}: no box reaches beyond 1; are they fractions of the image, and not pixels?")
    return scenes


def _read_table(table: Path, images: Path, problems: Problems) -> Iterator[LabelledBox]:
    for row in read_rows(table, ["image", *BOX_COLUMNS]):
        with problems.noted():
            if not row.text("image"):
                raise DatasetError(f"{row.place}: names no image")
            ignored = row.optional(["ignore"]) not in (None, 0)
            yield LabelledBox(image_path(images, row.text("image")), row.optional(BOX_COLUMNS), row.place, ignored)


def _is_empty(box: Doubles | None) -> bool:
    return box is not None and bool((box[2:] <= box[:2]).any())


def _scene(labels: list[LabelledBox]) -> Scene:
    first = labels[0]
    if not os.path.isfile(first.image):  # noqa: PTH113 (it never raises)
        raise DatasetError(f"{first.place}: its image, {first.image}, is missing")
    with peek_image(first.image) as picture:
        orientation, stored = EXIF_ORIENTATIONS[orientation_of(picture)], picture.size
    width, height = orientation.size(*stored)
    boxes, ignored = [], []
    for label in labels:
        if (box := label.box) is None or _is_empty(box):
            continue
        if label.ignores_exif or label.image_size == stored != (width, height):
            box = bounds(orientation.points(as_points(box.reshape(2, 2)), *stored))
        if (box[:2] > (width, height)).any() or (box[2:] < 0).any():
            raise DatasetError(f"{label.place}: the box lies outside its {width}x{height} image")
        boxes.append(box)
        ignored.append(label.ignored)
    return Scene(first.image, np.reshape(boxes, (-1, 4)), np.array(ignored, np.bool_))


def read_empty_scenes(folder: Path) -> list[Scene]:
    """A folder of photos that hold no face."""
    photos = find_photos(folder) if folder.is_dir() else []
    if not photos:
        raise DatasetError(f"{folder}: no photos there")
    return [Scene(path, np.empty((0, 4)), np.empty(0, np.bool_)) for path in photos]
