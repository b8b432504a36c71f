"""Training the proposal network, on windows of the photos."""

from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from facefit.detection.proposals import PROPOSAL_SIZES, PROPOSAL_STRIDES
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.contrast import local_contrast
from facefit.imaging.window import Window
from facefit.runtime.kernel import Array, Doubles, Floats, kernel
from facefit.training.networks.detector.views import Views, any_roll, slight_roll
from facefit.training.networks.loop import Batches, Schedule, optimise, reduced_precision, stacked
from facefit.training.networks.torch_network import TorchNetwork
from facefit.training.scenes import Photo

_SIDE = 112
_SMALLEST, _LARGEST = 0.62, 1.55  # The faces that each output must find, against its usual size.
_UNKNOWN = -1


def _grid(stride: int) -> Points:
    line = np.arange((stride - _SIDE) / 2, _SIDE / 2, stride)
    return (line + 1j * line[:, None]).ravel()


_CELLS = np.concatenate([_grid(stride) for stride in PROPOSAL_STRIDES])
_STRIDES, _SIZES = (
    np.repeat(np.array(each, float), [(_SIDE // stride) ** 2 for stride in PROPOSAL_STRIDES])
    for each in (PROPOSAL_STRIDES, PROPOSAL_SIZES)
)


def train_proposer(network: TorchNetwork, views: Views, schedule: Schedule) -> None:
    batches = Batches(lambda rng: stacked([_sample(views, rng) for _ in range(schedule.batch)]), schedule)
    optimise(network, batches, partial(_loss, network))


class _Sample(NamedTuple):
    view: Floats
    targets: Floats


def _sample(views: Views, rng: Generator) -> _Sample:
    mirrored, kind = rng.random() < 0.5, rng.random()
    place = complex(*rng.uniform(-0.5, 0.5, 2)) * _SIDE * (1 if rng.random() < 0.3 else 0.6)
    if kind < 0.8:
        photo, face, is_plain = views.face(rng)
        # Now and then far too close, to learn that an eye or a mouth is not a face.
        size = _size_in_window(face, rng) if kind > 0.03 else min(rng.uniform(100, 300), face.size)
        is_turned = rng.random() < (0.4 if is_plain else 0.1) * min(face.size / 48, 1)
        step = face.size / size * (any_roll(rng) if is_turned else slight_roll(rng))
        window = Window(Similarity(face.centre - step * (-place.conjugate() if mirrored else place), step), mirrored)
        subject = Similarity(place, complex(window.axes(np.array(face.axis))))
    else:
        photo, is_plain = views.scenes[rng.integers(len(views.scenes))], True
        middle = complex(rng.uniform(0, photo.image.width), rng.uniform(0, photo.image.height))
        window = Window(Similarity(middle, np.exp(rng.uniform(0, 1.8)) * slight_roll(rng)), mirrored)
        subject = Similarity(place, rng.uniform(16, 50) * slight_roll(rng))
    pixels, hides_others, _ = views.render(photo, window, _SIDE, subject, is_plain, rng)
    ignored = photo.ignored | (hides_others & (np.abs(window.points(photo.centres) - place) > 1))
    return _Sample(local_contrast(pixels), _targets(photo, window, ignored))


def _size_in_window(face: Similarity, rng: Generator) -> float:
    """Mostly shrunk, as the default search shrinks every face."""
    largest = face.size * (0.75 if rng.random() < 0.85 else 1.35)
    return float(np.exp(rng.uniform(np.log(14), np.log(np.clip(largest, 18, _LARGEST * PROPOSAL_SIZES[-1])))))


def _targets(photo: Photo, window: Window, ignored: Array) -> Floats:
    """For each cell: face (1), none (0) or unknown; then the offset to the face, and its log size."""
    targets = np.zeros((len(_CELLS), 4), np.float32)
    if photo.is_crop:
        targets[~photo.known_background(window.to_image(_CELLS), _SIZES * window.frame.size), 0] = _UNKNOWN
    centres, sizes = window.points(photo.centres), np.abs(window.axes(photo.axes))
    _mark_faces(targets, _CELLS, _STRIDES, _SIZES, centres, sizes, ignored)
    return targets


@kernel
def _mark_faces(
    targets: Floats, cells: Points, strides: Doubles, usual: Doubles, centres: Points, sizes: Doubles, ignored: Array
) -> None:
    nearest = np.full(len(cells), np.inf)
    for face in np.flatnonzero(np.abs(centres) < _SIDE):
        size = sizes[face]
        for cell in range(len(cells)):
            offset, ratio = centres[face] - cells[cell], size / usual[cell]
            gap = np.sqrt(offset.real**2 + offset.imag**2)
            if gap > max(0.5 * size, strides[cell]) or not _SMALLEST / 1.7 < ratio < _LARGEST * 1.6:
                continue
            is_sought = _SMALLEST <= ratio <= _LARGEST and not ignored[face]
            if is_sought and gap < min(max(0.22 * size, 0.72 * strides[cell]), nearest[cell]):
                nearest[cell], offset = gap, offset / usual[cell]
                targets[cell] = 1.0, offset.real, offset.imag, np.log(ratio)
            elif not targets[cell, 0]:
                targets[cell, 0] = _UNKNOWN


def _loss(network: TorchNetwork, batch: tuple[Tensor, Tensor], share_done: float) -> Tensor:
    views, target = batch
    with reduced_precision(views.device):
        outputs = network(views[..., None])
    output = torch.cat([each[..., :4].flatten(1, 2) for each in outputs], 1).float()
    is_face, known = target[..., 0] > 0, target[..., 0] != _UNKNOWN
    errors = functional.binary_cross_entropy_with_logits(output[..., 0], is_face.float(), reduction="none")
    focal = errors * (1 - torch.exp(-errors))
    placing = (output - target)[is_face][:, 1:].abs().sum()
    return ((focal * known).sum() + 0.6 * placing) / len(views)
