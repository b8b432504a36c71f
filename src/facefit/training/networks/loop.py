"""The data loading and the optimisation loop that every network is trained with."""

import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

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
from facefit.training.networks.muon import Muon

_SAVE_SECONDS = 60
_WARM_UP, _DECAY = 0.02, 0.7  # The first and the last shares of the steps, over which the rate rises and falls.
_MOST_WORKERS = 16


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
    muon: bool = False
    """Whether Muon moves the hidden layers' matrices, in place of AdamW."""
    rounds: int = 1
    """Equal runs of steps, between which the way of drawing samples may change."""


@dataclass(eq=False)
class Batches(data.Dataset[Any]):
    """Each step's batch, from a generator of its own, so that any worker can make it."""

    draw: Callable[[Generator], Any]
    """Gives arrays, in lists or named tuples. They arrive as tensors on the device."""
    schedule: Schedule

    def __len__(self) -> int:
        return self.schedule.steps

    def __getitem__(self, step: int) -> Any:
        return self.draw(np.random.default_rng([self.schedule.seed, step]))


def stacked[Sample: tuple[Any, ...]](samples: Sequence[Sample]) -> Sample:
    """One named tuple from many, with a row for each."""
    return type(samples[0])(*map(np.stack, zip(*samples, strict=True)))


def checked_device(name: str) -> torch.device:
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise FacefitError(f"`device` {name} cannot be used: {cause_of(error).splitlines()[0]}") from error


def reduced_precision(device: torch.device) -> torch.autocast:
    """bfloat16 where the device has instructions for it, and is then about twice as fast."""
    if device.type == "cuda":
        return torch.autocast("cuda", torch.bfloat16, enabled=torch.cuda.is_bf16_supported())
    return torch.autocast("cpu", enabled="avx512bf16" in CPU_FEATURES)


def loaded(dataset: data.Dataset[Any], indices: Sequence[int], device: torch.device) -> Iterator[Any]:
    """Some items, on the device. While another than the CPU computes, the CPU's cores make them."""
    # Only forked workers need no `__main__` guard in the caller's script.
    workers = worker_count(None, _MOST_WORKERS) - 1 if device.type != "cpu" and sys.platform == "linux" else 0
    loader = data.DataLoader(
        dataset,
        batch_size=None,
        sampler=indices,
        num_workers=workers,
        pin_memory=device.type == "cuda",
        multiprocessing_context="fork" if workers else None,
        generator=torch.Generator(),  # Or it would draw from the one that the model uses.
    )
    return (_moved(item, device) for item in loader)


def _moved(item: Any, device: torch.device) -> Any:
    if isinstance(item, Tensor):
        return item.to(device, non_blocking=True)
    return getattr(item, "_make", list)(_moved(each, device) for each in item)


def optimise(
    model: nn.Module,
    batches: Batches,
    loss_of: Callable[[Any, float], Tensor],
    relative_rate: Callable[[str], float] = lambda name: 1.0,
    begin_round: Callable[[int], None] = lambda number: None,
) -> None:
    """Lower `loss_of(batch, share of the steps done)`, and leave the model on the CPU."""
    schedule, device = batches.schedule, checked_device(batches.schedule.device)
    optimisers = _optimisers(model.to(device), schedule, relative_rate)
    done, saved_at = _resume(model, optimisers, schedule), time.monotonic()
    torch.manual_seed(schedule.seed + done)
    torch.set_flush_denormal(True)
    steps, parameters = range(done, schedule.steps), list(model.parameters())
    for step, batch in zip(progress(steps, "Training"), _in_rounds(batches, steps, device, begin_round), strict=True):
        share = step / schedule.steps
        rate = schedule.rate * min((step + 1) / (_WARM_UP * schedule.steps + 1), 1, (1 - share) / _DECAY)
        loss_of(batch, share).backward()
        nn.utils.clip_grad_norm_(parameters, 5.0, foreach=True)
        for optimiser in optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["relative_rate"]
            optimiser.step()
            optimiser.zero_grad()
        if step + 1 == schedule.steps or time.monotonic() > saved_at + _SAVE_SECONDS:
            _save(model, optimisers, schedule, step + 1)
            saved_at = time.monotonic()
    torch.set_flush_denormal(False)
    model.cpu().eval()


def _optimisers(
    model: nn.Module, schedule: Schedule, relative_rate: Callable[[str], float]
) -> list[torch.optim.Optimizer]:
    groups: defaultdict[tuple[bool, float, float], list[Tensor]] = defaultdict(list)
    for name, weight in model.named_parameters():
        if weight.requires_grad:
            by_muon = schedule.muon and Muon.suits(weight)
            groups[by_muon, schedule.weight_decay * (weight.ndim > 1), relative_rate(name)].append(weight)
    of_adam, of_muon = list[dict[str, Any]](), list[dict[str, Any]]()
    for (by_muon, decay, rate), weights in groups.items():
        (of_muon if by_muon else of_adam).append({"params": weights, "weight_decay": decay, "relative_rate": rate})
    return [torch.optim.AdamW(of_adam, betas=(0.9, 0.98), fused=True), *([Muon(of_muon)] if of_muon else [])]


def _in_rounds(
    batches: Batches, steps: range, device: torch.device, begin_round: Callable[[int], None]
) -> Iterator[Any]:
    for number, own in groupby(steps, lambda step: step * batches.schedule.rounds // batches.schedule.steps):
        begin_round(number)
        yield from loaded(batches, list(own), device)


def _save(model: nn.Module, optimisers: Sequence[torch.optim.Optimizer], schedule: Schedule, done: int) -> None:
    if schedule.checkpoint:
        states = [each.state_dict() for each in optimisers] if done < schedule.steps else []
        with replacing(schedule.checkpoint) as draft:
            torch.save({"model": model.state_dict(), "optimisers": states, "done": done}, draft)


def _resume(model: nn.Module, optimisers: Sequence[torch.optim.Optimizer], schedule: Schedule) -> int:
    """The steps that are already done."""
    if not (schedule.checkpoint and schedule.checkpoint.exists()):
        return 0
    saved = torch.load(schedule.checkpoint, map_location="cpu", weights_only=True)
    model.load_state_dict(saved["model"])
    if saved["done"] < schedule.steps:
        for optimiser, state in zip(optimisers, saved["optimisers"], strict=True):
            optimiser.load_state_dict(state)
    return int(saved["done"])
