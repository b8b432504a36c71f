"""Training the recurrent last stage, through time, on the cascade's fits to synthesized clips."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from facefit.alignment.shape_model import ShapeModel
from facefit.runtime.kernel import Floats
from facefit.tracking.recurrent import UNIT, RecurrentStage, cues_of
from facefit.training.networks.loop import Batches, Schedule, optimise
from facefit.training.video import Followed

CLIPS = 1500
SCHEDULE = Schedule(steps=2000, batch=32, rate=3e-3, weight_decay=0.2)

_HIDDEN = 96


class RecurrentModule(nn.Module):
    def __init__(self, points: int) -> None:
        super().__init__()
        inputs = 3 * points + 1
        self.cell, self.head = nn.GRUCell(inputs, _HIDDEN), nn.Linear(_HIDDEN + inputs, 3 * points)
        nn.init.zeros_(self.head.weight), nn.init.zeros_(self.head.bias)

    def forward(self, fits: Tensor, axes: Tensor, cues: Tensor) -> Tensor:
        """(clips, frames, points) complex answers."""
        last, hidden, answers = fits[:, 0], None, []
        for fit, axis, own_cues in zip(fits.unbind(1), axes.unbind(1), cues.unbind(1), strict=True):
            innovations = (fit - _laid_over(last, fit)) / (UNIT * axis)
            inputs = torch.cat([torch.tanh(torch.view_as_real(innovations).flatten(1) / 2), own_cues], 1)
            hidden = self.cell(inputs, hidden)
            right, down, gate = self.head(torch.cat([hidden, inputs], 1)).unflatten(1, (-1, 3)).unbind(2)
            answers.append(last := fit + UNIT * axis * (torch.complex(right, down) - gate.sigmoid() * innovations))
        return torch.stack(answers, 1)

    def export(self) -> RecurrentStage:
        def matrix(weights: Tensor, biases: Tensor) -> Floats:
            return torch.cat([weights.T, biases[None]]).detach().numpy()

        cell, head = self.cell, matrix(self.head.weight, self.head.bias)
        return RecurrentStage(matrix(cell.weight_ih, cell.bias_ih), matrix(cell.weight_hh, cell.bias_hh), head)


def _laid_over(points: Tensor, others: Tensor) -> Tensor:
    """As by `align`."""
    own, centre = points - points.mean(1, keepdim=True), others.mean(1, keepdim=True)
    turn = ((others - centre) * own.conj()).sum(1, keepdim=True).sgn()
    return centre + own * turn * (others - centre).norm(dim=1, keepdim=True) / own.norm(dim=1, keepdim=True)


def train_recurrent(clips: Sequence[Sequence[Followed]], shape: ShapeModel, schedule: Schedule) -> RecurrentStage:
    fits = np.array([[each.fit.points for each in clip] for clip in clips], np.complex64)
    truth = np.array([[each.truth for each in clip] for clip in clips], np.complex64)
    axes = np.array([[[shape.frame_of(each.fit.points).axis] for each in clip] for clip in clips], np.complex64)
    cues = np.array([[cues_of(each.fit) for each in clip] for clip in clips])

    def draw(rng: Generator) -> list[Any]:
        chosen = rng.integers(len(clips), size=schedule.batch)
        return [each[chosen] for each in (fits, axes, cues, truth)]

    def loss(batch: list[Tensor], share_done: float) -> Tensor:
        return ((module(*batch[:3]) - batch[3]) / (UNIT * batch[1])).abs().mean()

    torch.manual_seed(schedule.seed)
    optimise(module := RecurrentModule(shape.count), Batches(draw, schedule), loss)
    return module.export()
