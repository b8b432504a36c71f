"""A table, read one recording at a time, with only what a summary needs of each row."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from facefit.errors import DatasetError
from facefit.estimators.expression import ACTION_UNITS
from facefit.geometry.directions import direction_from_angles
from facefit.io.tables.blocks import Block
from facefit.io.tables.formats import read_blocks
from facefit.io.tables.record import Record
from facefit.runtime.kernel import Array, Doubles

OPENNESS = "right_eye_openness", "left_eye_openness", "mouth_openness"
ANGLES = "pitch", "yaw", "roll"

_EXPECTED = "source", "frame", "time", "timestamp", "face_id", "confidence"
_POINTS = range(0, 68, 8)  # Enough for a face's size and its usual uncertainty.
_PLAIN = "confidence", *ANGLES, *OPENNESS, "blink", "brightness", "pixel_change", *ACTION_UNITS
_OF_OPENFACE = {"time": "timestamp", "blink": "AU45_c", **{unit: f"{unit}_c" for unit in ACTION_UNITS}}
_WANTED = {*_EXPECTED, *_PLAIN, *_OF_OPENFACE.values(), "gaze_pitch", "gaze_yaw", "tx", "ty", "tz", "success"}
_WANTED |= {f"{prefix}_{point}" for prefix in ("x", "y", "uncertainty") for point in _POINTS}
_WANTED |= {*(f"{prefix}{axis}" for prefix in ("pose_R", "pose_T", "gaze_0_") for axis in "xyz")}
_LONGEST_FRAME = 0.5  # Seconds; or 5 usual frames. The rest of a longer wait is a pause in the recording.

type Columns = dict[str, Array]
"""Those that the table has, or that follow from it. `off_camera` is the gaze's angle from the camera in degrees;
`x`, `y` and `size` are the face's in pixels; and `uncertainty` is a share of its size."""


@dataclass(frozen=True)
class Recording:
    source: str
    times: Doubles
    """Of its frames, and then of the last one's end."""
    rows: Columns
    """One for each face, by id and then by time. `frame` counts within `times`, and `seconds` is its length."""
    seconds: Doubles
    """The length of each frame."""

    def people(self) -> Iterator[tuple[int, Columns]]:
        ids = self.rows["face_id"]
        for first, end in pairwise([*np.flatnonzero(np.diff(ids, prepend=np.nan)), len(ids)]):
            yield int(ids[first]), {name: values[first:end] for name, values in self.rows.items()}


def read_recordings(table: Path, record: Record | None) -> Iterator[Recording]:
    pieces: list[Columns] = []
    source, finished = "", set()
    for block in read_blocks(table, _EXPECTED, _WANTED):
        columns = _columns_of(block, has_camera=bool(record and record.has_camera))
        sources = np.asarray(block.cells("source"), object) if "source" in block else None
        starts = [0] if sources is None else [0, *np.flatnonzero(sources[1:] != sources[:-1]) + 1]
        for first, end in pairwise([*starts, len(block.lines)]) if len(block.lines) else ():
            name = _only_source(table, record) if sources is None else str(sources[first])
            if pieces and name != source:
                finished.add(source)
                yield _recording(source, pieces)
            if (source := name) in finished:
                raise DatasetError(
                    f"{block.place(first)}: the rows of {name} are not together; sort the table by source"
                )
            pieces.append({name: values[first:end] for name, values in columns.items()})
    if pieces:
        yield _recording(source, pieces)


def _only_source(table: Path, record: Record | None) -> str:
    return next(iter(record.files.values())).source if record and len(record.files) == 1 else table.name


def _columns_of(block: Block, has_camera: bool) -> Columns:
    def numbers(*names: str) -> Doubles | None:
        return (
            np.array([block.numbers(name) for name in names])
            if names and all(name in block for name in names)
            else None
        )

    is_openface = "timestamp" in block and "time" not in block
    names = {name: name for name in ("time", "face_id", *_PLAIN)} | (_OF_OPENFACE if is_openface else {})
    columns = {name: block.numbers(own) for name, own in names.items() if own in block or name in ("time", "face_id")}
    if (is_empty := np.isnan(columns["time"])).any():
        raise DatasetError(f"{block.place(int(is_empty.argmax()))}: has no time")
    if is_openface:
        columns["face_id"] = np.where(block.numbers("confidence") > 0, columns["face_id"], np.nan)
        if (radians := numbers("pose_Rx", "pose_Ry", "pose_Rz")) is not None:
            columns |= dict(zip(ANGLES, np.degrees(radians) * [[-1], [1], [1]], strict=True))
        gaze, place = numbers("gaze_0_x", "gaze_0_y", "gaze_0_z"), numbers("pose_Tx", "pose_Ty", "pose_Tz")
    else:
        angles = numbers("gaze_pitch", "gaze_yaw")
        gaze = None if angles is None else direction_from_angles(*angles)
        place = numbers("tx", "ty", "tz") if has_camera else np.array([[0.0], [0], [1]])
    if gaze is not None and place is not None:
        cosines = -(gaze * place).sum(0) / (np.linalg.norm(place, axis=0) + 1e-9)
        columns["off_camera"] = np.degrees(np.arccos(cosines.clip(-1, 1)))
    points = [point for point in _POINTS if f"x_{point}" in block]
    xs, ys, errors = (numbers(*(f"{prefix}_{point}" for point in points)) for prefix in ("x", "y", "uncertainty"))
    if xs is not None and ys is not None and len(points) == len(_POINTS):
        columns |= {"x": xs.mean(0), "y": ys.mean(0), "size": (np.ptp(xs, 0) + np.ptp(ys, 0)) / 2}
        columns |= {} if errors is None else {"uncertainty": errors.mean(0) / (columns["size"] + 1e-9)}
    exact = {"time": np.float64, "face_id": np.float32, **dict.fromkeys(ANGLES, np.float32)}
    with np.errstate(over="ignore"):
        return {name: values.astype(exact.get(name, np.float16)) for name, values in columns.items()}


def _recording(source: str, pieces: list[Columns]) -> Recording:
    """It empties `pieces` as it goes, so that no row is held twice."""
    rows = {name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}
    pieces.clear()
    times, rows["frame"] = np.unique(rows["time"], return_inverse=True)
    steps = np.diff(times)
    usual = float(np.median(steps)) if len(steps) else 0.0
    seconds = np.append(np.minimum(steps, max(_LONGEST_FRAME, 5 * usual)), usual)
    order = np.lexsort((rows["frame"], rows["face_id"]))[: np.isfinite(rows["face_id"]).sum()]
    # A clock that stands still gives two frames one time. The second has no length.
    order = order[(np.diff(rows["frame"][order], prepend=-1) != 0) | (np.diff(rows["face_id"][order], prepend=-1) != 0)]
    for name in rows:
        rows[name] = rows[name][order]
    rows["seconds"] = seconds[rows["frame"]]
    return Recording(source, np.append(times, times[-1] + usual), rows, seconds)
