"""The optimisation loop that every network is trained with."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from facefit.io.outputs import replacing
from facefit.training.progress import Progress

_SAVE_EVERY = 100


def reduced_precision() -> torch.autocast:
    """bfloat16 where the CPU has instructions for it, and is then about twice as fast."""
    return torch.autocast("cpu", enabled=torch.cpu._is_avx512_bf16_supported())


def optimise(
    model: nn.Module,
    loss_of: Callable[[Generator, float], Tensor],
    steps: int,
    *,
    seed: int,
    progress: Progress,
    checkpoint: Path | None,
    rate: float = 4e-3,
    decay: float = 0.05,
    relative_rate: Callable[[str], float] = lambda name: 1.0,
) -> None:
    """Lower `loss_of(rng, share of the steps done)` by AdamW, going on from `checkpoint` if it exists."""
    groups = [
        {"params": [parameter], "weight_decay": decay * (parameter.ndim > 1), "relative_rate": relative_rate(name)}
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    ]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    done = 0
    if checkpoint and checkpoint.exists():
        saved = torch.load(checkpoint, weights_only=True)
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["done"]
    torch.set_flush_denormal(True)
    for step in progress(range(done, steps), "Training"):
        share = step / steps
        for group in optimiser.param_groups:
            group["lr"] = rate * group["relative_rate"] * min((step + 1) / (0.02 * steps + 1), 1, (1 - share) / 0.7)
        loss = loss_of(np.random.default_rng([seed, step]), share)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
        optimiser.step()
        if checkpoint and ((step + 1) % _SAVE_EVERY == 0 or step + 1 == steps):
            state = {"model": model.state_dict(), "optimiser": optimiser.state_dict(), "done": step + 1}
            with replacing(checkpoint) as draft:
                torch.save(state, draft)
    torch.set_flush_denormal(False)
    model.eval()
