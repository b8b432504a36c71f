"""The eye networks' designs, and their training side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from facefit.estimators.eyes import COVERED, IRIS, SHUT, TURN, EyeModel
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.layers.design import Layer, conv
from facefit.training.eye_data import EyeFace
from facefit.training.networks.eyes.samples import Sample, draw_sample
from facefit.training.networks.loop import Batches, Schedule, optimise, stacked
from facefit.training.networks.losses import weighted_mean
from facefit.training.networks.torch_network import TorchNetwork

SCHEDULE = Schedule(steps=12_000, batch=48, rate=6e-3, muon=True)

_STEM, _HEAD = Layer(16, size=4, stride=2, padding=1), Layer(16, relu=False)
_BLINK = [_STEM, conv(32, 2), conv(32, add=-1), conv(32, 2), Layer(32, size=2), _HEAD]
_GAZE = [_STEM, conv(32, 2), conv(32), conv(32, add=-2), conv(64, 2), conv(64, add=-1), Layer(128, size=4), _HEAD]
_MIX = {"columbia": 11, "pointing": 7, "wflw": 10, "300w": 3, "merl-rav": 4, "covered": 4}
_MIX |= {"shut": 2, "narrow": 3, "blinking": 2, "zju": 2}  # Faces in a batch of 48.
_GEOMETRIC_WEIGHT, _GEOMETRIC_FROM = 0.3, 0.15  # The latter is a share of the steps.


class _Networks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.blink, self.gaze = TorchNetwork(_BLINK), TorchNetwork(_GAZE, inputs=4)
        self.geometry = _EyeballModel()


class _EyeballModel(nn.Module):
    """The eye's turn, as a linear function of where the iris lies among the landmarks, and of the head's bearing.

    Gaze is labelled only in two laboratories. This is too simple to tell them from anywhere else, so it can stand
    in for labels on everyday photos.
    """

    def __init__(self) -> None:
        super().__init__()
        self.across, self.down = nn.Linear(2, 1), nn.Linear(4, 1)

    def forward(self, iris: Tensor, landmarks: Tensor, head: Tensor) -> Tensor:
        corners = landmarks[:, 0]
        across = torch.stack([iris[:, 0] - corners[:, 0], head[:, 0]], 1)
        down = torch.cat([iris[:, 1:] - corners[:, 1:], landmarks[:, 1:, 1] - corners[:, 1:], head[:, 1:]], 1)
        return torch.cat([self.across(across), self.down(down)], 1)


def train_eyes(groups: Mapping[str, Sequence[EyeFace]], backgrounds: Sequence[Pyramid], schedule: Schedule) -> EyeModel:
    skin = [face.image for face in groups["300w"][: len(backgrounds)]]  # A hand must not pass for a shut lid.
    textures = [*backgrounds, *skin]

    def draw(rng: Generator) -> Sample:
        faces = []
        for name, count in _MIX.items():
            chosen = rng.integers(len(groups[name]), size=max(count * schedule.batch // sum(_MIX.values()), 1))
            faces += [groups[name][index] for index in chosen]
        return stacked([draw_sample(face, rng, faces[rng.integers(len(faces))], textures) for face in faces])

    torch.manual_seed(schedule.seed)
    networks = _Networks()
    optimise(networks, Batches(draw, schedule), lambda batch, done: _loss(networks, batch, done))
    return EyeModel(networks.blink.export(), networks.gaze.export())


def _loss(networks: _Networks, faces: Any, share_done: float) -> Tensor:
    eyes = faces._make(part.flatten(0, 1) for part in faces)
    large, small = networks.gaze(eyes.patches)[0].flatten(1), networks.blink(eyes.small_patches)[0].flatten(1)
    in_view = 1 - eyes.covered.where(eyes.covered.isfinite(), large[:, COVERED].detach().sigmoid())
    is_open = in_view * (1 - eyes.shut.where(eyes.shut.isfinite(), large[:, SHUT].detach().sigmoid()))

    loss = large.new_zeros(())
    for output, truth, weights in (COVERED, eyes.covered, torch.ones_like(in_view)), (SHUT, eyes.shut, in_view):
        # The tiny network learns from the larger one too, which has an answer where labels have none.
        taught = large[:, output].detach().sigmoid()
        softened = ((truth + taught) / 2).where(truth.isfinite(), taught)
        loss = loss + _state_loss(large[:, output], truth, weights) + _state_loss(small[:, output], softened, weights)

    iris, turn = large[:, IRIS : IRIS + 2], large[:, TURN : TURN + 2]
    geometric = networks.geometry(iris.detach(), eyes.landmarks, eyes.patches[:, 0, 0, 1:3])
    loss = (
        loss + _distance(iris, eyes.iris, in_view) + 0.3 * _distance(small[:, IRIS : IRIS + 2], iris.detach(), in_view)
    )
    loss = loss + 2 * _distance(turn, eyes.turn, is_open) + _distance(geometric, eyes.turn, is_open)
    if share_done > _GEOMETRIC_FROM:
        unlabelled = is_open * eyes.turn[:, 0].isnan()
        loss = loss + _GEOMETRIC_WEIGHT * _distance(turn, _of_both_eyes(geometric.detach(), is_open), unlabelled)
    return loss


def _state_loss(logits: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    losses = functional.binary_cross_entropy_with_logits(logits, truth.nan_to_num(), reduction="none")
    return weighted_mean(losses, weights * truth.isfinite())


def _distance(points: Tensor, truth: Tensor, weights: Tensor) -> Tensor:
    distances = ((points - truth.nan_to_num()).square().sum(1) + 1e-3).sqrt()
    return weighted_mean(distances, weights * truth[:, 0].isfinite())


def _of_both_eyes(turns: Tensor, weights: Tensor) -> Tensor:
    """Each face's mean, for each of its eyes."""
    mirror, weights = turns.new_tensor([[1, 1], [-1, 1]]), weights.view(-1, 2, 1) + 1e-6
    mean = (turns.view(-1, 2, 2) * mirror * weights).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
    return (mean * mirror).flatten(0, 1)
