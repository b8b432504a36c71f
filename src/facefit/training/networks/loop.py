"""The data loading and the optimisation loop that every network is trained with."""

import sys
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.utils import data

from facefit.errors import FacefitError, cause_of
from facefit.io.outputs import replacing
from facefit.runtime.cores import worker_count
from facefit.runtime.progress import progress
from facefit.runtime.simd.lanes import CPU_FEATURES

_SAVE_EVERY = 100
_WARM_UP, _DECAY = 0.02, 0.7  # The first and the last shares of the steps, over which the rate rises and falls.
_MOST_WORKERS = 12


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    seed: int = 0
    rate: float = 4e-3
    weight_decay: float = 0.05
    checkpoint: Path | None = None
    """Training goes on from it, if it exists."""
    device: str = "cpu"


@dataclass(eq=False)
class Samples[Sample](data.Dataset[Sample]):
    """Every sample of a training, each from a generator of its own, so that any worker can make it."""

    draw: Callable[[Generator, int, float], Sample]
    """Takes the generator, the sample's place in its batch, and the share of the steps that are done."""
    schedule: Schedule

    def __len__(self) -> int:
        return self.schedule.steps * self.schedule.batch

    def __getitem__(self, index: int) -> Sample:
        step, place = divmod(index, self.schedule.batch)
        return self.draw(np.random.default_rng([self.schedule.seed, index]), place, step / self.schedule.steps)


def checked_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise FacefitError(f"`device` {name} cannot be used: {cause_of(error).splitlines()[0]}") from error


def reduced_precision() -> torch.autocast:
    """bfloat16 where the device has instructions for it, and is then about twice as fast."""
    if torch.get_default_device().type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_bf16_supported())
    return torch.autocast("cpu", enabled="avx512bf16" in CPU_FEATURES)


def optimise[Sample](
    model: nn.Module,
    samples: Samples[Sample],
    loss_of: Callable[[list[Sample], Generator, float], Tensor],
    relative_rate: Callable[[str], float] = lambda name: 1.0,
    in_process: bool = False,
) -> None:
    """Lower `loss_of(batch, generator, share of the steps done)` by AdamW, and leave the model on the CPU.

    While another device computes, the CPU's cores draw samples; unless those depend on the model, and are `in_process`.
    """
    schedule, device = samples.schedule, checked_device(samples.schedule.device)
    groups = [
        {
            "params": [each],
            "weight_decay": schedule.weight_decay * (each.ndim > 1),
            "relative_rate": relative_rate(name),
        }
        for name, each in model.to(device).named_parameters()
        if each.requires_grad
    ]
    optimiser, done = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True), 0
    if schedule.checkpoint and schedule.checkpoint.exists():
        saved = torch.load(schedule.checkpoint, map_location=device, weights_only=True)
        model.load_state_dict(saved["model"])
        optimiser.load_state_dict(saved["optimiser"])
        done = saved["done"]
    # Only forked workers need no `__main__` guard in the caller's script.
    has_workers = device.type != "cpu" and not in_process and sys.platform == "linux"
    workers = worker_count(None, _MOST_WORKERS) - 1 if has_workers else 0
    indices, context = range(done * schedule.batch, len(samples)), "fork" if workers else None
    loader = data.DataLoader(
        samples, schedule.batch, sampler=indices, num_workers=workers, collate_fn=list, multiprocessing_context=context
    )
    torch.set_flush_denormal(True)
    for step, batch in zip(progress(range(done, schedule.steps), "Training"), loader, strict=True):
        share = step / schedule.steps
        rate = schedule.rate * min((step + 1) / (_WARM_UP * schedule.steps + 1), 1, (1 - share) / _DECAY)
        for group in optimiser.param_groups:
            group["lr"] = rate * group["relative_rate"]
        with nullcontext() if device.type == "cpu" else device:  # New tensors are then made on it.
            loss = loss_of(batch, np.random.default_rng([schedule.seed, step, 1]), share)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        nn.utils.clip_grad_norm_(model.parameters(), 5.0, foreach=True)
        optimiser.step()
        if schedule.checkpoint and ((step + 1) % _SAVE_EVERY == 0 or step + 1 == schedule.steps):
            with replacing(schedule.checkpoint) as draft:
                torch.save({"model": model.state_dict(), "optimiser": optimiser.state_dict(), "done": step + 1}, draft)
    torch.set_flush_denormal(False)
    model.cpu().eval()
