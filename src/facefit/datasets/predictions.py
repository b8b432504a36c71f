"""What other tools found, read from the files that they wrote."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from facefit.datasets.dataset import BOX_COLUMNS
from facefit.datasets.formats import LABEL_FORMATS, read_labels
from facefit.datasets.formats.pts import read_pts
from facefit.datasets.labels import ANGLES, LabelledFace, Problems, composed
from facefit.errors import DatasetError
from facefit.geometry.rotations import angles_from_rotation, rotation_from_angles, rotation_towards
from facefit.geometry.similarity import Points
from facefit.io.tables.blocks import Block, Row
from facefit.io.tables.formats import TABLE_SUFFIXES, read_blocks
from facefit.io.tables.record import Record
from facefit.runtime.kernel import Doubles

Name = tuple[str, ...]
"""The parts of an image's path, as many as a file gives."""

_IMAGE_COLUMNS = ("source", "image", "file", "filename")
_SCORE_COLUMNS = ("score", "confidence")
_OPENFACE_ANGLES = ("pose_rx", "pose_ry", "pose_rz")
_POSITIONS: dict[tuple[str, ...], tuple[str, ...]] = {
    ANGLES: ("tx", "ty", "tz"),
    _OPENFACE_ANGLES: ("pose_tx", "pose_ty", "pose_tz"),
}
_POINT_MARKS = ("_", "", " ", ".")
_EXPECTED = (*_IMAGE_COLUMNS, *(f"{axis}{mark}1" for mark in _POINT_MARKS for axis in "xy"), *ANGLES, *_OPENFACE_ANGLES)
_NO_ANGLES = np.full(3, np.nan)


class Prediction(NamedTuple):
    image: Name
    points: Points
    """Empty from a tool that gives only angles."""
    angles: Doubles
    """From the line of sight; NaN from a tool that gives only points."""
    place: str
    labels: LabelledFace | None = None
    """Where it came from a label file, whose points may lie on the image's stored pixels."""
    score: float = 0.0


def read_predictions(path: Path, accept_boxes: bool = False) -> list[Prediction]:
    """A table, a label file, or a folder with a .pts file or an OpenFace table for each image.

    If it `accept_boxes`, a box's two corners stand for the points of a table that has none.
    """
    if path.is_dir():
        found = [each for file in sorted(path.rglob("[!.]*")) for each in _read_own_file(file, path, accept_boxes)]
    elif not path.exists():
        raise DatasetError(f"{path}: no such file or folder")
    elif path.suffix.lower() in TABLE_SUFFIXES:
        found = list(_read_table(path, _name(path.stem), accept_boxes))
    elif path.suffix.lower() in LABEL_FORMATS:
        faces = read_labels(path, Path(), problems := Problems())
        problems.raise_any()
        found = [Prediction(_name(face.image), face.points, _NO_ANGLES, face.place, face) for face in faces]
    else:
        raise DatasetError(f"{path}: expected a folder, or a {', '.join([*TABLE_SUFFIXES, *LABEL_FORMATS])} file")
    if not found:
        raise DatasetError(f"{path}: holds no predictions")
    for each in found:
        if len(each.points) != len(found[0].points):
            raise DatasetError(f"{each.place}: has {len(each.points)} points; the first has {len(found[0].points)}")
        if np.isnan(each.points).any():  # Leaving out the hard points would lower a tool's error.
            raise DatasetError(f"{each.place}: point {np.isnan(each.points).argmax()} is missing")
    return found


def _name(path: Path | str) -> Name:
    return PurePosixPath(composed(str(path)).replace("\\", "/")).parts


def _read_own_file(file: Path, folder: Path, accept_boxes: bool) -> Iterator[Prediction]:
    name = _name(file.relative_to(folder).with_suffix(""))
    if file.suffix.lower() == ".pts" and not np.isnan(points := read_pts(file)).all():
        yield Prediction(name, points, _NO_ANGLES, str(file))
    elif file.suffix.lower() in TABLE_SUFFIXES and file.name != "faces.csv":
        yield from _read_table(file, name, accept_boxes)


def _read_table(table: Path, own_image: Name, accept_boxes: bool) -> Iterator[Prediction]:
    """A table with no column of images is for `own_image`."""
    record = Record.read(table)
    had_camera = record is not None and record.has_camera
    for block in read_blocks(table, _EXPECTED):
        image_column, point_columns, angle_columns = _columns_of(block, accept_boxes)
        score_columns = [column for column in _SCORE_COLUMNS if column in block and accept_boxes][:1]
        for row in block:
            image = _name(row.text(image_column)) if image_column else own_image
            if not image:
                raise DatasetError(f"{row.place}: names no image")
            if row.optional(["success"]) == 0 or row.optional(point_columns or angle_columns) is None:
                continue
            points = row.numbers(point_columns).view(np.complex128)
            if len(points) == 2 and (points[1].real < points[0].real or points[1].imag < points[0].imag):
                raise DatasetError(f"{row.place}: the box ends before it begins; x1 and y1 are a corner, not a size")
            score = row.numbers(score_columns)[0] if score_columns else 0.0
            yield Prediction(image, points, _angles(row, angle_columns, had_camera), row.place, score=score)


def _angles(row: Row, columns: tuple[str, ...], had_camera: bool) -> Doubles:
    """From the line of sight, like the truth. OpenFace's are in the camera's frame, as are ours if it was given."""
    if (angles := row.optional(columns)) is None:
        return _NO_ANGLES
    if columns == _OPENFACE_ANGLES:
        angles = np.degrees(angles) * (-1, 1, 1)
    elif not had_camera:
        return angles
    x, y, z = row.numbers(_POSITIONS[columns])
    if z <= 0:
        raise DatasetError(f"{row.place}: the head is not in front of the camera")
    return np.array(angles_from_rotation(rotation_towards(x / z, y / z).T @ rotation_from_angles(*angles)))


def _columns_of(block: Block, accept_boxes: bool) -> tuple[str, list[str], tuple[str, ...]]:
    """Those of the image, the points (x_0, x0 or x_1 on) and the angles."""
    image = next((column for column in _IMAGE_COLUMNS if column in block), "")
    names = {name.lower() for name in block.columns}
    runs = ([name for name in names if re.fullmatch(rf"x{re.escape(mark)}\d{{1,4}}", name)] for mark in _POINT_MARKS)
    xs = next((run for run in runs if len(run) > 2), [])  # Two would be a box.
    xs.sort(key=lambda name: int(name.lstrip("x_ .")))
    angles = next((each for each in _POSITIONS if each[0] in block), ())
    if accept_boxes and not xs and all(name in block for name in BOX_COLUMNS):
        return image, list(BOX_COLUMNS), ()
    if not (xs or angles):
        others = ", ".join(BOX_COLUMNS if accept_boxes else ANGLES)
        raise DatasetError(f"{block.path}: has neither the columns x_0, y_0, x_1... nor {others}")
    return image, [axis + name[1:] for name in xs for axis in "xy"], angles


def by_image(
    predictions: Sequence[Prediction], source: Path, images: Sequence[Path], root: Path
) -> dict[Path, list[Prediction]]:
    """The predictions from a `source` for each of a dataset's images. Those for other images are passed over.

    A name stands for an image if it is the end of the image's path, or itself ends with the image's
    path from the dataset's `root`. The image's suffix may be left off.
    """
    endings: dict[Name, set[Path]] = defaultdict(set)
    for image in images:
        for parts in (_name(image.absolute()), _name(image.absolute().with_suffix(""))):
            for first in range(len(parts)):
                endings[parts[first:]].add(image)
    claims: dict[Path, dict[tuple[int, Name], list[Prediction]]] = defaultdict(lambda: defaultdict(list))
    for each in predictions:
        ending = next((each.image[first:] for first in range(len(each.image)) if each.image[first:] in endings), ())
        is_whole = ending == each.image
        meant = [image for image in endings.get(ending, ()) if is_whole or len(ending) >= _depth(image, root)]
        if len(meant) > 1:
            one, other, *_ = sorted(meant)
            raise DatasetError(f"{each.place}: could be for {one} or {other}; name its folder too")
        for image in meant:
            claims[image][len(ending), each.image].append(each)
    if not claims:
        example = "/".join(predictions[0].image)
        raise DatasetError(f"{source}: names images such as {example}, and none is among those to evaluate on")
    found = {}
    for image, rivals in claims.items():
        best, *others = sorted(rivals, reverse=True)
        if others and others[0][0] == best[0]:
            raise DatasetError(f"{rivals[best][0].place} and {rivals[others[0]][0].place}: either could be for {image}")
        found[image] = rivals[best]
    return found


def _depth(image: Path, root: Path) -> int:
    return len(image.relative_to(root).parts) if image.is_relative_to(root) else 1
