"""The teacher's network: DINOv2 under a heatmap decoder."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.morphable.model import SCALE_X, SCALE_Y, parameter_units
from facefit.training.networks import losses
from facefit.training.networks.dinov2 import PATCH, Dinov2
from facefit.training.networks.loop import reduced_precision

_GRID, _CELLS_PER_PATCH = 14, 4
SIDE, CELLS = _GRID * PATCH, _GRID * _CELLS_PER_PATCH
"""Of a crop, in pixels, and of a heatmap."""
CONTEXT = 1.3
"""A crop's side, in sizes of the face's tight box."""

_TAPPED_BLOCKS = (4, 7, 9)
_DECODER_WIDTH, _STEM_WIDTH, _POOLED_WIDTH = 64, 16, 384
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)
_USUAL_LOG_SCALE = -5.2  # Of crop sides per millimetre.


class Prediction(NamedTuple):
    """For N crops, in one landmark scheme of P points. Positions are in crop sides from the crop's centre."""

    log_heatmaps: Tensor
    """(N, P, cells, cells)"""
    points: Tensor
    """(N, P, 2): each heatmap's mean."""
    covered: Tensor
    """(N, P) logits that something lies in front of the point."""
    self_occluded: Tensor
    """(N, P) logits that the head itself hides the point."""


class Transformer(nn.Module):
    """`schemes` gives the number of points in each dataset. Labellers differ, so each has a head of its own."""

    def __init__(self, schemes: Mapping[str, int], parameters: int, weights: Path | None) -> None:
        super().__init__()
        self.backbone = Dinov2(_GRID, weights)
        width = self.backbone.width
        self.tap_norms = nn.ModuleList(nn.LayerNorm(width) for _ in _TAPPED_BLOCKS)
        self.upsample = nn.Linear(len(_TAPPED_BLOCKS) * width, _DECODER_WIDTH * _CELLS_PER_PATCH**2)
        self.stem = nn.Sequential(
            nn.Conv2d(3, _STEM_WIDTH, 4, 2, 1), nn.GELU(), nn.Conv2d(_STEM_WIDTH, _STEM_WIDTH, 4, 2, 1), nn.GELU()
        )
        self.fuse = nn.Conv2d(_DECODER_WIDTH + _STEM_WIDTH, _DECODER_WIDTH, 3, padding=1)
        self.heatmaps = nn.ModuleDict({name: nn.Linear(_DECODER_WIDTH, count) for name, count in schemes.items()})
        self.covered = nn.Linear(_DECODER_WIDTH, 1)
        self.pooled = nn.Sequential(nn.Linear(2 * width, _POOLED_WIDTH), nn.GELU())
        self.visibility = nn.ModuleDict({name: nn.Linear(_POOLED_WIDTH, 2 * count) for name, count in schemes.items()})
        self.pose = nn.Linear(_POOLED_WIDTH, parameters)
        self.cells = nn.Buffer((torch.arange(CELLS) + 0.5) / CELLS - 0.5, persistent=False)
        self.colours = nn.Buffer(torch.tensor([_IMAGENET_MEAN, _IMAGENET_DEVIATION]), persistent=False)
        self.units = nn.Buffer(torch.tensor(parameter_units(parameters)), persistent=False)

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """From (N, side, side, 3) RGB in 0..255, a (N, cells, cells, C) feature map and (N, C) pooled features."""
        crops = ((crops - self.colours[0]) / self.colours[1]).permute(0, 3, 1, 2)
        with reduced_precision(crops.device):
            tokens = self.backbone(crops)
            taps = [norm(tokens[block]) for norm, block in zip(self.tap_norms, _TAPPED_BLOCKS, strict=True)]
            coarse = self.upsample(torch.cat(taps, 2)[:, 1:]).mT.unflatten(2, (_GRID, _GRID))
            coarse = functional.gelu(functional.pixel_shuffle(coarse, _CELLS_PER_PATCH))
            fine = self.stem(functional.interpolate(crops, 4 * CELLS, mode="bilinear"))
            features = self.fuse(torch.cat([coarse, fine], 1).contiguous(memory_format=torch.channels_last))
            pooled = self.pooled(torch.cat([taps[-1][:, 0], taps[-1][:, 1:].mean(1)], 1))
        return functional.gelu(features.float()).permute(0, 2, 3, 1), pooled.float()

    def predict(self, scheme: str, features: Tensor, pooled: Tensor) -> Prediction:
        flat = features.flatten(1, 2)
        log_heatmaps = self.heatmaps[scheme](flat).mT.contiguous().log_softmax(2).unflatten(2, (CELLS, CELLS))
        heatmaps = log_heatmaps.exp()
        covered, self_occluded = self.visibility[scheme](pooled).chunk(2, 1)
        covered = covered + (heatmaps.detach().flatten(2) @ self.covered(flat))[..., 0]
        return Prediction(log_heatmaps, losses.heatmap_means(heatmaps, self.cells), covered, self_occluded)

    def parameters_3d(self, pooled: Tensor) -> Tensor:
        parameters: Tensor = self.pose(pooled) * self.units
        parameters[:, SCALE_X : SCALE_Y + 1] += _USUAL_LOG_SCALE
        return parameters
