"""One stage of the deep cascade as a PyTorch module."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.alignment.coupled.deep import (
    GATE,
    LOCAL_OUTPUTS,
    OFFSET,
    PATCH_FEATURES,
    UNCOVERED,
    DeepStage,
    output_layout,
)
from facefit.alignment.features.patches import PatchCentres
from facefit.morphable.model import parameter_units
from facefit.runtime.kernel import Floats
from facefit.runtime.layers.dense import Dense
from facefit.runtime.layers.design import Layer
from facefit.training.networks.cpu_operations import normalise
from facefit.training.networks.loop import reduced_precision
from facefit.training.networks.torch_network import TorchNetwork, folded

_HIDDEN = 256
_POINT_UNIT = 0.05


class StageOutput(NamedTuple):
    state: Tensor
    """After the update, before coupling."""
    local_points: Tensor
    """(faces, 2 * patches, 2): where each patch would put its two landmarks unaided."""
    visibility: Tensor
    """Logits that each landmark is uncovered, and then that each faces the camera. Empty but in the last stage."""
    good_fit: Tensor
    """A logit, in the last stage."""
    log_errors: Tensor
    """In `USUAL_ERROR`s, in the last stage."""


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


class StageModule(nn.Module):
    def __init__(
        self,
        patches: PatchCentres,
        layers: Sequence[Layer],
        reach: float,
        mean_state: Floats,
        count: int,
        is_last: bool,
    ) -> None:
        """`reach` is about how far the stage moves a point, as a share of the face."""
        super().__init__()
        self.patches, self.count, self.reach = patches, count, reach
        groups, size = len(patches.landmarks), len(mean_state)
        self.layout = output_layout(count, size, groups)
        units = np.concatenate([np.full(2 * count, _POINT_UNIT, np.float32), parameter_units(size - 2 * count)])
        self.mean_state, self.units = (nn.Buffer(torch.tensor(each), persistent=False) for each in (mean_state, units))
        self.served = nn.Buffer(torch.tensor(patches.served), persistent=False)
        self.scales = nn.Buffer(torch.tensor(patches.scales).float(), persistent=False)
        self.network = TorchNetwork(layers)
        with torch.no_grad():
            read = self.network.eval()(torch.zeros(1, patches.side, patches.side, 1))[0].numel()
        width = PATCH_FEATURES if groups > 1 else _HIDDEN
        self.projection = _Block(groups, read, width)
        self.local_weight = nn.Parameter(0.02 * torch.randn(groups, width, 2 * LOCAL_OUTPUTS))
        self.local_bias = nn.Parameter(torch.zeros(groups * 2 * LOCAL_OUTPUTS))
        self.hidden = nn.Sequential(_Block(1, groups * width + size, _HIDDEN), _Block(1, _HIDDEN, _HIDDEN))
        self.head = nn.Linear(_HIDDEN, self.layout.end if is_last else self.layout.uncovered)
        nn.init.zeros_(self.head.weight), nn.init.zeros_(self.head.bias)
        self.output_units = nn.Buffer(torch.ones(self.head.out_features), persistent=False)
        self.output_units[:size] = self.units * (reach / _POINT_UNIT) ** 0.5 * 0.5
        self.output_units[: 2 * count] = reach
        local_units = [2 * [reach * sign, reach, 1, 1] for sign in np.sign(patches.scales)]
        self.local_units = nn.Buffer(torch.tensor(local_units, dtype=torch.float32), persistent=False)

    def forward(self, pixels: Tensor, state: Tensor) -> StageOutput:
        faces, size, groups = len(state), state.shape[1], len(self.patches.landmarks)
        with reduced_precision(state.device):
            features = self.projection(self.network(pixels.flatten(0, 1))[0].reshape(faces, -1))
            known = ((state - self.mean_state) / self.units).to(features.dtype)
            hidden = self.hidden(torch.cat([functional.dropout(features, 0.05, self.training), known], 1))
        outputs = self.head(hidden.float()) * self.output_units
        local = torch.bmm(features.float().reshape(faces, groups, -1).transpose(0, 1), self.local_weight)
        local = (local.transpose(0, 1) + self.local_bias.reshape(groups, -1)) * self.local_units
        local, layout = local.reshape(faces, -1, LOCAL_OUTPUTS), self.layout
        offsets, landmarks = local[..., OFFSET:GATE], self.served.ravel()
        trust = torch.sigmoid(
            outputs[:, layout.gates : layout.uncovered].repeat_interleave(2, 1, output_size=2 * groups)
            + local[..., GATE]
        )
        moved = state + outputs[:, :size]
        points = moved[:, : 2 * self.count].reshape(faces, -1, 2).index_add(1, landmarks, trust[..., None] * offsets)
        visibility = outputs[:, layout.uncovered : layout.good_fit]
        if visibility.numel():
            visibility = visibility.index_add(1, landmarks, local[..., UNCOVERED])
        unaided = state[:, : 2 * self.count].reshape(faces, -1, 2)[:, landmarks] + offsets
        state = torch.cat([points.flatten(1), moved[:, 2 * self.count :]], 1)
        good_fit, log_errors = outputs[:, layout.good_fit : layout.errors].flatten(), outputs[:, layout.errors :]
        return StageOutput(state, unaided, visibility, good_fit, log_errors)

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
        local_bias = self.local_bias.reshape(self.local_units.shape) * self.local_units
        local = Dense.quantised((self.local_weight * self.local_units[:, None]).numpy(), local_bias.numpy())
        projection = Dense.quantised(*self.projection.arrays(), relu=True)
        return DeepStage(self.patches, self.network.export(), projection, local, regressors, parameter_rate, point_rate)
