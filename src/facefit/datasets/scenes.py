"""Tables of scenes in which every face is boxed, for the detector."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facefit.datasets.dataset import BOX_COLUMNS
from facefit.datasets.labels import image_path
from facefit.io.tables.formats import read_rows
from facefit.runtime.kernel import Array, Doubles


@dataclass(frozen=True, eq=False)
class Scene:
    image: Path
    boxes: Doubles
    """(N, 4), around every face in the photo."""
    ignored: Array
    """(N,) true for faces that are neither to be learned from nor counted."""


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
