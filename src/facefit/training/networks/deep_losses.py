"""The deep cascade's losses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from facefit.geometry.schemes import Scheme
from facefit.geometry.similarity import Points, Similarity
from facefit.runtime.kernel import Doubles, Floats
from facefit.training.examples import Example
from facefit.training.networks import losses
from facefit.training.networks.deep_stage import StageModule, StageOutput

FaceState = tuple[Points, Doubles]
"""Landmarks and 3D parameters."""


@dataclass(eq=False)
class Fitting:
    """An example on its way through the stages."""

    example: Example
    face: FaceState
    original: Fitting | None = None
    """What this one repeats, if anything."""

    @property
    def is_supervised(self) -> bool:
        return self.original is None and not self.example.is_negative


class StageInputs(NamedTuple):
    """For a stage, with a row for each fitting, by the runtime's own code."""

    frames: list[Similarity]
    patches: Floats
    states: Floats
    true_states: Floats


def _points(states: Tensor, count: int) -> Tensor:
    return states[:, : 2 * count].reshape(len(states), count, 2)


def fitting_loss(
    stage: StageModule, output: StageOutput, inputs: StageInputs, fittings: Sequence[Fitting], scheme: Scheme
) -> Tensor:
    rows, count = [row for row, each in enumerate(fittings) if each.is_supervised], stage.count
    states, truths = output.state[rows], torch.as_tensor(inputs.true_states[rows])
    true_points, labelled = _points(truths, count), losses.stacked(fittings[row].example.labelled for row in rows)
    loss = losses.point_loss(_points(states, count), true_points, labelled, scheme, knee=0.02 + stage.reach)
    loss = loss + 0.5 * losses.parameter_loss(states[:, 2 * count :], truths[:, 2 * count :])
    landmarks = stage.patches.landmarks
    unaided = (output.local_points[rows] - true_points[:, landmarks]).norm(dim=2) * labelled[:, landmarks]
    return loss.mean() + 0.25 * torch.log1p(unaided / (0.01 + stage.reach)).mean()


def visibility_and_confidence_loss(output: StageOutput, inputs: StageInputs, fittings: Sequence[Fitting]) -> Tensor:
    rows, count = [row for row, each in enumerate(fittings) if each.is_supervised], len(fittings[0].example.points)
    visible = losses.stacked(np.append(fittings[row].example.uncovered, fittings[row].example.facing) for row in rows)
    good = losses.chance_of_good_fit(_points(output.state, count), _points(torch.as_tensor(inputs.true_states), count))
    visibility = losses.binary_loss(output.visibility[rows], visible).mean()
    return 0.5 * visibility + 0.15 * losses.binary_loss(output.good_fit, good)


def consistency_loss(output: StageOutput, inputs: StageInputs, fittings: list[Fitting]) -> Tensor:
    """The mean distance between the two fits of each repeated face, as a share of the face."""
    repeats = [row for row, each in enumerate(fittings) if each.original]
    originals = [fittings.index(each.original) for each in fittings if each.original]
    centres, axes = torch.tensor(inputs.frames, dtype=torch.complex64).T[..., None]
    points = centres + axes * torch.view_as_complex(_points(output.state, len(fittings[0].example.points)).contiguous())
    return ((points[originals] - points[repeats]) / axes[originals]).abs().clamp(max=0.02).mean()
