"""Labels in other tools' files. Each reader yields faces with 0-based points, NaN where one is unlabelled."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from facefit.compute.kernel import Doubles
from facefit.errors import DatasetError
from facefit.geometry.placement import Points, as_points, as_xy, bounds
from facefit.geometry.schemes import Scheme
from facefit.io.text import read_bytes, read_numbers, read_text

UNLABELLED = complex(np.nan, np.nan)
ANGLES = ("pitch", "yaw", "roll")
DIFFICULTIES = {
    "largepose": "pose",
    "expression": "expression",
    "illumination": "lighting",
    "makeup": "make-up",
    "occlusion": "occlusion",
    "blur": "blur",
}
"""WFLW's flags in its own order, and what we call them."""


@dataclass(frozen=True, eq=False)
class LabelledFace:
    image: Path
    points: Points
    place: str
    """Where its labels stand, for messages."""
    box: Doubles | None = None
    """A detector's box, where the dataset gives one."""
    split: str | None = None
    angles: Doubles | None = None
    """With these and a box, a face needs no points."""
    difficulties: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.box is not None and (self.box[2:] <= self.box[:2]).any():
            raise DatasetError(f"{self.place}: the box has no width or no height")
        if not len(self.points) and self.box is not None and self.angles is not None:
            return
        known = self.points[~np.isnan(self.points)]
        if len(known) < 3:
            raise DatasetError(f"{self.place}: has {len(known)} labelled points; a face needs at least 3")
        if np.ptp(as_xy(known), axis=0).max() < 2:
            raise DatasetError(f"{self.place}: the points span under 2 pixels; are they fractions of the image?")

    @property
    def tight_box(self) -> Doubles:
        return bounds(self.points[~np.isnan(self.points)]) if self.box is None or len(self.points) else self.box


def image_path(images: Path, name: str) -> Path:
    """An image named in a label file, which may have been written on Windows."""
    return images / name.strip().replace("\\", "/")


def read_pts(path: Path) -> Points:
    """An iBUG file, which counts pixels from 1. `nan nan` or `-1 -1` is an unlabelled point."""
    layout = re.fullmatch(r"([^{}]*)\{([^{}]*)\}\s*", read_text(path))
    if layout is None:
        raise DatasetError(f"{path}: expected points between {{ and }}")
    rows = [line.split() for line in layout[2].lower().splitlines() if line.strip()]
    declared = re.search(r"n_points\s*:\s*(\d{1,9})", layout[1], re.IGNORECASE)
    if declared and int(declared[1]) != len(rows):
        raise DatasetError(f"{path}: declares {declared[1]} points, but holds {len(rows)}")
    points = np.full(len(rows), UNLABELLED)
    for index, row in enumerate(rows):
        if row != ["nan", "nan"] and (point := complex(*read_numbers(f"{path}, point {index}", row, 2))) != -1 - 1j:
            points[index] = point - (1 + 1j)
    return points


def pts_text(points: Points) -> str:
    lines = "".join(f"{x:.3f} {y:.3f}\n" for x, y in as_xy(points) + 1)
    return f"version: 1\nn_points: {len(points)}\n{{\n{lines}}}\n"


def read_dlib(path: Path, images: Path) -> Iterator[LabelledFace]:
    """imglab's XML. Points go in the order of their names: by number if all are numbers."""
    try:
        root = ElementTree.fromstring(read_bytes(path).strip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DatasetError(f"{path}: not valid XML ({error})") from error
    names = {part.get("name", "").strip() for part in root.iter("part")}
    if all(name.isdecimal() and len(name) < 9 for name in names):
        ranks = {number: rank for rank, number in enumerate(sorted(set(map(int, names))))}
        slots = {name: ranks[int(name)] for name in names}
    else:
        slots = {name: index for index, name in enumerate(sorted(names))}
    for image in root.iter("image"):
        for number, box in enumerate(image.iter("box"), 1):
            if box.get("ignore", "0").strip() == "1":
                continue
            place = f"{path}, face {number} of {image.get('file')}"
            points = np.full(len(set(slots.values())), UNLABELLED)
            for part in box.iter("part"):
                slot = slots[part.get("name", "").strip()]
                if not np.isnan(points[slot]):
                    raise DatasetError(f"{place}: has point {part.get('name')} twice")
                points[slot] = complex(*read_numbers(place, [part.get("x", ""), part.get("y", "")], 2))
            # COCO marks a point as left out on purpose. Here it may as well have been forgotten.
            if np.isnan(points).any():
                raise DatasetError(f"{place}: has only {(~np.isnan(points)).sum()} of the file's {len(points)} points")
            left, top, width, height = read_numbers(place, [box.get(side, "") for side in _DLIB_BOX], 4)
            corners = np.array([left, top, left + width - 1, top + height - 1])
            yield LabelledFace(image_path(images, image.get("file", "")), points, place, corners)


_DLIB_BOX = ("left", "top", "width", "height")


def _read_json(path: Path) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise DatasetError(f"{path}: not valid JSON ({error})") from error


def read_coco(path: Path, images: Path) -> Iterator[LabelledFace]:
    """COCO keypoints. A point whose third number is 0 is unlabelled."""
    content = _read_json(path)
    try:
        files = {image["id"]: image_path(images, image["file_name"]) for image in content["images"]}
        for number, note in enumerate(content["annotations"]):
            if note.get("iscrowd"):
                continue
            place = f"{path}, annotation {note.get('id', number)} of {files[note['image_id']].name}"
            numbers = [str(each) for each in note.get("keypoints", [])]
            triples = read_numbers(place, numbers, len(numbers) // 3 * 3).reshape(-1, 3)
            points = np.where(triples[:, 2] > 0, as_points(triples[:, :2]), UNLABELLED)
            yield LabelledFace(files[note["image_id"]], points, place)
    except (KeyError, TypeError, AttributeError) as error:
        raise DatasetError(f"{path}: not COCO keypoints (missing or malformed: {error})") from error


def read_wflw(path: Path, images: Path) -> Iterator[LabelledFace]:
    """WFLW's list: on each line the points, a box, six flags and the image's path."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if words := line.split():
            place = f"{path}, line {number}"
            count = next((index for index, word in enumerate(words) if not _NUMBER.fullmatch(word)), len(words))
            if count == len(words) or count < 16 or count % 2:
                raise DatasetError(f"{place}: expected points, a box, six flags and an image's path")
            numbers, name = read_numbers(place, words[:count], count), line.split(maxsplit=count)[count]
            points, flags = as_points(numbers[:-10].reshape(-1, 2)), compress(DIFFICULTIES.values(), numbers[-6:])
            yield LabelledFace(image_path(images, name), points, place, numbers[-10:-6], difficulties=frozenset(flags))


_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")

LABEL_READERS: dict[str, Callable[[Path, Path], Iterator[LabelledFace]]] = {
    ".xml": read_dlib,
    ".json": read_coco,
    ".txt": read_wflw,
}


def read_scheme(path: Path, points: int) -> Scheme:
    """A JSON object with any of `Scheme`'s fields but `points`."""

    def whole(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(whole, value))
        if not isinstance(value, int):
            raise TypeError(f"{value!r} is not a point's number")
        return value

    content = _read_json(path)
    try:
        return Scheme(points, **{name: whole(value) for name, value in content.items()})
    except (TypeError, ValueError, AttributeError) as error:
        raise DatasetError(f"{path}: not a scheme for {points} points ({error})") from error
