"""The detector's first stage: a small network that slides over every octave, and finds faces at any roll."""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from facefit.detection.candidates import LENIENT_NMS, NO_CANDIDATES, Candidates
from facefit.geometry.similarity import Points
from facefit.imaging.contrast import local_contrast
from facefit.imaging.pyramid import Pyramid, warp
from facefit.runtime.kernel import Floats, kernel
from facefit.runtime.layers.network import Network
from facefit.runtime.simd.lanes import LANES, load, magnitude, padded, store, total

SMALLEST_PROPOSAL = 16
"""The size in the proposal network's input to which the smallest wanted face is scaled."""
PROPOSAL_STRIDES = (8, 16)
PROPOSAL_SIZES = (22, 44)
"""The middle of the face sizes that each of the proposal network's outputs detects."""

_OVERLAP = 24  # Between areas, in the proposal network's pixels.
_LEAST_CONTRAST, _CONTEXT = 0.25, 16  # The mean that some square of a face always has; and pixels kept around those.


class Area(NamedTuple):
    """A part of the image at one octave, which the proposal network reads in one go."""

    centre: complex
    step: complex
    """From one of its pixels to the next on the right."""
    rows: int
    columns: int


def search_areas(image: Pyramid, min_face: float, longest_side: int = 640) -> list[Area]:
    """Overlapping areas that cover the image at every octave from `min_face` up."""

    def split(length: int, step: float) -> list[tuple[float, int]]:
        count = max(math.ceil((length / step - _OVERLAP) / (longest_side - _OVERLAP)), 1)
        side = padded(math.ceil((length / step + (count - 1) * _OVERLAP) / count))
        spacing = (length - side * step) / max(count - 1, 1)
        return [((length - 1) / 2 + (index - (count - 1) / 2) * spacing, side) for index in range(count)]

    areas, step = [], min_face / SMALLEST_PROPOSAL
    while True:
        for (y, rows), (x, columns) in product(split(image.height, step), split(image.width, step)):
            areas.append(Area(complex(x, y), complex(step), rows, columns))
        if min(image.height, image.width) / step < PROPOSAL_SIZES[-1]:
            return areas
        step *= 2


def propose(network: Network, image: Pyramid, areas: Sequence[Area], min_logit: float) -> Candidates:
    """Slide the proposal network over some areas."""
    found = []
    for centre, step, rows, columns in areas:
        busy, offset = _busy_part(local_contrast(warp(image, centre, step, 1j * step, rows, columns)))
        if not busy.size:
            continue
        outputs, corner = network(busy), centre + step * (offset - complex(columns, rows) / 2)
        for output, stride, size in zip(outputs, PROPOSAL_STRIDES, PROPOSAL_SIZES, strict=True):
            if len(cells := _read_cells(output[0], corner, step * stride, step * size, min_logit)):
                found.append(cells)
    if not found:
        return NO_CANDIDATES
    centres, axes, logits = np.concatenate(found).T.copy()  # Strided arrays would compile the kernel once more.
    return Candidates(centres, axes, logits.real.copy()).after_nms(min_logit, LENIENT_NMS)


@kernel
def _busy_part(contrast: Floats) -> tuple[Floats, complex]:
    """As the network's input, without the sky or wall around it; and where its corner lay."""
    rows, columns = contrast.shape
    top, left, bottom, right = rows, columns, 0, 0
    for y in range(0, rows, LANES):
        for x in range(0, columns, LANES):
            sizes = magnitude(load(contrast, y * columns + x))
            for row in range(y + 1, y + LANES):
                sizes += magnitude(load(contrast, row * columns + x))
            if total(sizes) > _LEAST_CONTRAST * LANES**2:
                top, left, bottom, right = min(top, y), min(left, x), max(bottom, y + LANES), max(right, x + LANES)
    top, left = max(top - _CONTEXT, 0), max(left - _CONTEXT, 0)
    bottom, right = (min(bottom + _CONTEXT, rows), min(right + _CONTEXT, columns)) if bottom else (top, left)
    busy = np.empty((1, bottom - top, right - left, 1), np.float32)
    for row in range(bottom - top):
        for x in range(0, right - left, LANES):
            store(busy, row * (right - left) + x, load(contrast, (top + row) * columns + left + x))
    return busy, complex(left, top)


@kernel
def _read_cells(output: Floats, corner: complex, stride: complex, size: complex, min_logit: float) -> Points:
    """A centre, axis and logit for each likely cell, which holds a logit, the offset to the face, and its log size."""
    rows, columns = output.shape[:2]
    found, count = np.empty((rows * columns, 3), np.complex128), 0
    for row in range(rows):
        for column in range(columns):
            if output[row, column, 0] > min_logit:
                logit, right, down, log_size = output[row, column, :4]
                found[count, 0] = corner + stride * complex(column + 0.5, row + 0.5) + size * complex(right, down)
                found[count, 1], found[count, 2] = size * np.exp(log_size), logit
                count += 1
    return found[:count]
