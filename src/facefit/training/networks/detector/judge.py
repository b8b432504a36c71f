"""The detector's teacher: a pretrained transformer that stands in for a refiner's network. It is not bundled."""

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.imaging.chroma import TO_RGB
from facefit.runtime.simd.lanes import LANES
from facefit.training.networks.dinov2 import PATCH, Dinov2

_GRID = 9


class Judge(nn.Module):
    def __init__(self, weights: Path | None) -> None:
        super().__init__()
        self.backbone = Dinov2(_GRID, weights)
        self.norm, self.head = nn.LayerNorm(self.backbone.width), nn.Linear(2 * self.backbone.width, LANES)
        self.to_rgb = nn.Buffer(torch.tensor(TO_RGB), persistent=False)
        nn.init.zeros_(self.head.weight)

    def forward(self, views: Tensor) -> list[Tensor]:
        """As `TorchNetwork`'s."""
        pictures = functional.interpolate((views @ self.to_rgb.T).permute(0, 3, 1, 2), _GRID * PATCH, mode="bilinear")
        tokens = self.norm(self.backbone(pictures)[-1])
        whole, middle = tokens[:, 0], tokens[:, 1 + _GRID**2 // 2]
        return [self.head(torch.cat([whole, middle], 1))[:, None, None]]
