"""SIFT-style descriptors, read in constant time from an integral image of gradient orientations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid, warp
from facefit.runtime.kernel import Floats, helper, kernel
from facefit.runtime.simd.lanes import item, load, load_half, maximum, minimum, sqrt, store

ORIENTATIONS, CELLS = 8, 4
LENGTH = CELLS * CELLS * ORIENTATIONS

# A gradient's share of a bin is the lesser of its parts along the bin's two neighbours. That is
# 1 on the bin's own direction and falls to 0 at theirs, with no angle ever computed.
_BINS = 2 * np.pi * np.arange(ORIENTATIONS) / ORIENTATIONS
_NEIGHBOURS = np.array([f(_BINS + side * np.pi / 4) for side in (-1, 1) for f in (np.cos, np.sin)], np.float32)
SCALE_FIELDS = [(name, np.float64) for name in ("face_size", "cell", "span")]
"""A `DescriptorScale` as a record, for kernels."""
_FLAT_SHARE = 0.1  # Of the view's mean contrast, added to each descriptor's so that noise is not blown up.


@dataclass(frozen=True)
class DescriptorScale:
    """How finely a stage looks."""

    face_size: float
    """Pixels across the face in its view; 0 to read the view of the stage before."""
    cell: float
    """The side of a descriptor's cell, as a share of the face."""
    span: float = 1.5
    """The side of the view, in faces."""

    def __post_init__(self) -> None:
        if self.face_size and not 4 <= self.face_size * self.span <= 1024:
            raise ValueError("a stage's view must be 4 to 1024 pixels wide")

    def describe(self, image: Pyramid, frame: Similarity, points: Points) -> Floats:
        return describe_anew(image, frame, points, self.face_size, self.cell, self.span)


@kernel
def orientation_integral(image: Pyramid, frame: Similarity, span: float, face_size: float) -> Floats:
    """(side + 1, side + 1, 8) running sums of the gradients of an upright view, `span` faces wide."""
    across, side = frame.axis / face_size, round(face_size * span)
    view = warp(image, frame.centre, across, 1j * across, side + 2, side + 2)
    sums = np.empty((side + 1, side + 1, ORIENTATIONS), np.float32)
    first_x, first_y = load_half(_NEIGHBOURS, 0), load_half(_NEIGHBOURS, ORIENTATIONS)
    second_x, second_y = load_half(_NEIGHBOURS, 2 * ORIENTATIONS), load_half(_NEIGHBOURS, 3 * ORIENTATIONS)
    zero, line = first_x * 0, (side + 1) * ORIENTATIONS
    for at in range(0, line, ORIENTATIONS):
        store(sums, at, zero)
    dx, dy = np.empty(side, np.float32), np.empty(side, np.float32)
    for row in range(1, side + 1):
        for column in range(side):
            dx[column] = view[row, column + 2] - view[row, column]
            dy[column] = view[row + 1, column + 1] - view[row - 1, column + 1]
        along_row, at = zero, row * line
        store(sums, at, zero)
        for column in range(side):
            x, y = item(dx, column), item(dy, column)
            along_row += maximum(minimum(first_x * x + first_y * y, second_x * x + second_y * y), 0)
            at += ORIENTATIONS
            store(sums, at, along_row + load_half(sums, at - line))
    return sums


@helper
def split(position: float, side: int) -> tuple[int, float]:
    """The whole and fractional parts of a position, kept under `side`."""
    position = min(position, side - 1e-3) if position > 0 else 0.0
    return int(position), position - int(position)


@helper
def blend(histograms: Floats, at: int, line: int, rightward: float, downward: float) -> Any:
    """Between the histogram at `at` and those to its right and a `line` below."""
    upper, lower = load_half(histograms, at), load_half(histograms, at + line)
    upper += (load_half(histograms, at + ORIENTATIONS) - upper) * rightward
    lower += (load_half(histograms, at + line + ORIENTATIONS) - lower) * rightward
    return upper + (lower - upper) * downward


@kernel
def describe(sums: Floats, frame: Similarity, face_size: float, points: Points, cell: float) -> Floats:
    """4x4x8 root histograms at each point, in one row. `cell` is a cell's side as a share of the face."""
    side, corners = len(sums) - 1, CELLS + 1
    line, cell = (side + 1) * ORIENTATIONS, cell * face_size
    flat = 1e-3
    for orientation in range(ORIENTATIONS):
        flat += _FLAT_SHARE * (sums[side, side, orientation] / side**2 + 0.05) * (CELLS * cell) ** 2
    result = np.empty(len(points) * LENGTH, np.float32)
    grid, totals = np.empty(corners * corners * ORIENTATIONS, np.float32), np.empty(ORIENTATIONS, np.float32)
    lefts, rightwards = np.empty(corners, np.int64), np.empty(corners, np.float32)
    to_view = face_size / frame.axis
    for index in range(len(points)):
        corner = (points[index] - frame.centre) * to_view + (side - CELLS * cell) / 2 * (1 + 1j)
        for column in range(corners):
            lefts[column], rightwards[column] = split(corner.real + column * cell, side)
        for row in range(corners):
            top, downward = split(corner.imag + row * cell, side)
            for column in range(corners):
                between = blend(sums, top * line + lefts[column] * ORIENTATIONS, line, rightwards[column], downward)
                store(grid, (row * corners + column) * ORIENTATIONS, between)
        store(totals, 0, box_sum(load_half, grid, corners, 0, 0, CELLS))
        contrast = flat
        for orientation in range(ORIENTATIONS):
            contrast += totals[orientation]
        for row in range(CELLS):
            for column in range(0, CELLS, 2):  # A whole vector holds two cells.
                histograms = maximum(box_sum(load, grid, corners, row, column, 1) * (1 / contrast), 0)
                store(result, index * LENGTH + (row * CELLS + column) * ORIENTATIONS, sqrt(histograms))
    return result


@kernel
def describe_anew(
    image: Pyramid, frame: Similarity, points: Points, face_size: float, cell: float, span: float
) -> Floats:
    return describe(orientation_integral(image, frame, span, face_size), frame, face_size, points, cell)


@helper
def box_sum(read: Any, sums: Floats, corners: int, row: int, column: int, side: int) -> Any:
    """Over a square of an integral image that is `corners` wide. `read` is `load_half`, or `load` for two squares."""
    at, right, down = (row * corners + column) * ORIENTATIONS, side * ORIENTATIONS, side * corners * ORIENTATIONS
    return read(sums, at + down + right) - read(sums, at + down) - (read(sums, at + right) - read(sums, at))
