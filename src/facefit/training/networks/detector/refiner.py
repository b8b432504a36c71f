"""Training a later stage of the detector, with hard negatives mined afresh in each round."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from facefit.detection.refinement import Framing
from facefit.geometry.similarity import Similarity
from facefit.imaging.contrast import standardize_by_core
from facefit.imaging.window import Window
from facefit.runtime.kernel import Floats
from facefit.runtime.layers.network import Network
from facefit.synthesis.augmentation import jittered
from facefit.training.networks.detector.mining import HardNegatives, Search, Searches
from facefit.training.networks.detector.views import Views, any_roll, in_colour
from facefit.training.networks.loop import Batches, Schedule, checked_device, optimise, reduced_precision, stacked
from facefit.training.networks.torch_network import TorchNetwork
from facefit.training.scenes import Photo

SECTORS = 8

_FACE_SHARE = 0.42  # Of a batch.
_MINED_CROPS = 1500
_SHORTEST_ROUND = 500  # Steps.
_EXACT_WEIGHTS, _LOOSE_WEIGHTS = (3, 3, 3, 2, 2), (1, 1, 0.7, 0.5, 0.5)


@dataclass(frozen=True)
class Task:
    """What a stage is given to judge."""

    framing: Framing
    spread: float
    """How far off the boxes of the stage before are, in faces."""
    turned: float
    """The share of faces that come at any roll."""
    accepts_turned: bool
    """Whether it must know those for faces. Either way it learns their roll."""
    geometry_weight: float = 1.0
    """Of the box and the roll, against telling faces from the rest."""
    easy_weight: float = 0.02
    """Of a negative that does not fool it at all."""


class _Sample(NamedTuple):
    view: Floats
    targets: Floats = np.zeros(6, np.float32)
    """Of the network's outputs."""
    weights: Floats = np.eye(6, dtype=np.float32)[0]


@dataclass(eq=False)
class RefinerTrainer:
    network: TorchNetwork
    task: Task
    views: Views
    search: Search
    schedule: Schedule

    def train(self) -> None:
        rounds = min(self.schedule.rounds, self.schedule.steps // _SHORTEST_ROUND + 1)
        batches = Batches(self._batch, replace(self.schedule, rounds=rounds))
        optimise(self.network, batches, self._loss, begin_round=self._mine)

    def _mine(self, number: int) -> None:
        seed, crops = (self.schedule.seed, number, 2), self.views.crops
        chosen = np.random.default_rng(seed).permutation(len(crops))[:_MINED_CROPS]
        searches = Searches(
            self.views.scenes + [crops[index] for index in chosen], self.search, self.task.framing, seed
        )
        score, device = partial(_logits, self.network.eval()), checked_device(self.schedule.device)
        if device.type == "cpu":  # The runtime is several times faster.
            score = partial(_runtime_logits, self.network.export())
        self._negatives = HardNegatives(searches, score, self.task.easy_weight, device)
        self.network.train()

    def _batch(self, rng: Generator) -> _Sample:
        size = self.schedule.batch
        return stacked(
            [(self._positive if place < _FACE_SHARE * size else self._negative)(rng) for place in range(size)]
        )

    def _negative(self, rng: Generator) -> _Sample:
        photo, box = self._negatives.draw(rng)
        window = self._window(jittered(box, rng, 0.04, 0.07, 8), rng)
        subject = Similarity(0j, complex(self.task.framing.face))
        return _Sample(self._view(photo, window, subject, rng.random() < 0.7, rng))

    def _positive(self, rng: Generator) -> _Sample:
        (photo, face, is_exact), task = self.views.face(rng), self.task
        spread = task.spread * rng.uniform(0.4, 1.4)
        is_turned = rng.random() < task.turned * min(face.size / 48, 1) * (1 if is_exact else 0.3)
        start = jittered(face, rng, spread, 1.4 * spread, 130 * spread)
        window = self._window(start.moved(0j, any_roll(rng) if is_turned else 1), rng)
        subject = Similarity(complex(window.points(np.array(face.centre))), complex(window.axes(np.array(face.axis))))
        offset, roll = subject.centre / task.framing.face, subject.axis / subject.size
        targets = 1, offset.real, offset.imag, np.log(subject.size / task.framing.face), roll.real, roll.imag
        weights = task.accepts_turned or roll.real > 0.5, *(_EXACT_WEIGHTS if is_exact else _LOOSE_WEIGHTS)
        return _Sample(self._view(photo, window, subject, is_exact, rng), *np.array([targets, weights], np.float32))

    def _window(self, box: Similarity, rng: Generator) -> Window:
        return Window(Similarity(box.centre, box.axis / self.task.framing.face), rng.random() < 0.5)

    def _view(self, photo: Photo, window: Window, subject: Similarity, is_plain: bool, rng: Generator) -> Floats:
        framing = self.task.framing
        pixels, _, painted = self.views.render(photo, window, framing.side, subject, is_plain, rng)
        luma = standardize_by_core(pixels, framing.core, framing.softness)[..., None]
        return luma if framing.channels == 1 else in_colour(luma, photo, window, painted, rng)

    def _loss(self, batch: Any, share_done: float) -> Tensor:
        views, targets, weights = batch
        with reduced_precision(views.device):
            output = self.network(views)[0][:, 0, 0].float()
        judging = functional.binary_cross_entropy_with_logits(
            output[:, 0], targets[:, 0], weights[:, 0], reduction="none"
        )
        placing = ((output[:, :6] - targets).abs() * weights)[:, 1:].sum(1)
        sectors = (torch.atan2(targets[:, 5], targets[:, 4]) * SECTORS / math.tau).round().long() % SECTORS
        sorting = functional.cross_entropy(output[:, -SECTORS:], sectors, reduction="none") * targets[:, 0]
        return (2 * judging + self.task.geometry_weight * (0.6 * placing + 1.5 * sorting)).mean()


@torch.no_grad()
def _logits(network: nn.Module, views: Tensor) -> Tensor:
    with reduced_precision(views.device):
        return torch.cat([network(part)[0][:, 0, 0, 0].float() for part in views.split(2048)])


def _runtime_logits(network: Network, views: Tensor) -> Tensor:
    return torch.cat([torch.tensor(network(part.numpy())[0][:, 0, 0, 0]) for part in views.split(4)])
