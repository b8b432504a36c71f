"""The teacher's network: DINOv2-small (Oquab et al. 2023) under a heatmap decoder."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

HUB_NAME = "facebook/dinov2-small"
PATCH = 14
"""Pixels. A crop's side is a multiple of it."""

_WIDTH, _HEADS, _BLOCKS, _FROZEN_BLOCKS = 384, 6, 10, 3
_TAPPED_BLOCKS = (4, 7, 9)
_PRETRAINED_GRID = 37
_CELLS_PER_PATCH, _DECODER_WIDTH, _STEM_WIDTH = 4, 64, 16
_TOP_BLOCK_RATE, _LAYER_DECAY = 0.125, 0.85
_IMAGENET_MEAN, _IMAGENET_DEVIATION = (123.7, 116.3, 103.5), (58.4, 57.1, 57.4)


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


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(_WIDTH, 1e-6), nn.LayerNorm(_WIDTH, 1e-6)
        self.qkv, self.projection = nn.Linear(_WIDTH, 3 * _WIDTH), nn.Linear(_WIDTH, _WIDTH)
        self.fc1, self.fc2 = nn.Linear(_WIDTH, 4 * _WIDTH), nn.Linear(4 * _WIDTH, _WIDTH)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(_WIDTH)), nn.Parameter(torch.ones(_WIDTH))

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm1(tokens)).unflatten(2, (3, _HEADS, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + self.scale1 * self.projection(attended)
        return tokens + self.scale2 * self.fc2(functional.gelu(self.fc1(self.norm2(tokens))))

    def load_pretrained(self, weights: Mapping[str, Tensor], prefix: str) -> None:
        names = {"norm1": "norm1", "norm2": "norm2", "fc1": "mlp.fc1", "fc2": "mlp.fc2"}
        names["projection"] = "attention.output.dense"
        state = {f"scale{index}": weights[f"{prefix}.layer_scale{index}.lambda1"] for index in (1, 2)}
        for part in ("weight", "bias"):
            state |= {f"{ours}.{part}": weights[f"{prefix}.{theirs}.{part}"] for ours, theirs in names.items()}
            thirds = [weights[f"{prefix}.attention.attention.{name}.{part}"] for name in ("query", "key", "value")]
            state[f"qkv.{part}"] = torch.cat(thirds)
        self.load_state_dict(state)


class Transformer(nn.Module):
    """`schemes` gives the number of points in each dataset. Labellers differ, so each has a head of its own."""

    def __init__(self, schemes: Mapping[str, int], parameters: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, _WIDTH, PATCH, PATCH).requires_grad_(False)
        self.class_token = nn.Parameter(torch.zeros(1, 1, _WIDTH), requires_grad=False)
        self.positions = nn.Parameter(torch.zeros(1, 1 + _PRETRAINED_GRID**2, _WIDTH), requires_grad=False)
        self.blocks = nn.ModuleList(_Block().requires_grad_(index >= _FROZEN_BLOCKS) for index in range(_BLOCKS))
        self.tap_norms = nn.ModuleList(nn.LayerNorm(_WIDTH) for _ in _TAPPED_BLOCKS)
        self.upsample = nn.Linear(len(_TAPPED_BLOCKS) * _WIDTH, _DECODER_WIDTH * _CELLS_PER_PATCH**2)
        self.stem = nn.Sequential(
            nn.Conv2d(3, _STEM_WIDTH, 4, 2, 1), nn.GELU(), nn.Conv2d(_STEM_WIDTH, _STEM_WIDTH, 4, 2, 1), nn.GELU()
        )
        self.fuse = nn.Conv2d(_DECODER_WIDTH + _STEM_WIDTH, _DECODER_WIDTH, 3, padding=1)
        self.heatmaps = nn.ModuleDict({name: nn.Linear(_DECODER_WIDTH, count) for name, count in schemes.items()})
        self.covered = nn.Linear(_DECODER_WIDTH, 1)
        self.pooled = nn.Sequential(nn.Linear(2 * _WIDTH, _WIDTH), nn.GELU())
        self.visibility = nn.ModuleDict({name: nn.Linear(_WIDTH, 2 * count) for name, count in schemes.items()})
        self.pose = nn.Linear(_WIDTH, parameters)

    def load_pretrained(self, file: Path) -> None:
        weights = load_file(file)
        self.patches.weight.data = weights["embeddings.patch_embeddings.projection.weight"]
        self.patches.load_state_dict({"bias": weights["embeddings.patch_embeddings.projection.bias"]}, strict=False)
        self.class_token.data = weights["embeddings.cls_token"]
        self.positions.data = weights["embeddings.position_embeddings"]
        for index, block in enumerate(self.blocks):
            assert isinstance(block, _Block)
            block.load_pretrained(weights, f"encoder.layer.{index}")

    @staticmethod
    def relative_rate(name: str) -> float:
        """Layer-wise learning rate decay: pretrained weights move slowly, and the earlier ones more so."""
        module, index = name.split(".")[:2]
        return _TOP_BLOCK_RATE * _LAYER_DECAY ** (_BLOCKS - 1 - int(index)) if module == "blocks" else 1.0

    def forward(self, crops: Tensor) -> tuple[Tensor, Tensor]:
        """From (N, side, side, 3) RGB in 0..255, a (N, cells, cells, C) feature map and (N, C) pooled features."""
        crops = (crops - crops.new_tensor(_IMAGENET_MEAN)) / crops.new_tensor(_IMAGENET_DEVIATION)
        crops = crops.permute(0, 3, 1, 2)
        grid = crops.shape[-1] // PATCH
        tokens, taps = self._tokens(crops, grid), list[Tensor]()
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in _TAPPED_BLOCKS:
                taps.append(self.tap_norms[len(taps)](tokens))
        coarse = self.upsample(torch.cat(taps, 2)[:, 1:]).transpose(1, 2).unflatten(2, (grid, grid))
        coarse = functional.gelu(functional.pixel_shuffle(coarse, _CELLS_PER_PATCH))
        fine = self.stem(functional.interpolate(crops, 4 * _CELLS_PER_PATCH * grid, mode="bilinear"))
        joined = torch.cat([coarse, fine], 1).contiguous(memory_format=torch.channels_last)
        pooled = self.pooled(torch.cat([taps[-1][:, 0], taps[-1][:, 1:].mean(1)], 1))
        return functional.gelu(self.fuse(joined)).permute(0, 2, 3, 1), pooled

    def _tokens(self, crops: Tensor, grid: int) -> Tensor:
        positions = self.positions[:, 1:].transpose(1, 2).reshape(1, _WIDTH, _PRETRAINED_GRID, _PRETRAINED_GRID)
        patches = self.patches(crops) + functional.interpolate(positions, grid, mode="bicubic")
        first = (self.class_token + self.positions[:, :1]).expand(len(crops), -1, -1)
        return torch.cat([first, patches.flatten(2).transpose(1, 2)], 1)

    def predict(self, scheme: str, features: Tensor, pooled: Tensor) -> Prediction:
        cells, flat = features.shape[1], features.flatten(1, 2)
        log_heatmaps = self.heatmaps[scheme](flat).transpose(1, 2).float().contiguous().log_softmax(2)
        heatmaps, centres = log_heatmaps.exp(), cell_centres(cells)
        points = heatmaps @ torch.cartesian_prod(centres, centres).flip(1)
        covered, self_occluded = self.visibility[scheme](pooled).float().chunk(2, 1)
        covered = covered + (heatmaps.detach() @ self.covered(flat).float())[..., 0]
        return Prediction(log_heatmaps.unflatten(2, (cells, cells)), points, covered, self_occluded)


def cell_centres(cells: int) -> Tensor:
    """Along one side of a heatmap, in crop sides from its centre."""
    return (torch.arange(cells) + 0.5) / cells - 0.5
