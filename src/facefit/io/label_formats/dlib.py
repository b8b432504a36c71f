"""dlib's imglab XML. Points go in the order of their names: by number if all are numbers."""

from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from facefit.errors import DatasetError
from facefit.io.labels import UNLABELLED, LabelledFace, image_path
from facefit.io.text import read_bytes, read_numbers

_BOX = ("left", "top", "width", "height")


def read(path: Path, images: Path) -> Iterator[LabelledFace]:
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
            left, top, width, height = read_numbers(place, [box.get(side, "") for side in _BOX], 4)
            corners = np.array([left, top, left + width - 1, top + height - 1])
            yield LabelledFace(image_path(images, image.get("file", "")), points, place, corners)
