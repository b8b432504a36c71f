"""Training the detector: first the proposal network, then the refiner on what it gets wrong."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from facefit.compute.kernel import Array, Floats
from facefit.detection import detector
from facefit.detection.detector import PROPOSAL_SIZES, PROPOSAL_STRIDES, VIEW, VIEW_FACE, Detector
from facefit.geometry.placement import Placement, Points
from facefit.imaging.pyramid import Pyramid, standardize
from facefit.imaging.window import Window
from facefit.layers.design import Layer, conv, depthwise, separable
from facefit.layers.network import Network
from facefit.synthesis.augmentation import cut_edge, degrade, occlude, random_shift, random_turn
from facefit.training.networks.loop import optimise, reduced_precision
from facefit.training.networks.twin import Twin
from facefit.training.progress import Progress, silent
from facefit.training.scenes import Photo

_FINE = [Layer(16, size=6, stride=4, border=1), conv(32, 2), *separable(32), *separable(32), *separable(32)]
_COARSE = [depthwise(32, 2, source=-2, relu=False), Layer(64), *separable(64), *separable(64)]
_HEAD = Layer(16, relu=False)
PROPOSER = [*_FINE, _HEAD, *_COARSE, _HEAD]
REFINER = [
    *(Layer(16, size=4, stride=2, border=1), conv(32, 2), conv(32, add=-1), conv(64, 2), conv(64, add=-1)),
    *(Layer(96, size=3), Layer(128, size=3), _HEAD),
]

_WINDOW = 96
_SIZE_RANGES = ((15, 40), (32, 80))  # The face sizes that each output must find.
_SMALLEST_LABEL = 13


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

    def draw(self, rng: Generator) -> tuple[Photo, Placement]:
        photo, index = self._faces[int(np.searchsorted(self._shares[:-1], rng.random()))]
        return photo, Placement(complex(photo.centres[index]), complex(photo.axes[index]))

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


def _proposal_sample(faces: _Faces, rng: Generator) -> tuple[Floats, list[Floats]]:
    size = float(np.exp(rng.uniform(np.log(16), np.log(76))))
    mirrored, kind = rng.random() < 0.5, rng.random()
    centre = complex(*rng.uniform(-0.4, 0.4, 2)) * _WINDOW
    if kind < 0.62:
        photo, face = faces.draw(rng)
        # Now and then far too close, to learn that an eye or a mouth is not a face.
        size = min(size, 1.8 * face.size) if kind > 0.06 else min(rng.uniform(100, 300), 3 * face.size)
        step = face.axis / size * _random_roll(rng)
        window = Window(Placement(face.centre - step * (-centre.conjugate() if mirrored else centre), step), mirrored)
    else:
        photo = faces.backgrounds[rng.integers(len(faces.backgrounds))]
        middle = complex(rng.uniform(0, photo.image.width), rng.uniform(0, photo.image.height))
        window = Window(Placement(middle, np.exp(rng.uniform(-0.3, 1.4)) * _random_roll(rng)), mirrored)
    view = faces.disturb(window.render(photo.image, _WINDOW), rng, centre, min(size, 60))
    return detector.proposal_input(view), [_cell_targets(photo, window, head) for head in range(2)]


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


def _proposal_loss(twin: Twin, faces: _Faces, rng: Generator) -> Tensor:
    views, targets = zip(*(_proposal_sample(faces, rng) for _ in range(32)), strict=True)
    with reduced_precision():
        outputs = twin(torch.from_numpy(np.array(views)[..., None]))
    output = torch.cat([each.flatten(1, 2) for each in outputs], 1).float()
    target = torch.from_numpy(np.array([np.concatenate(each) for each in targets]))
    is_face, known = target[..., 0] > 0, target[..., 0] >= 0
    errors = functional.binary_cross_entropy_with_logits(output[..., 0], is_face.float(), reduction="none")
    focal = errors * (1 - torch.exp(-errors)) * torch.where(is_face, 1.0, 0.7)
    placing = (output[..., 1:4] - target[..., 1:])[is_face].abs().sum()
    return (focal[known].sum() + placing) / 64


class _Mistakes:
    """Non-faces that the proposal network fell for, drawn the more often the more they fool the refiner."""

    def __init__(self, proposer: Network, photos: Sequence[Photo], seed: int, progress: Progress) -> None:
        rng = np.random.default_rng(seed)
        self.found: list[tuple[Photo, Placement]] = []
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
        window = Window(Placement(complex(image.width, image.height) / 2, step), rng.random() < 0.5)
        turned = Pyramid.of(window.render(image, side).astype(np.uint8))
        areas = detector.search_areas(turned, detector.SMALLEST_PROPOSAL)
        found = detector.propose(proposer, turned, areas, least_logit=-2.0)
        centres = window.to_image(found.centres - (side - 1) / 2 * (1 + 1j))
        axes = found.axes * step
        wrong = photo.known_background(centres, np.abs(axes)) & ~_near_a_face(photo, centres, np.abs(axes))
        self.found += [(photo, Placement(*each)) for each in zip(centres[wrong], axes[wrong], strict=True)]

    def draw(self, rng: Generator, count: int) -> Array:
        pool = rng.integers(len(self.found), size=40 * count)
        return rng.choice(pool, count, p=self.priority[pool] / self.priority[pool].sum())


def _near_a_face(photo: Photo, centres: Points, sizes: Array) -> Array:
    true_sizes = np.abs(photo.axes)
    ratio = sizes[:, None] / true_sizes
    close = np.abs(centres[:, None] - photo.centres) < 0.6 * np.maximum(sizes[:, None], true_sizes)
    return np.asarray((close & (ratio > 0.45) & (ratio < 2.4)).any(1))


def _refiner_view(faces: _Faces, photo: Photo, start: Placement, rng: Generator) -> tuple[Floats, Window]:
    window = Window(Placement(start.centre, start.axis / VIEW_FACE), rng.random() < 0.5)
    return standardize(faces.disturb(window.render(photo.image, VIEW), rng, 0j, VIEW_FACE)), window


def _refiner_loss(twin: Twin, faces: _Faces, mistakes: _Mistakes, rng: Generator) -> Tensor:
    views, targets, weights = [], [], []
    for _ in range(56):
        photo, face = faces.draw(rng)
        spread = rng.uniform(0.3, 1.2)
        # Some faces come at any roll, so that one upside down is not taken for an upright one.
        roll = random_turn(rng, 0, 180) if rng.random() < 0.08 else _random_roll(rng)
        start = face.moved(random_shift(rng, 0.11 * spread), random_turn(rng, 0.17 * spread, 0) * roll)
        view, window = _refiner_view(faces, photo, start, rng)
        centre = window.points(np.array(face.centre)) / VIEW_FACE
        axis = window.axes(np.array(face.axis)) / VIEW_FACE
        views.append(view)
        targets.append([centre.real, centre.imag, np.log(abs(axis)), axis.real / abs(axis), axis.imag / abs(axis)])
        weights.append([3, 3, 3, 2, 2] if photo.from_landmarks else [1, 1, 0.7, 0.2, 0.2])
    chosen = mistakes.draw(rng, 72)
    for index in chosen:
        photo, start = mistakes.found[index]
        start = start.moved(random_shift(rng, 0.04), random_turn(rng, 0.07, 12))
        views.append(_refiner_view(faces, photo, start, rng)[0])
    with reduced_precision():
        output = twin(torch.from_numpy(np.array(views)[..., None]))[0][:, 0, 0].float()
    is_face = (torch.arange(len(views)) < len(targets)).float()
    errors = functional.binary_cross_entropy_with_logits(output[:, 0], is_face, reduction="none")
    fooled = output[len(targets) :, 0].detach().sigmoid().numpy()
    mistakes.priority[chosen] = 0.5 * mistakes.priority[chosen] + 0.5 * np.minimum(fooled, 0.5) + 0.005
    placing = (output[: len(targets), 1:6] - torch.tensor(targets)).abs() * torch.tensor(weights)
    return 2 * errors.mean() + 0.5 * placing.sum(1).mean()


def train_detector(
    photos: Sequence[Photo],
    *,
    steps: tuple[int, int] = (30_000, 30_000),
    seed: int = 0,
    progress: Progress = silent,
    checkpoints: Path | None = None,
) -> Detector:
    """Learn from scenes, photos with no face, and landmark crops. `steps` is for proposer and refiner."""
    torch.manual_seed(seed)
    faces = _Faces(photos)
    proposer, refiner = Twin(PROPOSER, outputs=(len(_FINE) + 1, -1)), Twin(REFINER)
    optimise(
        proposer,
        lambda rng, _: _proposal_loss(proposer, faces, rng),
        steps[0],
        seed=seed,
        progress=progress,
        checkpoint=checkpoints and checkpoints / "proposer.pt",
        rate=6e-3,
        decay=0.02,
    )
    mistakes = _Mistakes(proposer.export(), photos, seed, progress)
    optimise(
        refiner,
        lambda rng, _: _refiner_loss(refiner, faces, mistakes, rng),
        steps[1],
        seed=seed,
        progress=progress,
        checkpoint=checkpoints and checkpoints / "refiner.pt",
    )
    return Detector(proposer.export(), refiner.export())
