"""The faces of one image or frame."""

import io
import os
import weakref
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, overload

from facefit.face import Face, Openness, Pose

__all__ = ["Face", "Faces", "Frame", "Openness", "Pose"]  # Pickled results name them all under this module.


class Faces(Sequence[Face]):
    """The faces in one image, of which there may be none."""

    def __init__(self, faces: Iterable[Face] = (), image: Any = None, bgr: bool = False) -> None:
        """`image` is only for a notebook's picture. It is not kept alive, so stored results stay small."""
        self._faces, self._bgr = tuple(faces), bgr
        self._image = image if image is None or isinstance(image, str | os.PathLike) else weakref.ref(image)

    def __reduce__(self) -> tuple[Any, ...]:
        return Faces, (self._faces,)

    def _repr_png_(self) -> bytes:
        """What a notebook shows: the faces on their image, or on black if it is gone."""
        image = self._image() if isinstance(self._image, weakref.ref) else self._image
        png = io.BytesIO()
        preview = resolve_name("facefit.drawing:preview")  # By name, because drawing builds on results.
        preview(image, self._faces, self._bgr).save(png, "PNG")
        return png.getvalue()

    def __len__(self) -> int:
        return len(self._faces)

    def __iter__(self) -> Iterator[Face]:
        return iter(self._faces)

    @overload
    def __getitem__(self, index: int) -> Face: ...
    @overload
    def __getitem__(self, index: slice) -> "Faces": ...
    def __getitem__(self, index: int | slice) -> "Face | Faces":
        return Faces(self._faces[index]) if isinstance(index, slice) else self._faces[index]

    def __repr__(self) -> str:
        return f"Faces({list(self._faces)})"


@dataclass(frozen=True, eq=False)
class Frame:
    """The faces in one frame of a video, in id order. A photo is a video of one frame."""

    index: int
    time: float
    """Seconds from the first frame."""
    faces: Faces
