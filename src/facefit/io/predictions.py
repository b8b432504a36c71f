"""What other tools found, read from the files that they wrote."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from facefit.compute.kernel import Doubles
from facefit.errors import DatasetError
from facefit.geometry.placement import Points
from facefit.io.label_formats import LABEL_FORMATS, read_labels
from facefit.io.labels import ANGLES, read_pts
from facefit.io.text import Row, read_cells, read_rows

Name = tuple[str, ...]
"""The parts of an image's path, as many as a file gives."""

_IMAGE_COLUMNS = ("source", "image", "file", "filename")
_OPENFACE_ANGLES = ("pose_rx", "pose_ry", "pose_rz")
_NO_ANGLES = np.full(3, np.nan)


class Prediction(NamedTuple):
    image: Name
    points: Points
    """Empty from a tool that gives only angles."""
    angles: Doubles
    """NaN from a tool that gives only points."""
    place: str


def read_predictions(path: Path) -> list[Prediction]:
    """A table, a label file, or a folder with a .pts file or an OpenFace table for each image."""
    if path.is_dir():
        found = [each for file in sorted(path.rglob("[!.]*")) for each in _read_own_file(file, path)]
    elif not path.exists():
        raise DatasetError(f"{path}: no such file or folder")
    elif path.suffix.lower() == ".csv":
        found = list(_read_table(path, None))
    elif path.suffix.lower() in LABEL_FORMATS:
        faces = read_labels(path, Path())
        found = [Prediction(face.image.parts, face.points, _NO_ANGLES, face.place) for face in faces]
    else:
        raise DatasetError(f"{path}: expected a folder, or a .csv, {', '.join(LABEL_FORMATS)} file")
    if not found:
        raise DatasetError(f"{path}: holds no predictions")
    for each in found:
        if len(each.points) != len(found[0].points):
            raise DatasetError(
                f"{each.place}: has {len(each.points)} points, where the first has {len(found[0].points)}"
            )
        if np.isnan(each.points).any():  # Leaving out the hard points would lower a tool's error.
            raise DatasetError(f"{each.place}: point {np.isnan(each.points).argmax()} is missing")
    return found


def _read_own_file(file: Path, folder: Path) -> Iterator[Prediction]:
    name = file.relative_to(folder).with_suffix("").parts
    if file.suffix.lower() == ".pts" and not np.isnan(points := read_pts(file)).all():
        yield Prediction(name, points, _NO_ANGLES, str(file))
    elif file.suffix.lower() == ".csv" and file.name != "faces.csv":
        yield from _read_table(file, name)


def _read_table(table: Path, own_image: Name | None) -> Iterator[Prediction]:
    columns = None
    for place, row in read_rows(table, []):
        image_column, point_columns, angle_columns = columns = columns or _columns_of(row, table, own_image)
        image = PurePosixPath(row.get(image_column, "").replace("\\", "/")).parts or own_image
        if not image:
            raise DatasetError(f"{place}: names no image")
        if _is_blank(row, point_columns or angle_columns) or row.get("success") in ("0", "0.0"):
            continue
        angles = _NO_ANGLES if _is_blank(row, angle_columns) else read_cells(place, row, angle_columns)
        if angle_columns == _OPENFACE_ANGLES:
            angles = np.degrees(angles) * (-1, 1, 1)
        yield Prediction(image, read_cells(place, row, point_columns).view(np.complex128), angles, place)


def _columns_of(row: Row, table: Path, own_image: Name | None) -> tuple[str, list[str], Sequence[str]]:
    """Those of the image, the points (x_0, x0 or x_1 on) and the angles."""
    image = next((column for column in _IMAGE_COLUMNS if column in row), "")
    if not (image or own_image):
        raise DatasetError(f"{table}: the first row has no column {' or '.join(_IMAGE_COLUMNS)}")
    runs = (
        [name for name in row if re.fullmatch(rf"x{re.escape(mark)}\d{{1,4}}", name)] for mark in ("_", "", " ", ".")
    )
    xs = next((run for run in runs if len(run) > 2), [])  # Two would be a box.
    xs.sort(key=lambda name: int(name.lstrip("x_ .")))
    angles = next((each for each in (ANGLES, _OPENFACE_ANGLES) if each[0] in row), ())
    if not (xs or angles):
        raise DatasetError(f"{table}: the first row has neither x_0, y_0, x_1... nor {', '.join(ANGLES)}")
    return image, [axis + name[1:] for name in xs for axis in "xy"], angles


def _is_blank(row: Row, columns: Sequence[str]) -> bool:
    return all(row.get(column, "").lower() in ("", "nan", "na") for column in columns)


def by_image(predictions: Sequence[Prediction], images: Sequence[Path], root: Path) -> dict[Path, list[Prediction]]:
    """The predictions for each of a dataset's images. Those for other images are passed over.

    A name stands for an image if it is the end of the image's path, or itself ends with the image's
    path from the dataset's `root`. The image's suffix may be left off.
    """
    endings: dict[Name, set[Path]] = defaultdict(set)
    for image in images:
        for parts in (image.absolute().parts, image.absolute().with_suffix("").parts):
            for first in range(len(parts)):
                endings[parts[first:]].add(image)
    claims: dict[Path, dict[tuple[int, Name], list[Prediction]]] = defaultdict(lambda: defaultdict(list))
    for each in predictions:
        ending = next((each.image[first:] for first in range(len(each.image)) if each.image[first:] in endings), ())
        meant = [
            image for image in endings.get(ending, ()) if ending == each.image or len(ending) >= _depth(image, root)
        ]
        if len(meant) > 1:
            raise DatasetError(
                f"{each.place}: could be for {' or '.join(map(str, sorted(meant)[:2]))}; name its folder too"
            )
        for image in meant:
            claims[image][len(ending), each.image].append(each)
    found = {}
    for image, rivals in claims.items():
        best, *others = sorted(rivals, reverse=True)
        if others and others[0][0] == best[0]:
            raise DatasetError(f"{rivals[best][0].place} and {rivals[others[0]][0].place}: either could be for {image}")
        found[image] = rivals[best]
    return found


def _depth(image: Path, root: Path) -> int:
    return len(image.relative_to(root).parts) if image.is_relative_to(root) else 1
