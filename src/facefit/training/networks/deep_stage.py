"""The PyTorch twin of one stage of the deep cascade."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.alignment.deep_cascade import GATE, OFFSET, SITE_FEATURES, UNCOVERED, DeepStage, Sites
from facefit.compute.kernel import Floats
from facefit.geometry.morphable import parameter_units
from facefit.layers.dense import Dense
from facefit.layers.design import Layer
from facefit.training.networks.loop import reduced_precision
from facefit.training.networks.shortcuts import normalise
from facefit.training.networks.twin import Twin, folded

_HIDDEN = 256
_POINT_UNIT = 0.05


class Answer(NamedTuple):
    state: Tensor
    """After the update, before coupling."""
    local_points: Tensor
    """Where each site would put its landmark unaided."""
    verdicts: Tensor
    """Logits: uncovered and facing for each landmark, then a good fit. Empty but in the last stage."""


class _Block(nn.Module):
    """A normalised dense layer with a ReLU, for each of some groups of inputs."""

    def __init__(self, groups: int, inputs: int, outputs: int) -> None:
        super().__init__()
        # Every group starts the same, so that the network below gets one clear signal from all of them.
        self.weight = nn.Parameter((torch.randn(inputs, outputs) / (2 * inputs**0.5)).repeat(groups, 1, 1))
        self.norm = nn.BatchNorm2d(groups * outputs)

    def forward(self, rows: Tensor) -> Tensor:
        grouped = rows.reshape(len(rows), len(self.weight), -1).transpose(0, 1)
        products = torch.bmm(grouped, self.weight).transpose(0, 1).reshape(len(rows), -1, 1, 1)
        return normalise(products, self.norm, relu=True).flatten(1)

    def arrays(self) -> tuple[Floats, Floats]:
        gain, bias = (each.reshape(len(self.weight), -1) for each in folded(self.norm))
        return (self.weight * gain[:, None]).numpy(), bias.numpy()


class StageTwin(nn.Module):
    def __init__(
        self, sites: Sites, layers: Sequence[Layer], reach: float, mean_state: Floats, count: int, is_last: bool
    ) -> None:
        """`reach` is about how far the stage moves a point, as a share of the face."""
        super().__init__()
        self.sites, self.count, self.reach = sites, count, reach
        groups, size = len(sites.landmarks), len(mean_state)
        self.mean_state = torch.from_numpy(mean_state)
        units = np.concatenate([np.full(2 * count, _POINT_UNIT, np.float32), parameter_units(size - 2 * count)])
        self.units = torch.from_numpy(units)
        self.network = Twin(layers)
        with torch.no_grad():
            read = self.network.eval()(torch.zeros(1, sites.side, sites.side, 1))[0].numel()
        width = SITE_FEATURES if groups > 1 else _HIDDEN
        self.projection = _Block(groups, read, width)
        self.local_weight = nn.Parameter(0.02 * torch.randn(groups, width, 4))
        self.local_bias = nn.Parameter(torch.zeros(groups * 4))
        self.hidden = nn.Sequential(_Block(1, groups * width + size, _HIDDEN), _Block(1, _HIDDEN, _HIDDEN))
        self.head = nn.Linear(_HIDDEN, size + groups + (2 * count + 1) * is_last)
        nn.init.zeros_(self.head.weight), nn.init.zeros_(self.head.bias)
        self.output_units = torch.ones(self.head.out_features)
        self.output_units[:size] = self.units * (reach / _POINT_UNIT) ** 0.5 * 0.5
        self.output_units[: 2 * count] = reach
        self.local_units = torch.tensor([reach, reach, 1, 1])

    def forward(self, patches: Tensor, state: Tensor) -> Answer:
        faces, size, groups = len(state), state.shape[1], len(self.sites.landmarks)
        with reduced_precision():
            features = self.projection(self.network(patches.flatten(0, 1))[0].reshape(faces, -1))
            known = ((state - self.mean_state) / self.units).to(features.dtype)
            hidden = self.hidden(torch.cat([functional.dropout(features, 0.05, self.training), known], 1))
        answer = self.head(hidden.float()) * self.output_units
        local = torch.bmm(features.float().reshape(faces, groups, -1).transpose(0, 1), self.local_weight)
        local = (local.transpose(0, 1) + self.local_bias.reshape(groups, 4)) * self.local_units
        offsets, landmarks = local[..., OFFSET:GATE], torch.from_numpy(self.sites.landmarks)
        trust = torch.sigmoid(answer[:, size : size + groups] + local[..., GATE])
        moved = state + answer[:, :size]
        points = moved[:, : 2 * self.count].reshape(faces, -1, 2).index_add(1, landmarks, trust[..., None] * offsets)
        verdicts = answer[:, size + groups :]
        if verdicts.numel():
            verdicts = verdicts + functional.pad(local[..., UNCOVERED], (0, self.count + 1))
        unaided = state[:, : 2 * self.count].reshape(faces, -1, 2)[:, landmarks] + offsets
        return Answer(torch.cat([points.flatten(1), moved[:, 2 * self.count :]], 1), unaided, verdicts)

    @torch.no_grad()
    def export(self, parameter_rate: float, point_rate: float) -> DeepStage:
        first, second = (block.arrays() for block in self.hidden if isinstance(block, _Block))
        (weights, biases), size = first, len(self.units)
        # The runtime passes the state as it is.
        weights[0, -size:] /= self.units.numpy()[:, None]
        centre = np.concatenate([np.zeros(weights.shape[1] - size), self.mean_state.numpy()])
        head = (self.head.weight.T * self.output_units).numpy(), (self.head.bias * self.output_units).numpy()
        regressors = (
            Dense.quantised(weights, biases - centre @ weights, relu=True, typical=centre),
            Dense.quantised(*second, relu=True),
            Dense.quantised(*head),
        )
        local_bias = self.local_bias.reshape(-1, 4) * self.local_units
        local = Dense.quantised((self.local_weight * self.local_units).numpy(), local_bias.numpy())
        projection = Dense.quantised(*self.projection.arrays(), relu=True)
        return DeepStage(self.sites, self.network.export(), projection, local, regressors, parameter_rate, point_rate)
