"""Training the detector: first the proposal network, then the refiner on what it gets wrong."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from facefit.detection.candidates import Candidates
from facefit.detection.cascade import CascadeDetector
from facefit.detection.detector import Thresholds
from facefit.detection.overlap import Overlap, overlaps
from facefit.detection.proposals import (
    PROPOSAL_SIZES,
    PROPOSAL_STRIDES,
    SMALLEST_PROPOSAL,
    proposal_input,
    propose,
    search_areas,
)
from facefit.detection.refinement import REFINER_FACE, REFINER_SIDE
from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid, standardize
from facefit.imaging.window import Window
from facefit.runtime.kernel import Floats
from facefit.runtime.layers.design import Layer, conv, depthwise, separable
from facefit.runtime.layers.network import Network
from facefit.runtime.progress import progress
from facefit.synthesis.augmentation import cut_edge, degrade, occlude, random_shift, random_stretch
from facefit.training.networks import losses
from facefit.training.networks.loop import Samples, Schedule, optimise, reduced_precision
from facefit.training.networks.torch_network import TorchNetwork
from facefit.training.scenes import Photo

_FINE = [Layer(16, size=6, stride=4, padding=1), conv(32, 2), *separable(32), *separable(32), *separable(32)]
_COARSE = [depthwise(32, 2, source=-2, relu=False), Layer(64), *separable(64), *separable(64)]
_HEAD = Layer(16, relu=False)
PROPOSER = [*_FINE, _HEAD, *_COARSE, _HEAD]
REFINER = [
    *(Layer(16, size=4, stride=2, padding=1), conv(32, 2), conv(32, add=-1), conv(64, 2), conv(64, add=-1)),
    *(Layer(96, size=3), Layer(128, size=3), _HEAD),
]

_WINDOW = 96
_SIZE_RANGES = ((15, 40), (32, 80))  # The face sizes that each output must find.
_SMALLEST_LABEL = 13
_ON_A_FACE = Overlap(0.0, 0.6, 2.3)  # Too near a face to be learned as none.
_POSITIVES, _NEGATIVES = 56, 72  # In a batch of the refiner's.


class _Faces:
    """Draws usable faces, half from scenes (the larger the likelier) and half from landmark crops."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        self.photos = photos
        self.textures = [photo.image for photo in photos if not len(photo.centres)]
        self.backgrounds = [photo for photo in photos if not photo.from_landmarks]
        self._faces = [
            (photo, index)
            for photo in photos
            for index in np.flatnonzero(~photo.ignored & (np.abs(photo.axes) >= _SMALLEST_LABEL))
        ]
        exact = np.array([photo.from_landmarks for photo, _ in self._faces])
        weights = np.array([min(abs(photo.axes[index]), 32) ** 2 for photo, index in self._faces], float)
        weights /= np.where(exact, weights[exact].sum() * 1.3, weights[~exact].sum())
        self._shares = np.cumsum(weights / weights.sum())

    def draw(self, rng: Generator) -> tuple[Photo, Similarity]:
        photo, index = self._faces[int(np.searchsorted(self._shares[:-1], rng.random()))]
        return photo, Similarity(complex(photo.centres[index]), complex(photo.axes[index]))

    def disturb(self, view: Floats, rng: Generator, centre: complex, size: float) -> Floats:
        """Occlusion, cut edges and poor light. Non-faces get them too, or they would be a cue."""
        if rng.random() < 0.2:
            middle = (len(view) - 1) / 2 * (1 + 1j)
            occlude(view, rng, middle + centre + size * random_shift(rng, 0.35), 0.8 * size, self.textures)
        view = degrade(view, rng, blur=size / 18)
        if rng.random() < 0.12:
            cut_edge(view, rng, centre, size)
        return view


def _random_roll(rng: Generator) -> complex:
    return complex(np.exp(1j * np.radians(rng.normal(0, 8) if rng.random() < 0.6 else rng.uniform(-55, 55))))


def _proposal_sample(faces: _Faces, rng: Generator, *_: float) -> tuple[Floats, Floats]:
    size = float(np.exp(rng.uniform(np.log(16), np.log(76))))
    mirrored, kind = rng.random() < 0.5, rng.random()
    centre = complex(*rng.uniform(-0.4, 0.4, 2)) * _WINDOW
    if kind < 0.62:
        photo, face = faces.draw(rng)
        # Now and then far too close, to learn that an eye or a mouth is not a face.
        size = min(size, 1.8 * face.size) if kind > 0.06 else min(rng.uniform(100, 300), 3 * face.size)
        step = face.axis / size * _random_roll(rng)
        window = Window(Similarity(face.centre - step * (-centre.conjugate() if mirrored else centre), step), mirrored)
    else:
        photo = faces.backgrounds[rng.integers(len(faces.backgrounds))]
        middle = complex(rng.uniform(0, photo.image.width), rng.uniform(0, photo.image.height))
        window = Window(Similarity(middle, np.exp(rng.uniform(-0.3, 1.4)) * _random_roll(rng)), mirrored)
    view = faces.disturb(window.render(photo.image, _WINDOW), rng, centre, min(size, 60))
    return proposal_input(view), np.concatenate([_cell_targets(photo, window, head) for head in range(2)])


def _cell_targets(photo: Photo, window: Window, head: int) -> Floats:
    """For each cell: face (1), none (0) or unsure (-1); then the offset to the face, and its log size."""
    stride, usual, (smallest, largest) = PROPOSAL_STRIDES[head], PROPOSAL_SIZES[head], _SIZE_RANGES[head]
    line = np.arange((stride - _WINDOW) / 2, _WINDOW / 2, stride)
    cells = (line + 1j * line[:, None]).ravel()
    targets = np.zeros((len(cells), 4), np.float32)
    targets[~photo.known_background(window.to_image(cells), np.array(usual * window.frame.size)), 0] = -1
    centres, sizes = window.points(photo.centres), np.abs(window.axes(photo.axes))
    near = np.flatnonzero((np.abs(centres) < _WINDOW) & (sizes > smallest / 1.7) & (sizes < largest * 1.6))
    for index in near:
        targets[np.abs(centres[index] - cells) < max(0.5 * sizes[index], stride), 0] = -1
    for index in near:
        if smallest <= sizes[index] <= largest and not photo.ignored[index]:
            offsets = centres[index] - cells
            hit = np.abs(offsets) < max(0.22 * sizes[index], 0.72 * stride)
            targets[hit, 0], targets[hit, 3] = 1, np.log(sizes[index] / usual)
            targets[hit, 1], targets[hit, 2] = offsets[hit].real / usual, offsets[hit].imag / usual
    return targets


def _proposal_loss(network: TorchNetwork, batch: list[tuple[Floats, Floats]], *_: object) -> Tensor:
    views, target = map(losses.stacked, zip(*batch, strict=True))
    with reduced_precision():
        outputs = network(views[..., None])
    output = torch.cat([each.flatten(1, 2) for each in outputs], 1).float()
    is_face, known = target[..., 0] > 0, target[..., 0] >= 0
    errors = functional.binary_cross_entropy_with_logits(output[..., 0], is_face.float(), reduction="none")
    focal = errors * (1 - torch.exp(-errors)) * torch.where(is_face, 1.0, 0.7)
    placing = (output[..., 1:4] - target[..., 1:])[is_face].abs().sum()
    return (focal[known].sum() + placing) / 64


class _HardNegatives:
    """Non-faces that the proposal network fell for, drawn the more often the more they fool the refiner."""

    def __init__(self, proposer: Network, photos: Sequence[Photo], seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.found: list[tuple[Photo, Similarity]] = []
        for photo in progress(photos, "Collecting false proposals"):
            for _ in range(1 if photo.from_landmarks else 6):
                self._search(proposer, photo, rng)
        self.priority = np.full(len(self.found), 0.3)

    def _search(self, proposer: Network, photo: Photo, rng: Generator) -> None:
        image = photo.image
        step = np.exp(rng.uniform(-0.3, 0.4)) * _random_roll(rng)
        if not len(photo.centres):
            step *= 1j ** int(rng.integers(4))
        side = int(max(image.height, image.width) / abs(step))
        window = Window(Similarity(complex(image.width, image.height) / 2, step), rng.random() < 0.5)
        rotated = Pyramid.of(window.render(image, side).astype(np.uint8))
        areas = search_areas(rotated, SMALLEST_PROPOSAL)
        found = propose(proposer, rotated, areas, least_logit=-2.0)
        centres = window.to_image(found.centres - (side - 1) / 2 * (1 + 1j))
        axes = found.axes * step
        faces = Candidates(photo.centres, photo.axes, np.empty(0)).boxes
        boxes = Candidates(centres, axes, found.logits).take(photo.known_background(centres, np.abs(axes))).boxes
        self.found += [(photo, box) for box in boxes if not any(overlaps(box, face, _ON_A_FACE) for face in faces)]

    def draw(self, rng: Generator) -> int:
        pool = rng.integers(len(self.found), size=40)
        return int(rng.choice(pool, p=self.priority[pool] / self.priority[pool].sum()))


def _refiner_view(faces: _Faces, photo: Photo, start: Similarity, rng: Generator) -> tuple[Floats, Window]:
    window = Window(Similarity(start.centre, start.axis / REFINER_FACE), rng.random() < 0.5)
    return standardize(faces.disturb(window.render(photo.image, REFINER_SIDE), rng, 0j, REFINER_FACE)), window


class _RefinerSample(NamedTuple):
    view: Floats
    targets: ArrayLike = (0,) * 5
    """The offset in x and y, the log size, and the roll's cosine and sine."""
    weights: ArrayLike = (0,) * 5
    negative: int | None = None
    """Its number among the hard negatives, if it is no face."""


def _refiner_sample(
    faces: _Faces, hard_negatives: _HardNegatives, rng: Generator, place: int, _: float
) -> _RefinerSample:
    if place >= _POSITIVES:
        photo, start = hard_negatives.found[number := hard_negatives.draw(rng)]
        start = start.moved(random_shift(rng, 0.04), random_stretch(rng, 0.07, 12))
        return _RefinerSample(_refiner_view(faces, photo, start, rng)[0], negative=number)
    (photo, face), spread = faces.draw(rng), rng.uniform(0.3, 1.2)
    # Some faces come at any roll, so that one upside down is not taken for an upright one.
    roll = random_stretch(rng, 0, 180) if rng.random() < 0.08 else _random_roll(rng)
    start = face.moved(random_shift(rng, 0.11 * spread), random_stretch(rng, 0.17 * spread, 0) * roll)
    view, window = _refiner_view(faces, photo, start, rng)
    centre, axis = window.points(np.array(face.centre)) / REFINER_FACE, window.axes(np.array(face.axis)) / REFINER_FACE
    targets = [centre.real, centre.imag, np.log(abs(axis)), axis.real / abs(axis), axis.imag / abs(axis)]
    return _RefinerSample(view, np.array(targets), [3, 3, 3, 2, 2] if photo.from_landmarks else [1, 1, 0.7, 0.2, 0.2])


def _refiner_loss(
    network: TorchNetwork, hard_negatives: _HardNegatives, batch: list[_RefinerSample], *_: object
) -> Tensor:
    with reduced_precision():
        output = network(losses.stacked(each.view for each in batch)[..., None])[0][:, 0, 0].float()
    logits, is_face = output[:, 0], losses.stacked(each.negative is None for each in batch)
    for each, chance in zip(batch, logits.sigmoid().tolist(), strict=True):
        if each.negative is not None:
            before = hard_negatives.priority[each.negative]
            hard_negatives.priority[each.negative] = (before + min(chance, 0.5)) / 2 + 0.005
    targets, weights = losses.stacked(each.targets for each in batch), losses.stacked(each.weights for each in batch)
    placing = ((output[:, 1:6] - targets).abs() * weights).sum() / _POSITIVES
    return 2 * losses.binary_loss(logits, is_face) + 0.5 * placing


def train_detector(
    photos: Sequence[Photo], *, steps: int = 30_000, seed: int = 0, checkpoints: Path | None = None
) -> CascadeDetector:
    """Learn from scenes, photos with no face, and landmark crops. Each of the two networks takes `steps`."""
    torch.manual_seed(seed)
    proposer, refiner = TorchNetwork(PROPOSER, outputs=(len(_FINE) + 1, -1)), TorchNetwork(REFINER)
    faces = _Faces(photos)
    schedule = Schedule(
        steps, 32, seed, rate=6e-3, weight_decay=0.02, checkpoint=checkpoints and checkpoints / "proposer.pt"
    )
    optimise(proposer, Samples(partial(_proposal_sample, faces), schedule), partial(_proposal_loss, proposer))
    hard_negatives = _HardNegatives(proposer.export(), photos, seed)
    schedule = Schedule(steps, _POSITIVES + _NEGATIVES, seed, checkpoint=checkpoints and checkpoints / "refiner.pt")
    samples = Samples(partial(_refiner_sample, faces, hard_negatives), schedule)
    optimise(refiner, samples, partial(_refiner_loss, refiner, hard_negatives), in_process=True)
    # The default thresholds are the most lenient that keep each bundled model under 0.15 false positives a scene.
    return CascadeDetector(proposer.export(), refiner.export(), Thresholds())
