"""Finding faces: proposals at every octave, then a closer, upright look at each."""

import cmath
import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from facefit.compute.kernel import Array, Doubles, Floats, kernel
from facefit.compute.lanes import LANES
from facefit.geometry.placement import Placement, Points
from facefit.imaging.pyramid import Pyramid, standardize, warp, warp_into
from facefit.layers.network import Network

SMALLEST_PROPOSAL = 18
"""The size in the proposal network's input to which the smallest wanted face is scaled."""
PROPOSAL_STRIDES = (8, 16)
PROPOSAL_SIZES = (24, 48)
"""The middle of the face sizes that each of the proposal network's outputs answers for."""
VIEW, VIEW_FACE = 40, 22
"""The side of the picture that the refiner reads, and of the face in it."""

_PROPOSAL_LOGIT = -1.5
_SECOND_LOOK_LOGIT = -2.0
_OVERLAP = 24  # Between areas, in the proposal network's pixels.
_BATCH = 64  # Views refined at once, which bounds memory in a crowd.


class Detection(NamedTuple):
    placement: Placement
    logit: float
    """The log odds that this is a face."""


class Candidates(NamedTuple):
    """Possible faces, as parallel arrays."""

    centres: Points
    axes: Points
    logits: Doubles

    def take(self, chosen: Array | slice) -> "Candidates":
        return Candidates(self.centres[chosen], self.axes[chosen], self.logits[chosen])

    def distinct(self, least_logit: float, separation: float) -> "Candidates":
        """The likely ones, best first, without those that repeat a better one."""
        if not len(self.logits):
            return self
        ranking = (-self.logits).argsort(kind="stable")
        return self.take(_distinct(self.centres, self.axes, self.logits, ranking, least_logit, separation))


_NONE = Candidates(np.empty(0, np.complex128), np.empty(0, np.complex128), np.empty(0))


def _joined(parts: Sequence[tuple[Array, Array, Array]]) -> Candidates:
    return Candidates._make(map(np.concatenate, zip(*parts, strict=True)))


@kernel
def _distinct(
    centres: Points, axes: Points, logits: Doubles, ranking: Array, least_logit: float, separation: float
) -> Array:
    """Keep each likely face unless an earlier kept one of like size is within `separation` of their mean size."""
    kept, sizes, count = np.empty_like(ranking), np.empty(len(ranking)), 0
    for index in ranking:
        if not logits[index] > least_logit:
            break
        size = abs(axes[index])
        for earlier in range(count):
            if max(size, sizes[earlier]) < 2.5 * min(size, sizes[earlier]):
                gap = centres[index] - centres[kept[earlier]]
                if gap.real**2 + gap.imag**2 < (separation * (size + sizes[earlier]) / 2) ** 2:
                    break
        else:
            kept[count], sizes[count] = index, size
            count += 1
    return kept[:count]


@kernel
def proposal_input(view: Floats) -> Floats:
    """Scale 0..255 pixels in place. The root evens out contrast between shadow and light."""
    pixels = view.reshape(view.size)
    for index in range(len(pixels)):
        pixels[index] = (np.sqrt(pixels[index]) - np.float32(10)) * np.float32(0.3)
    return view


class Area(NamedTuple):
    """A part of the image at one octave, which the proposal network reads in one go."""

    centre: complex
    step: float
    rows: int
    columns: int


def search_areas(image: Pyramid, min_face: float, longest_side: int = 640) -> list[Area]:
    """Overlapping areas that cover the image at every octave from `min_face` up."""

    def split(length: int, step: float) -> list[tuple[float, int]]:
        count = max(math.ceil((length / step - _OVERLAP) / (longest_side - _OVERLAP)), 1)
        side = math.ceil((length / step + (count - 1) * _OVERLAP) / count / 8) * 8
        spacing = (length - side * step) / max(count - 1, 1)
        return [((length - 1) / 2 + (index - (count - 1) / 2) * spacing, side) for index in range(count)]

    areas, step = [], min_face / SMALLEST_PROPOSAL
    while True:
        for (y, rows), (x, columns) in product(split(image.height, step), split(image.width, step)):
            areas.append(Area(complex(x, y), step, rows, columns))
        if min(image.height, image.width) / step < PROPOSAL_SIZES[-1]:
            return areas
        step *= 2


def propose(
    network: Network, image: Pyramid, areas: Sequence[Area], least_logit: float = _PROPOSAL_LOGIT
) -> Candidates:
    """Slide the proposal network over some areas."""
    found = []
    for centre, step, rows, columns in areas:
        view = warp(image, centre, complex(step), 1j * step, rows, columns)
        outputs = network(proposal_input(view)[None, :, :, None])
        corner = centre - step * complex(columns, rows) / 2
        for output, stride, size in zip(outputs, PROPOSAL_STRIDES, PROPOSAL_SIZES, strict=True):
            if len(cells := _read_cells(output[0], corner, step * stride, step * size, least_logit)):
                found.append(cells)
    if not found:
        return _NONE
    centres, axes, logits = np.concatenate(found).T.copy()  # Strided arrays would compile the kernel once more.
    return Candidates(centres, axes, logits.real.copy()).distinct(least_logit, 0.3)


@kernel
def _read_cells(output: Floats, corner: complex, stride: float, size: float, least_logit: float) -> Points:
    """A centre, axis and logit for each likely cell, which holds a logit, the offset to the face, and its log size."""
    rows, columns = output.shape[:2]
    found, count = np.empty((rows * columns, 3), np.complex128), 0
    for row in range(rows):
        for column in range(columns):
            logit = output[row, column, 0]
            if logit > least_logit:
                offset = size * complex(output[row, column, 1], output[row, column, 2])
                found[count, 0] = corner + stride * complex(column + 0.5, row + 0.5) + offset
                found[count, 1], found[count, 2] = size * np.exp(output[row, column, 3]), logit
                count += 1
    return found[:count]


@kernel
def _views(image: Pyramid, centres: Points, axes: Points, mirrored: bool) -> Floats:
    area = VIEW * VIEW
    views = np.empty(len(centres) * area + LANES, np.float32)
    for index in range(len(centres)):
        step = axes[index] * (1 / VIEW_FACE)
        warp_into(views, index * area, image, centres[index], -step if mirrored else step, 1j * step, VIEW, VIEW)
        standardize(views[index * area : (index + 1) * area].reshape(VIEW, VIEW))
    return views[:-LANES].reshape(len(centres), VIEW, VIEW, 1)


def refine(network: Network, image: Pyramid, candidates: Candidates, mirrored: bool = False) -> Candidates:
    """Score each candidate from a view of its own, and correct its position, size and roll."""
    refined = Candidates(candidates.centres.copy(), candidates.axes.copy(), np.empty(len(candidates.centres)))
    for first in range(0, len(refined.centres), _BATCH):
        centres, axes, logits = refined.take(slice(first, first + _BATCH))
        _correct(centres, axes, logits, network(_views(image, centres, axes, mirrored))[0], -1 if mirrored else 1)
    return refined


@kernel
def _correct(centres: Points, axes: Points, logits: Doubles, answers: Floats, side: int) -> None:
    """In place, by the refiner's answers. `side` is -1 if it saw mirrored views."""
    for index in range(len(centres)):
        logits[index], right, down, log_size, cosine, sine = answers[index, 0, 0, :6]
        centres[index] += axes[index] * complex(side * right, down)
        axes[index] *= cmath.rect(math.exp(log_size), math.atan2(side * sine, cosine))


@dataclass(frozen=True, eq=False)
class Detector:
    proposer: Network
    refiner: Network

    def __call__(self, image: Pyramid, min_face: float) -> list[Detection]:
        """Possible faces from about `min_face` pixels up, best first, down to doubtful ones."""
        return self.examine(image, propose(self.proposer, image, search_areas(image, min_face)))

    def look_near(self, image: Pyramid, expected: Placement) -> list[Detection]:
        """The nearest face within about a face's width of where one is expected, if there is any."""
        around = propose(self.proposer, image, [Area(expected.centre, expected.size / 34, 88, 88)]).take(slice(2))
        own = Candidates(np.array([expected.centre]), np.array([expected.axis]), np.zeros(1))
        found = self.examine(image, _joined([own, around]))
        return sorted(found, key=lambda each: abs(each.placement.centre - expected.centre))[:1]

    def examine(self, image: Pyramid, candidates: Candidates) -> list[Detection]:
        if not len(candidates.centres):
            return []
        first_look = refine(self.refiner, image, candidates).distinct(_SECOND_LOOK_LOGIT, 0.3)
        if not len(first_look.centres):
            return []
        second_look = refine(self.refiner, image, first_look, mirrored=True)
        # A false find seldom survives being centred, turned upright and mirrored.
        logits = (first_look.logits + second_look.logits) / 2
        best = second_look._replace(logits=logits).distinct(_SECOND_LOOK_LOGIT, 0.5)
        return [
            Detection(Placement(complex(centre), complex(axis)), float(logit))
            for centre, axis, logit in zip(*best, strict=True)
        ]
