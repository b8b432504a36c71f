"""A labelled face, and the two files that a folder of them holds: .pts and scheme.json."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from facefit.compute.kernel import Doubles
from facefit.errors import DatasetError
from facefit.geometry.placement import Points, as_xy, bounds
from facefit.geometry.schemes import Scheme
from facefit.io.text import read_json, read_numbers, read_text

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
    """From 0, and NaN where one is unlabelled."""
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


def read_scheme(path: Path, points: int) -> Scheme:
    """A JSON object with any of `Scheme`'s fields but `points`."""

    def whole(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(whole, value))
        if not isinstance(value, int):
            raise TypeError(f"{value!r} is not a point's number")
        return value

    content = read_json(path)
    try:
        return Scheme(points, **{name: whole(value) for name, value in content.items()})
    except (TypeError, ValueError, AttributeError) as error:
        raise DatasetError(f"{path}: not a scheme for {points} points ({error})") from error
