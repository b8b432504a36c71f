"""The optimiser of networks that are trained from nothing in a short time."""

from typing import Any

import torch
from torch import Tensor

from facefit.training.networks.precision import reduced_precision


class WhitenedAdamW(torch.optim.AdamW):
    """AdamW for vectors and thin weights. A matrix instead steps along its momentum whitened on its
    shorter side (one-sided Shampoo), which learns far more from each sample."""

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        group = self.param_groups[0]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            gradient = weight.grad.flatten(1) if weight.ndim == 4 else weight.grad
            if min(gradient.shape[-2:]) >= 16:
                direction = _whitened_momentum(gradient, self.state[weight])
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction.reshape(weight.shape), alpha=group["lr"])
                weight.grad = None
        super().step()


def _whitened_momentum(gradient: Tensor, state: dict[str, Any]) -> Tensor:
    """Of the size of a usual AdamW step, for one matrix or a stack of them."""
    is_tall = gradient.shape[-2] > gradient.shape[-1]
    if not state:
        state.update(step=torch.zeros(()), momentum=torch.zeros_like(gradient), spread=torch.zeros(()))
    step, momentum = int(state["step"]), state["momentum"].lerp_(gradient, 0.1)
    state["step"] += 1
    if step % 4 == 0:
        with reduced_precision():
            spread = gradient.mT @ gradient if is_tall else gradient @ gradient.mT
        state["spread"] = 0.9 * state["spread"] + spread.float()
    if step % (4 if step < 100 else 24) == 0:
        values, vectors = torch.linalg.eigh(state["spread"])
        values = values.clamp(min=0) / (values.mean(-1, keepdim=True) + 1e-30)
        state["whitener"] = vectors * (values + 3e-3).rsqrt()[..., None, :] @ vectors.mT
    with reduced_precision():
        direction = (momentum @ state["whitener"] if is_tall else state["whitener"] @ momentum).float()
    return direction.mul_(0.2 * direction.numel() ** 0.5 / (direction.norm() + 1e-20))
