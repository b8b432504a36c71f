"""The deep cascade's losses."""

from typing import NamedTuple

import torch
from torch import Tensor

from facefit.alignment.coupled.deep import USUAL_ERROR
from facefit.geometry.schemes import Scheme
from facefit.training.networks import losses
from facefit.training.networks.batched import Frames, Shapes
from facefit.training.networks.deep_stage import StageModule, StageOutput
from facefit.training.networks.pictures import Pictures


class Attempt(NamedTuple):
    """What a stage made of a batch. States and their points are in the frames' coordinates."""

    pictures: Pictures
    frames: Frames
    states: Tensor
    truth: Shapes
    output: StageOutput

    @property
    def points(self) -> Tensor:
        return self.output.state[:, : 2 * self.truth.points.shape[1]].unflatten(1, (-1, 2))


def fitting_loss(stage: StageModule, attempt: Attempt, scheme: Scheme) -> Tensor:
    truth, labelled, output = torch.view_as_real(attempt.truth.points), attempt.pictures.labelled, attempt.output
    loss = losses.point_loss(attempt.points, truth, labelled, scheme, knee=0.02 + stage.reach)
    loss = loss + 0.5 * losses.parameter_loss(output.state[:, 2 * stage.count :], attempt.truth.parameters)
    landmarks = stage.served.ravel()
    unaided = (output.local_points - truth[:, landmarks]).norm(dim=2) * labelled[:, landmarks]
    loss = loss + 0.25 * torch.log1p(unaided / (0.01 + stage.reach)).mean(1)
    return losses.weighted_mean(loss, attempt.pictures.has_face)


def quality_loss(attempt: Attempt) -> Tensor:
    """Of visibility, confidence and the estimated errors."""
    pictures, output, truth = attempt.pictures, attempt.output, torch.view_as_real(attempt.truth.points)
    seeing = losses.binary_loss(output.visibility, torch.cat([pictures.uncovered, pictures.facing], 1))
    erring = losses.error_loss(output.log_errors, (attempt.points.detach() - truth).norm(dim=2) / USUAL_ERROR)
    judging = losses.binary_loss(output.good_fit, losses.chance_of_good_fit(attempt.points, truth))
    return losses.weighted_mean(seeing + 0.15 * erring, pictures.has_face) + 0.15 * judging


def consistency_loss(attempt: Attempt, repeats: int) -> Tensor:
    """The mean distance between the fits of the first faces and of the last, which repeat them, in face sizes."""
    points = attempt.frames.to_image(Shapes.of_states(attempt.output.state, attempt.truth.points.shape[1]).points)
    return ((points[:repeats] - points[-repeats:]) / attempt.frames.axes[:repeats]).abs().clamp(max=0.02).mean()
