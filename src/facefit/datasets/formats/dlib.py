"""dlib's imglab XML. Points go in the natural order of their names, and lie on the image's stored pixels."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from facefit.datasets.labels import UNLABELLED, LabelledBox, LabelledFace, Problems, image_path
from facefit.datasets.text import read_bytes, read_numbers
from facefit.errors import DatasetError
from facefit.geometry.similarity import Points
from facefit.io.stills import natural_order
from facefit.runtime.kernel import Doubles

_BOX = ("left", "top", "width", "height")


def read(path: Path, images: Path, problems: Problems) -> Iterator[LabelledFace]:
    root = _parsed(path)
    keys = {_key(part) for box in root.iter("box") if not _is_ignored(box) for part in box.iter("part")}
    slots = {key: slot for slot, key in enumerate(sorted(keys))}
    for image in root.iter("image"):
        name = _name(image)
        for number, box in enumerate(image.iter("box"), 1):
            if _is_ignored(box):
                continue
            with problems.noted():
                place = f"{path}, face {number} of {name}"
                corners, points = _corners(box, place), _points(box, slots, place)
                yield LabelledFace(image_path(images, name), points, place, corners, ignores_exif=True)


def has_points(path: Path) -> bool:
    root = _parsed(path)
    return root.find(".//part") is not None or root.find(".//box") is None


def read_boxes(path: Path, images: Path, problems: Problems) -> Iterator[LabelledBox]:
    for image in _parsed(path).iter("image"):
        name = _name(image)
        yield LabelledBox(file := image_path(images, name), None, str(path))
        for number, box in enumerate(image.iter("box"), 1):
            with problems.noted():
                place = f"{path}, face {number} of {name}"
                yield LabelledBox(file, _corners(box, place), place, _is_ignored(box), ignores_exif=True)


def _parsed(path: Path) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_bytes(path).strip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise DatasetError(f"{path}: not valid XML ({error})") from error


def _name(image: ElementTree.Element) -> str:
    name = image.get("file", "")
    with suppress(UnicodeError):  # dlib declares Latin-1, but writes a name's own bytes.
        name = name.encode("latin-1").decode()
    return name


def _corners(box: ElementTree.Element, place: str) -> Doubles:
    left, top, width, height = read_numbers(place, [box.get(side, "") for side in _BOX], 4)
    return np.array([left, top, left + width - 1, top + height - 1])


def _is_ignored(box: ElementTree.Element) -> bool:
    return box.get("ignore", "0").strip() == "1"


def _key(part: ElementTree.Element) -> tuple[object, ...]:
    return tuple(natural_order(part.get("name", "").strip()))


def _points(box: ElementTree.Element, slots: dict[tuple[object, ...], int], place: str) -> Points:
    points = np.full(len(slots), UNLABELLED)
    for part in box.iter("part"):
        slot = slots[_key(part)]
        if not np.isnan(points[slot]):
            raise DatasetError(f"{place}: has point {part.get('name')} twice")
        points[slot] = complex(*read_numbers(place, [part.get("x", ""), part.get("y", "")], 2))
    # COCO marks a point as left out on purpose. Here it may as well have been forgotten.
    if np.isnan(points).any():
        raise DatasetError(f"{place}: has only {(~np.isnan(points)).sum()} of the file's {len(points)} points")
    return points
