"""A labelled face, and the two files that a folder of them holds: .pts and scheme.json."""

import json
import os
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from facefit.compute.kernel import Doubles
from facefit.errors import DatasetError, ImageError
from facefit.geometry.placement import Points, as_points, as_xy, bounds
from facefit.geometry.schemes import Scheme, scheme_for
from facefit.imaging.orientation import EXIF_ORIENTATIONS
from facefit.io.image_files import orientation_of, peek_image
from facefit.io.outputs import replacing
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
    ignores_exif: bool = False
    """Whether the labels lie on the pixels as they are stored, before any EXIF rotation."""
    image_size: tuple[int, int] | None = None
    """The width and height that the label file states, if it does."""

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


class Problems:
    """Gathers what is wrong with a set of labels, so that all of it can be mended in one go."""

    def __init__(self) -> None:
        self._messages: dict[str, None] = {}

    @contextmanager
    def noted(self) -> Iterator[None]:
        """Leave the block at its first problem, and go on after it."""
        try:
            yield
        except (DatasetError, ImageError) as error:
            self._messages[str(error)] = None

    def raise_any(self) -> None:
        if self._messages:
            raise DatasetError(*self._messages)


def composed(name: str) -> str:
    """In one Unicode form: macOS and some tools store an accent apart from its letter."""
    return unicodedata.normalize("NFC", name)


def natural_order(name: str) -> list[str | tuple[int, str]]:
    """A key under which p2 comes before p10."""
    pieces = re.split(r"(\d+)", name)
    return [(len(piece.lstrip("0")), piece.lstrip("0")) if index % 2 else piece for index, piece in enumerate(pieces)]


def image_path(images: Path, name: str) -> Path:
    """An image named in a label file, which may have been written on another system."""
    name = name.strip().replace("\\", "/")
    forms = () if name.isascii() else (name, composed(name), unicodedata.normalize("NFD", name))
    return images / next((form for form in forms if os.path.exists(images / form)), name)  # noqa: PTH110


def as_displayed(face: LabelledFace, image: Path, scheme: Scheme) -> LabelledFace:
    """The face on the upright image, where its labels were made on the stored pixels."""
    if not (face.ignores_exif or face.image_size):
        return face
    with peek_image(image) as picture:
        orientation, stored = EXIF_ORIENTATIONS[orientation_of(picture)], picture.size
    if not (face.ignores_exif or face.image_size == stored != orientation.size(*stored)):
        return face
    points = orientation.points(face.points, *stored)
    if orientation.is_mirror and scheme.mirror:
        points = points[list(scheme.mirror)]
    box = None if face.box is None else bounds(orientation.points(as_points(face.box.reshape(2, 2)), *stored))
    return replace(face, points=points, box=box, ignores_exif=False, image_size=None)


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


class PtsWriter:
    """Writes a folder of images with .pts files."""

    def __init__(self, folder: Path, scheme: Scheme) -> None:
        self.images, self._scheme = folder, scheme

    def has(self, image: Path) -> bool:
        return image.with_suffix(".pts").exists()

    def put(self, image: Path, size: tuple[int, int], points: Points) -> None:
        with replacing(image.with_suffix(".pts")) as draft:
            draft.write_text(pts_text(points))

    def finish(self) -> None:
        write_scheme(self.images, self._scheme)


def write_scheme(folder: Path, scheme: Scheme) -> None:
    """Where the number of points does not already say what they mean."""
    if scheme != scheme_for(scheme.points) and not (folder / "scheme.json").exists():
        with replacing(folder / "scheme.json") as draft:
            draft.write_text(json.dumps({name: value for name, value in asdict(scheme).items() if name != "points"}))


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
