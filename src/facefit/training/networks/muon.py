"""Muon (Jordan et al. 2024). PyTorch's own takes only plain matrices, and needs bfloat16."""

import math
from typing import Any

import torch
from torch import Tensor

_MOMENTUM = 0.95
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
_ADAM_RMS = 0.2  # Updates are scaled to AdamW's usual size, so that one learning rate serves both.


def orthogonalised(matrices: Tensor) -> Tensor:
    """(N, rows, columns), with their singular values all near 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    matrices = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-7)
    matrices = matrices.bfloat16() if matrices.is_cuda else matrices
    for _ in range(_ITERATIONS):
        gram = matrices @ matrices.mT
        matrices = torch.baddbmm(matrices, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), matrices, beta=a)
    return matrices


class Muon(torch.optim.Optimizer):
    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, {"lr": 0.0})

    @staticmethod
    def suits(weight: Tensor) -> bool:
        """The filters of a hidden, full convolution, or a stack of hidden dense layers."""
        if weight.ndim == 4:
            return weight.shape[1] > 1 and len(weight) > 16
        return weight.ndim == 3 and min(weight.shape[1:]) >= 16

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                gradient = weight.grad.flatten(1)[None] if weight.ndim == 4 else weight.grad
                if not (state := self.state[weight]):
                    state["momentum"] = torch.zeros_like(gradient)
                update = orthogonalised(gradient.lerp(state["momentum"].lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM))
                rate = group["lr"] * _ADAM_RMS * math.sqrt(max(update.shape[1:]))
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update.reshape(weight.shape), alpha=rate)
