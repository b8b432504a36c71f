"""Folders of labelled faces, and tables of scenes in which every face is boxed."""

import csv
import re
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from facefit.compute.kernel import Array, Doubles
from facefit.errors import DatasetError
from facefit.geometry.placement import Points, as_points, as_xy
from facefit.io.images import IMAGE_SUFFIXES

_BOX = ("x0", "y0", "x1", "y1")
_VALIDATION_EVERY = 16


@dataclass(frozen=True, eq=False)
class LabelledFace:
    image: Path
    points: Points
    box: Doubles | None = None
    """A detector's box, where the dataset gives one."""
    split: str | None = None


@dataclass(frozen=True, eq=False)
class Scene:
    image: Path
    boxes: Doubles
    """(N, 4), around every face in the photo."""
    ignored: Array
    """(N,) true for faces that are neither to be learned from nor counted."""


def is_validation(image: Path) -> bool:
    """Whether a training image is held out. `name_1` and `name_2`, crops of one photo, go together."""
    photo = re.sub(r"_\d{1,2}$", "", image.stem)
    return zlib.crc32(photo.encode(errors="replace")) % _VALIDATION_EVERY == 0


def read_faces(folder: Path, *, training: bool) -> list[LabelledFace]:
    """The `train` split of a folder's `faces.csv`, or the rest; with no such table, every face."""
    if not folder.is_dir():
        raise DatasetError(f"{folder}: no such folder")
    table = folder / "faces.csv"
    files = _Files(folder)
    if table.exists():
        faces = []
        for place, row in read_rows(table, ["image"]):
            split = row.get("split", "").lower() or None
            if split is None or (split == "train") == training:
                image = folder / row["image"].replace("\\", "/")
                box = _read_box(place, row) if any(row.get(name) for name in _BOX) else None
                faces.append(LabelledFace(image, read_pts(files.beside(image, {".pts"})), box, split))
    else:
        faces = [LabelledFace(files.beside(path, IMAGE_SUFFIXES), read_pts(path)) for path in files.labels()]
    if not faces:
        raise DatasetError(f"{folder}: no labelled faces to {'train' if training else 'evaluate'} on")
    for face in faces:
        if len(face.points) != len(faces[0].points):
            counts = f"{len(face.points)} points, but {faces[0].image} has {len(faces[0].points)}"
            raise DatasetError(f"{face.image}: {counts}")
    return faces


class _Files:
    """Pairs images with labels by name, whatever the case of their suffixes."""

    def __init__(self, folder: Path) -> None:
        self._by_stem: dict[Path, list[Path]] = defaultdict(list)
        for path in sorted(folder.rglob("[!.]*")):
            self._by_stem[path.with_suffix("")].append(path)

    def labels(self) -> list[Path]:
        return [path for paths in self._by_stem.values() for path in paths if path.suffix.lower() == ".pts"]

    def beside(self, path: Path, suffixes: frozenset[str] | set[str]) -> Path:
        found = [each for each in self._by_stem.get(path.with_suffix(""), []) if each.suffix.lower() in suffixes]
        if len(found) != 1:
            wanted = ".pts file" if ".pts" in suffixes else "image"
            raise DatasetError(f"{path}: expected one {wanted} of the same name, found {len(found)}")
        return found[0]


def read_pts(path: Path) -> Points:
    """The points of an iBUG file, which counts pixels from 1, counted from 0."""
    layout = re.fullmatch(r"([^{}]*)\{([^{}]*)\}\s*", _read_text(path))
    if layout is None:
        raise DatasetError(f"{path}: expected points between {{ and }}")
    rows = [line.split() for line in layout[2].splitlines() if line.strip()]
    xy = np.array([read_numbers(f"{path}, point {index}", row, 2) for index, row in enumerate(rows)])
    declared = re.search(r"n_points\s*:\s*(\d{1,9})", layout[1], re.IGNORECASE)
    if declared and int(declared[1]) != len(xy):
        raise DatasetError(f"{path}: declares {declared[1]} points, but holds {len(xy)}")
    if len(xy) < 3 or np.ptp(xy, axis=0).max() < 2:
        raise DatasetError(f"{path}: a face needs at least 3 points that span 2 pixels")
    return as_points(xy - 1)


def write_pts(path: Path, points: Points) -> None:
    lines = "".join(f"{x:.3f} {y:.3f}\n" for x, y in as_xy(points) + 1)
    path.write_text(f"version: 1\nn_points: {len(points)}\n{{\n{lines}}}\n")


def read_scenes(table: Path) -> list[Scene]:
    """The photos of a table with the columns image, x0, y0, x1, y1 and ignore."""
    rows = defaultdict(list)
    for place, row in read_rows(table, ["image", *_BOX, "ignore"]):
        rows[row["image"]].append(read_numbers(place, [row[name] for name in (*_BOX, "ignore")], 5))
    scenes = []
    for name, faces in rows.items():
        boxes, ignored = np.array(faces)[:, :4], np.array(faces)[:, 4] != 0
        empty = (boxes[:, 2:] <= boxes[:, :2]).any(1)
        scenes.append(Scene(table.parent / name, boxes[~empty], ignored[~empty]))
    return scenes


def read_rows(table: Path, required: Sequence[str]) -> Iterator[tuple[str, dict[str, str]]]:
    """Each non-empty row of a CSV file by lower-case column name, with its place for messages."""
    try:
        lines = list(csv.reader(_read_text(table).splitlines(), skipinitialspace=True))
    except csv.Error as error:
        raise DatasetError(f"{table}: {error}") from error
    rows = [(number, cells) for number, cells in enumerate(lines, 1) if "".join(cells).strip()]
    names = [name.strip().lower() for name in rows[0][1]] if rows else []
    if missing := [name for name in required if name not in names]:
        raise DatasetError(f"{table}: the first row, split at commas, has no column {', '.join(missing)}")
    for number, cells in rows[1:]:
        place = f"{table}, line {number}"
        if "".join(cells[len(names) :]).strip():
            raise DatasetError(f"{place}: more cells than columns")
        cells += [""] * (len(names) - len(cells))
        yield place, {name: cell.strip() for name, cell in zip(names, cells, strict=False)}


def read_numbers(place: str, words: Sequence[str], count: int) -> Doubles:
    try:
        numbers = np.array(words, np.float64)
    except ValueError:
        numbers = np.empty(0)
    if len(numbers) != count or not (np.abs(numbers) < 1e7).all():
        raise DatasetError(f"{place}: expected {count} numbers, not '{' '.join(words)[:60]}'")
    return numbers


def _read_box(place: str, row: dict[str, str]) -> Doubles:
    box = read_numbers(place, [row.get(name, "") for name in _BOX], 4)
    if (box[2:] <= box[:2]).any():
        raise DatasetError(f"{place}: the box needs x0 < x1 and y0 < y1")
    return box


def _read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise DatasetError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise DatasetError(f"{path}: not UTF-8 text") from error
