"""DINOv2-small (Oquab et al. 2023), the pretrained vision transformer under the large teacher."""

from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional
lazy from huggingface_hub import hf_hub_download

HUB_NAME = "facebook/dinov2-small"
PATCH = 14
"""Pixels. A picture's side is a multiple of it."""
WIDTH, BLOCKS = 384, 10
"""Its last two blocks are left out."""

_HEAD_WIDTH, _FROZEN_BLOCKS = 64, 3
_TOP_BLOCK_RATE, _LAYER_DECAY = 0.14, 0.85
_DROP_PATH = 0.05  # Of the top block.
_NAMES = {
    "norm1": "norm1",
    "norm2": "norm2",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
    "projection": "attention.output.dense",
}


def download_weights() -> Path:
    return Path(hf_hub_download(HUB_NAME, "model.safetensors"))


def relative_rate(name: str) -> float:
    """Layer-wise learning rate decay: pretrained weights move slowly, and the earlier ones more so."""
    _, is_block, rest = name.partition("blocks.")
    return _TOP_BLOCK_RATE * _LAYER_DECAY ** (BLOCKS - 1 - int(rest.split(".")[0])) if is_block else 1.0


class _Block(nn.Module):
    def __init__(self, width: int, drop_path: float) -> None:
        super().__init__()
        self.norm1, self.norm2 = nn.LayerNorm(width, 1e-6), nn.LayerNorm(width, 1e-6)
        self.qkv, self.projection = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.fc1, self.fc2 = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.scale1, self.scale2 = nn.Parameter(torch.ones(width)), nn.Parameter(torch.ones(width))
        self.drop_path = nn.Dropout(drop_path)

    def forward(self, tokens: Tensor) -> Tensor:
        kept = self.drop_path(tokens.new_ones(2, len(tokens), 1, 1))
        query, key, value = self.qkv(self.norm1(tokens)).unflatten(2, (3, -1, _HEAD_WIDTH)).permute(2, 0, 3, 1, 4)
        # Spelled out, because in bfloat16 on a CPU PyTorch's own attention takes three times as long.
        attended = ((query * _HEAD_WIDTH**-0.5 @ key.mT).softmax(3) @ value).transpose(1, 2).flatten(2)
        tokens = tokens.addcmul(kept[0] * self.scale1, self.projection(attended))
        return tokens.addcmul(kept[1] * self.scale2, self.fc2(functional.gelu(self.fc1(self.norm2(tokens)))))

    def load_pretrained(self, weights: Mapping[str, Tensor], prefix: str) -> None:
        state = {f"scale{index}": weights[f"{prefix}.layer_scale{index}.lambda1"] for index in (1, 2)}
        for part in ("weight", "bias"):
            state |= {f"{ours}.{part}": weights[f"{prefix}.{theirs}.{part}"] for ours, theirs in _NAMES.items()}
            thirds = [weights[f"{prefix}.attention.attention.{name}.{part}"] for name in ("query", "key", "value")]
            state[f"qkv.{part}"] = torch.cat(thirds)
        self.load_state_dict(state)


class Dinov2(nn.Module):
    """For pictures of `grid` by `grid` patches. Without `weights`, it starts at random and is narrow."""

    def __init__(self, grid: int, weights: Path | None) -> None:
        super().__init__()
        self.width = width = WIDTH if weights else _HEAD_WIDTH
        self.patches = nn.Conv2d(3, width, PATCH, PATCH).requires_grad_(False)
        self.positions = nn.Buffer(torch.randn(1, 1 + grid**2, width))
        self.blocks = nn.ModuleList(
            _Block(width, _DROP_PATH * (index + 1) / BLOCKS).requires_grad_(index >= _FROZEN_BLOCKS)
            for index in range(BLOCKS)
        )
        if weights:
            self._load_pretrained({name: each.float() for name, each in load_file(weights).items()}, grid)

    def _load_pretrained(self, weights: Mapping[str, Tensor], grid: int) -> None:
        prefix = "embeddings.patch_embeddings.projection"
        self.patches.load_state_dict({part: weights[f"{prefix}.{part}"] for part in ("weight", "bias")})
        first, others = weights["embeddings.position_embeddings"].tensor_split([1], 1)
        side = round(others.shape[1] ** 0.5)
        others = functional.interpolate(others.mT.unflatten(2, (side, side)), grid, mode="bicubic").flatten(2).mT
        self.positions.copy_(torch.cat([first + weights["embeddings.cls_token"], others], 1))
        for index, block in enumerate(self.blocks):
            assert isinstance(block, _Block)
            block.load_pretrained(weights, f"encoder.layer.{index}")

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """From standardised (N, 3, side, side) pictures to each block's tokens, of which the class token is first."""
        tokens = functional.pad(self.patches(pictures).flatten(2).mT, (0, 0, 1, 0)) + self.positions
        return [tokens := block(tokens) for block in self.blocks]
