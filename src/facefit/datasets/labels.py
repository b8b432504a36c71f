"""A labelled face, and what the readers of all formats share."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facefit.errors import DatasetError, ImageError
from facefit.geometry.schemes import Scheme
from facefit.geometry.similarity import Points, as_points, as_xy, bounds
from facefit.imaging.orientation import EXIF_ORIENTATIONS
from facefit.io.image_files import orientation_of, peek_image
from facefit.runtime.kernel import Doubles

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


@dataclass(frozen=True, eq=False)
class LabelledBox:
    image: Path
    box: Doubles | None
    """None only names the image, which may hold no face."""
    place: str
    ignored: bool = False
    ignores_exif: bool = False
    image_size: tuple[int, int] | None = None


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
