"""What facefit returns: faces, their poses, and frames. `docs/conventions.md` gives the axes and signs."""

import io
import math
import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pkgutil import resolve_name
from typing import Any, Literal, NamedTuple, overload

import numpy as np

from facefit.errors import FacefitError
from facefit.geometry.rotations import rotation_towards
from facefit.geometry.schemes import GROUPS, IBUG_68, Scheme
from facefit.runtime.kernel import Array, Bytes, Doubles

GOOD_FIT = 0.5
"""The least confidence of a good fit to a face."""


@dataclass(frozen=True, eq=False)
class Pose:
    """The head's rotation and position."""

    pitch: float
    """Degrees; positive looks up."""
    yaw: float
    """Degrees; positive turns the nose to image left."""
    roll: float
    """Degrees; positive is clockwise."""
    rotation: Doubles
    """(3, 3), Rx(-pitch) Ry(yaw) Rz(roll)."""
    translation: Doubles
    """(3,) millimetres from the camera to the centre of the landmarks."""
    in_camera_frame: bool = False
    """Whether the angles and the rotation are; otherwise they are relative to the line of sight to the face."""

    def __post_init__(self) -> None:
        if self.rotation.shape != (3, 3) or self.translation.shape != (3,):
            raise FacefitError("a pose's rotation must have the shape (3, 3), and its translation (3,)")

    def to_camera(self, directions: Doubles) -> Doubles:
        """A (3,) vector or a (3, 3) rotation in the frame of this pose's angles, in the camera's frame."""
        return directions if self.in_camera_frame else self._line_of_sight() @ directions

    def from_line_of_sight(self, directions: Doubles) -> Doubles:
        """A (3,) vector or a (3, 3) rotation relative to the line of sight, in the frame of this pose's angles."""
        return self._line_of_sight() @ directions if self.in_camera_frame else directions

    def _line_of_sight(self) -> Doubles:
        x, y, z = self.translation.tolist()
        return rotation_towards(x / z, y / z)

    def __repr__(self) -> str:
        return f"Pose(pitch={self.pitch:.1f}, yaw={self.yaw:.1f}, roll={self.roll:.1f})"


@dataclass(frozen=True, eq=False)
class Gaze:
    """Where the eyes look, in the same frame as the head's pose."""

    pitch: float
    """Degrees above the horizontal."""
    yaw: float
    """Degrees about the vertical; positive looks to image left."""
    direction: Doubles
    """(3,) unit vector out of the eyes."""

    def __iter__(self) -> Iterator[float]:
        return iter((self.pitch, self.yaw))

    def __repr__(self) -> str:
        return f"Gaze(pitch={self.pitch:.1f}, yaw={self.yaw:.1f})"


class Mesh(NamedTuple):
    """The face from the hairline to under the chin, closed over the eyes and the mouth."""

    vertices: Doubles
    """(V, 3) millimetres in the camera's frame."""
    triangles: Array
    """(T, 3) indices of vertices, the same for every face."""
    pixels: Doubles
    """(V, 2) x and y of each vertex in the image."""


class Output(NamedTuple):
    """One result that an estimator declares. Tables, data frames, plots and drawings are made from these."""

    name: str
    """The attribute of `Face` that holds it."""
    columns: tuple[str, ...]
    """A name for each of its numbers."""
    kind: Literal["numbers", "flag", "points"] = "numbers"
    """A flag is true or false. Points are x, y pairs in pixels, and are drawn."""
    decimals: int = 3
    plotted: bool | tuple[str, ...] = False
    """Whether a video's plot shows its columns, or which of them."""

    @property
    def plotted_columns(self) -> tuple[str, ...]:
        return self.plotted if isinstance(self.plotted, tuple) else self.columns * self.plotted

    def numbers(self, value: Any) -> list[float]:
        """One for each column, from a number, a sequence, an array or a mapping; NaN from None."""
        if value is None:
            return [math.nan] * len(self.columns)
        if isinstance(value, tuple | dict | Gaze):
            return list(value.values() if isinstance(value, dict) else value)
        return [value] if isinstance(value, int | float) else np.ravel(value).tolist()


@dataclass(frozen=True, eq=False)
class Face:
    """One face in one image.

    Shapes are given for the bundled models; one trained on other labels has their number of points.
    Each estimator's outputs are attributes too. Two are always there: `openness`, an `Openness`, and
    `blink`, which in video says whether the eyes are shut for this person, and in a photo is None.
    """

    id: int
    """In video, the same for one person from frame to frame. In a photo, the face's place in the result."""
    landmarks: Doubles
    """(68, 2) x and y in pixels, in iBUG's order."""
    visibility: Doubles
    """(68,) from 0, hidden or outside the image, to 1."""
    confidence: float
    """0 to 1; below 0.5 means that this is not a good fit to a face."""
    pose: Pose | None
    """None only from a model whose scheme has no 3D correspondences, like `landmarks_3d`."""
    landmarks_3d: Doubles | None
    """(68, 3) millimetres in the camera's frame."""
    scheme: Scheme = IBUG_68
    """What the points mean."""
    outputs: tuple[Output, ...] = ()
    """What the estimators declare."""
    estimates: dict[str, Any] = field(default_factory=dict)
    """The value of each output, by its name."""
    uncertainty: Doubles = field(default_factory=lambda: np.full(IBUG_68.points, np.nan))
    """(68,) pixels: each point's expected distance from the truth."""

    def __post_init__(self) -> None:
        count, in_3d = self.scheme.points, self.landmarks_3d
        is_sound = self.landmarks.shape == (count, 2) and self.visibility.shape == (count,)
        if not (is_sound and (in_3d is None or in_3d.shape == (count, 3))):
            shapes = f"({count}, 2), visibility ({count},) and landmarks_3d ({count}, 3)"
            raise FacefitError(f"in this face's scheme, landmarks must have the shape {shapes}")

    def group(self, name: str) -> Doubles:
        """The (N, 2) landmarks of a part of the face, such as "left_eye" or "jaw": see `facefit.GROUPS`."""
        if name not in GROUPS:
            raise FacefitError(f"no group '{name}'; choose from {', '.join(GROUPS)}")
        return self.landmarks[list(self.scheme.group(name))]

    def mesh(self) -> Mesh:
        """The head mesh in this face's shape and pose, bent to meet its landmarks. It is fitted anew in each call."""
        return resolve_name("facefit.estimators.mesh:mesh_of")(self)  # By name, because fitting builds on results.

    def __getattr__(self, name: str) -> Any:
        try:
            return self.__dict__["estimates"][name]
        except KeyError:
            raise AttributeError(f"a Face has no '{name}'; is it an output that `estimate` must ask for?") from None

    @property
    def box(self) -> Doubles:
        """(4,) x0, y0, x1, y1 around the landmarks."""
        return np.concatenate([self.landmarks.min(0), self.landmarks.max(0)])

    def __repr__(self) -> str:
        box = ", ".join(f"{side:.0f}" for side in self.box)
        return f"Face(id={self.id}, box=({box}), confidence={self.confidence:.2f}, pose={self.pose})"


class Faces(Sequence[Face]):
    """A sequence of the faces in one image, of which there may be none. A notebook shows it as a drawing."""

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
        preview = resolve_name("facefit.visualization.drawing:preview")  # By name, because drawing builds on results.
        preview(image, self._faces, self._bgr).save(png, "PNG")
        return png.getvalue()

    def __len__(self) -> int:
        return len(self._faces)

    def __iter__(self) -> Iterator[Face]:
        return iter(self._faces)

    @overload
    def __getitem__(self, index: int) -> Face: ...
    @overload
    def __getitem__(self, index: slice) -> Faces: ...
    def __getitem__(self, index: int | slice) -> Face | Faces:
        return Faces(self._faces[index]) if isinstance(index, slice) else self._faces[index]

    def __repr__(self) -> str:
        return f"Faces({list(self._faces)})"


@dataclass(frozen=True, eq=False)
class Frame:
    """The faces in one frame of a video, in id order. A photo is a video of one frame."""

    index: int
    """From 0, among the file's frames that decode."""
    time: float
    """Seconds from the first frame."""
    faces: Faces
    """The faces that are in view."""
    follows_clock_jump: bool = False
    """Whether the file's own clock restarted or jumped just before this frame. `time` runs on regardless."""
    _colours: Callable[[], Bytes] | None = field(default=None, repr=False)

    @cached_property
    def picture(self) -> Bytes | None:
        """(H, W, 3) uint8 RGB, from `track(..., pictures=True)`; otherwise None."""
        return self._colours() if self._colours else None
