"""iBUG's .pts files, one beside each image. They count pixels from 1."""

import re
from pathlib import Path

import numpy as np

from facefit.alignment.shape_model import ShapeModel
from facefit.datasets.labels import UNLABELLED
from facefit.datasets.scheme_files import write_scheme
from facefit.datasets.text import read_numbers, read_text
from facefit.errors import DatasetError
from facefit.geometry.similarity import Points, as_xy
from facefit.io.outputs import replacing


def read_pts(path: Path) -> Points:
    """`nan nan` or `-1 -1` is an unlabelled point."""
    layout = re.fullmatch(r"([^{}]*)\{([^{}]*)\}\s*", read_text(path))
    if layout is None:
        raise DatasetError(f"{path}: expected points between {{ and }}")
    rows = [line.split() for line in layout[2].lower().splitlines() if line.strip()]
    declared = re.search(r"n_points\s*:\s*(\d{1,9})", layout[1], re.IGNORECASE)
    if declared and int(declared[1]) != len(rows):
        raise DatasetError(f"{path}: declares {declared[1]} points, but holds {len(rows)}")
    points = np.full(len(rows), UNLABELLED)
    for index, row in enumerate(rows):
        if row != ["nan", "nan"] and (point := complex(*read_numbers(f"{path}, point {index}", row, 2))) != -1 - 1j:
            points[index] = point - (1 + 1j)
    return points


def pts_text(points: Points) -> str:
    lines = "".join(f"{x:.3f} {y:.3f}\n" for x, y in as_xy(points) + 1)
    return f"version: 1\nn_points: {len(points)}\n{{\n{lines}}}\n"


class PtsWriter:
    """Writes a folder of images with .pts files."""

    def __init__(self, folder: Path, shape: ShapeModel) -> None:
        self.images, self._scheme = folder, shape.scheme

    def has(self, image: Path) -> bool:
        return image.with_suffix(".pts").exists()

    def put(self, image: Path, size: tuple[int, int], points: Points) -> None:
        with replacing(image.with_suffix(".pts")) as draft:
            draft.write_text(pts_text(points))

    def finish(self) -> None:
        write_scheme(self.images, self._scheme)
