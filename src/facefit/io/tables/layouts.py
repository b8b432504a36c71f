"""Which columns a table has, and each face's numbers for them."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from facefit.geometry.rotations import angles_from_rotation
from facefit.results import GOOD_FIT, Face, Frame, Output
from facefit.runtime.kernel import Doubles

Numbers = list[float]
"""One row, in which NaN is an empty cell."""

_STRONGEST = 5  # OpenFace's intensity.


@dataclass(frozen=True)
class Layout:
    columns: dict[str, int]
    """The name of each column of numbers, and its decimal places."""
    row: Callable[[Frame, Face | None], Numbers]
    source_at: int | None
    """Where the column of file names goes among them, if there is one."""
    spacing: str = ""
    """In CSV, after each comma."""

    @property
    def names(self) -> list[str]:
        names = list(self.columns)
        return names if self.source_at is None else [*names[: self.source_at], "source", *names[self.source_at :]]

    def rows(self, frame: Frame) -> Iterator[Numbers]:
        """One for each face, or one for a frame without any."""
        return (self.row(frame, face) for face in frame.faces or [None])


@dataclass(frozen=True)
class TableSpec:
    """What a layout may depend on."""

    points: int
    outputs: tuple[Output, ...]
    is_one_file: bool = False


@cache
def _per_point(count: int, decimals: int, *prefixes: str) -> dict[str, int]:
    return {f"{prefix}_{index}": decimals for prefix in prefixes for index in range(count)}


def facefit_layout(spec: TableSpec) -> Layout:
    columns = {"frame": 0, "time": 6, "face_id": 0, "confidence": 3, "pitch": 2, "yaw": 2, "roll": 2}
    columns |= {"tx": 1, "ty": 1, "tz": 1, **_per_point(spec.points, 3, "x", "y")}
    columns |= _per_point(spec.points, 2, "visibility")
    columns |= {column: output.decimals for output in spec.outputs for column in output.columns}
    columns |= _per_point(spec.points, 2, "uncertainty")

    def row(frame: Frame, face: Face | None) -> Numbers:
        if face is None:
            return [frame.index, frame.time] + [math.nan] * (len(columns) - 2)
        pose = face.pose
        head = [pose.pitch, pose.yaw, pose.roll, *pose.translation.tolist()] if pose else [math.nan] * 6
        points = face.landmarks.T.ravel().tolist() + face.visibility.tolist()
        estimates = [number for each in spec.outputs for number in each.numbers(face.estimates.get(each.name))]
        return [
            frame.index,
            frame.time,
            face.id,
            face.confidence,
            *head,
            *points,
            *estimates,
            *face.uncertainty.tolist(),
        ]

    return Layout(columns, row, source_at=0)


def openface_layout(spec: TableSpec) -> Layout:
    """OpenFace's columns. It writes a table for each file, so several files add `source` at the end."""
    columns = {"frame": 0, "face_id": 0, "timestamp": 3, "confidence": 2, "success": 0}
    outputs = {output.name: output for output in spec.outputs}
    if has_gaze := "gaze" in outputs:
        columns |= {f"gaze_{eye}_{axis}": 4 for eye in "01" for axis in "xyz"} | {"gaze_angle_x": 4, "gaze_angle_y": 4}
    columns |= {f"pose_T{axis}": 1 for axis in "xyz"} | {f"pose_R{axis}": 4 for axis in "xyz"}
    columns |= _per_point(spec.points, 2, "x", "y", "X", "Y", "Z")
    if units := outputs.get("action_units"):
        columns |= {f"{unit}_r": 2 for unit in units.columns} | {f"{unit}_c": 0 for unit in units.columns}

    def row(frame: Frame, face: Face | None) -> Numbers:
        if face is None:
            return [frame.index + 1, 0, frame.time] + [0] * (len(columns) - 3)
        start = [frame.index + 1, face.id, frame.time, face.confidence, face.confidence >= GOOD_FIT]
        in_3d = [math.nan] * (3 * spec.points) if face.landmarks_3d is None else face.landmarks_3d.T.ravel().tolist()
        points = face.landmarks.T.ravel().tolist() + in_3d
        gaze, chances = _openface_gaze(face) if has_gaze else [], units.numbers(face.action_units) if units else []
        return start + gaze + _openface_pose(face) + points + _openface_units(np.array(chances))

    return Layout(columns, row, source_at=None if spec.is_one_file else len(columns))


def _openface_pose(face: Face) -> Numbers:
    """OpenFace's angles are always in the camera's frame, like its gaze."""
    if face.pose is None:
        return [math.nan] * 6
    pitch, yaw, roll = map(math.radians, angles_from_rotation(face.pose.to_camera(face.pose.rotation)), strict=True)
    return [*face.pose.translation.tolist(), -pitch, yaw, roll]


def _openface_gaze(face: Face) -> Numbers:
    """Both eyes get the one gaze that they share."""
    if face.pose is None or face.gaze is None:
        return [math.nan] * 8
    x, y, z = face.pose.to_camera(face.gaze.direction).tolist()
    return [x, y, z, x, y, z, math.atan2(x, -z), math.atan2(y, -z)]


def _openface_units(chances: Doubles) -> Numbers:
    """Each step of strength halves the chance that a unit is absent, so 1 is where it becomes present."""
    strengths = -np.log2(np.maximum(1 - chances, 2.0**-_STRONGEST)) + 0.0  # The sum turns -0 into 0.
    return [*strengths.tolist(), *np.rint(chances).tolist()]


LAYOUTS: dict[str, Callable[[TableSpec], Layout]] = {
    "facefit": facefit_layout,
    "openface": openface_layout,
    "openface-windows": lambda spec: replace(openface_layout(spec), spacing=" "),
}
