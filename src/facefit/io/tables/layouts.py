"""Which columns a table has, and each face's numbers for them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from facefit.face import GOOD_FIT, Face
from facefit.faces import Frame
from facefit.geometry.rotations import angles_from_rotation, rotation_towards

Numbers = list[float]
"""One row, in which NaN is an empty cell."""


@dataclass(frozen=True)
class Layout:
    columns: dict[str, int]
    """The name of each column of numbers, and its decimal places."""
    row: Callable[[Frame, Face | None], Numbers]
    source_at: int | None
    """Where the column of file names goes among them, if there is one."""

    @property
    def names(self) -> list[str]:
        names = list(self.columns)
        return names if self.source_at is None else [*names[: self.source_at], "source", *names[self.source_at :]]

    def rows(self, frame: Frame) -> Iterator[Numbers]:
        """One for each face, or one for a frame without any."""
        return (self.row(frame, face) for face in frame.faces or [None])


@dataclass(frozen=True)
class Study:
    """What a layout may depend on."""

    points: int
    has_camera: bool = False
    is_one_file: bool = False


def _per_point(count: int, decimals: int, *prefixes: str) -> dict[str, int]:
    return {f"{prefix}_{index}": decimals for prefix in prefixes for index in range(count)}


def facefit_layout(study: Study) -> Layout:
    columns = {"frame": 0, "time": 6, "face_id": 0, "confidence": 3, "pitch": 2, "yaw": 2, "roll": 2}
    columns |= {"tx": 1, "ty": 1, "tz": 1, **_per_point(study.points, 3, "x", "y")}
    columns |= _per_point(study.points, 2, "visibility")
    columns |= {"right_eye_openness": 3, "left_eye_openness": 3, "mouth_openness": 3, "blink": 0}

    def row(frame: Frame, face: Face | None) -> Numbers:
        if face is None:
            return [frame.index, frame.time] + [math.nan] * (len(columns) - 2)
        pose = face.pose
        head = [pose.pitch, pose.yaw, pose.roll, *pose.translation.tolist()] if pose else [math.nan] * 6
        points = face.landmarks.T.ravel().tolist() + face.visibility.tolist()
        blink = math.nan if face.blink is None else face.blink
        return [frame.index, frame.time, face.id, face.confidence, *head, *points, *face.openness, blink]

    return Layout(columns, row, source_at=0)


def openface_layout(study: Study) -> Layout:
    """OpenFace's columns. It writes a table for each file, so several files add `source` at the end."""
    columns = {"frame": 0, "face_id": 0, "timestamp": 3, "confidence": 2, "success": 0}
    columns |= {f"pose_T{axis}": 1 for axis in "xyz"} | {f"pose_R{axis}": 4 for axis in "xyz"}
    columns |= _per_point(study.points, 2, "x", "y", "X", "Y", "Z")

    def row(frame: Frame, face: Face | None) -> Numbers:
        if face is None:
            return [frame.index + 1, 0, frame.time] + [0] * (len(columns) - 3)
        start = [frame.index + 1, face.id, frame.time, face.confidence, face.confidence >= GOOD_FIT]
        points = face.landmarks.T.ravel().tolist()
        if face.pose is None or face.landmarks_3d is None:
            return start + [math.nan] * 6 + points + [math.nan] * (3 * study.points)
        (x, y, z), rotation = face.pose.translation.tolist(), face.pose.rotation
        if not study.has_camera:  # OpenFace's angles are always in the camera's frame.
            rotation = rotation_towards(x / z, y / z) @ rotation
        angles = np.radians(angles_from_rotation(rotation)) * (-1, 1, 1)
        return [*start, x, y, z, *angles.tolist(), *points, *face.landmarks_3d.T.ravel().tolist()]

    return Layout(columns, row, source_at=None if study.is_one_file else len(columns))


LAYOUTS: dict[str, Callable[[Study], Layout]] = {"facefit": facefit_layout, "openface": openface_layout}
