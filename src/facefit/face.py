"""One face's results. `docs/conventions.md` gives the axes, signs and units."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facefit.compute.kernel import Doubles, helper, kernel
from facefit.errors import FacefitError
from facefit.geometry.schemes import GROUPS, IBUG_68, Scheme

GOOD_FIT = 0.5
"""The least confidence of a good fit to a face."""


@dataclass(frozen=True, eq=False)
class Pose:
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

    def __post_init__(self) -> None:
        if self.rotation.shape != (3, 3) or self.translation.shape != (3,):
            raise FacefitError("a pose's rotation must have the shape (3, 3), and its translation (3,)")

    def __repr__(self) -> str:
        return f"Pose(pitch={self.pitch:.1f}, yaw={self.yaw:.1f}, roll={self.roll:.1f})"


class Openness(NamedTuple):
    """The gap between the lids or the inner lips, as a share of that eye's or the mouth's width."""

    right_eye: float
    left_eye: float
    mouth: float

    @property
    def eyes(self) -> float:
        return (self.right_eye + self.left_eye) / 2


# For each eye and the mouth, as iBUG's points: two pairs across the gap, and the corners.
_GAPS = np.array([[(37, 41), (38, 40), (36, 39)], [(43, 47), (44, 46), (42, 45)], [(61, 67), (63, 65), (48, 54)]])


@kernel
def _openings(points: Doubles, rotation: Doubles) -> tuple[float, float, float]:
    return _opening(points, rotation, 0), _opening(points, rotation, 1), _opening(points, rotation, 2)


@helper
def _opening(points: Doubles, rotation: Doubles, part: int) -> float:
    """Along the head's own vertical, because shut lids and lips still lie one in front of the other."""
    one, two, corners = _GAPS[part]
    gap = squared_width = 0.0
    for axis in range(3):
        across = points[one[1], axis] - points[one[0], axis] + points[two[1], axis] - points[two[0], axis]
        gap += across * rotation[axis, 1] / 2
        squared_width += (points[corners[1], axis] - points[corners[0], axis]) ** 2
    return (0.0 if gap < 0 else gap) / (math.sqrt(squared_width) + 1e-9)


@dataclass(frozen=True, eq=False)
class Face:
    """Shapes are given for the bundled models. One trained on other labels has their number of points."""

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
    blink: bool | None = None
    """In video, whether the eyes are shut for this person; None in a photo."""

    def __post_init__(self) -> None:
        count, in_3d = self.scheme.points, self.landmarks_3d
        is_sound = np.shape(self.landmarks) == (count, 2) and np.shape(self.visibility) == (count,)
        if not (is_sound and (in_3d is None or np.shape(in_3d) == (count, 3))):
            shapes = f"({count}, 2), visibility ({count},) and landmarks_3d ({count}, 3)"
            raise FacefitError(f"in this face's scheme, landmarks must have the shape {shapes}")

    def group(self, name: str) -> Doubles:
        """The (N, 2) landmarks of a part of the face, such as "left_eye" or "jaw": see `facefit.GROUPS`."""
        if name not in GROUPS:
            raise FacefitError(f"no group '{name}'; choose from {', '.join(GROUPS)}")
        known = self.scheme.ibug68
        return self.landmarks[[known[index] for index in GROUPS[name] if known and known[index] >= 0]]

    @cached_property
    def openness(self) -> Openness:
        """Measured in 3D, so that it does not change as the head turns. NaN where a scheme lacks the points."""
        if self.landmarks_3d is None or self.pose is None:
            return Openness(math.nan, math.nan, math.nan)
        points = self.landmarks_3d
        if not self.scheme.is_ibug:
            points = np.append(points, np.full((1, 3), np.nan), axis=0)[list(self.scheme.ibug68)]
        return Openness(*_openings(points, self.pose.rotation))

    @property
    def box(self) -> Doubles:
        """(4,) x0, y0, x1, y1 around the landmarks."""
        return np.concatenate([self.landmarks.min(0), self.landmarks.max(0)])

    def __repr__(self) -> str:
        box = ", ".join(f"{side:.0f}" for side in self.box)
        return f"Face(id={self.id}, box=({box}), confidence={self.confidence:.2f}, pose={self.pose})"
