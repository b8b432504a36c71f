"""Trains the teacher: `python -m facefit.training.networks.teacher.training DATA WIDER CHECKPOINT`."""

import argparse
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from torch import Tensor
from torch.nn import functional

from facefit.evaluation.metrics import inter_ocular_nme
from facefit.geometry.schemes import Scheme
from facefit.geometry.similarity import as_points
from facefit.morphable.model import SCALE_X, SCALE_Y, parameter_units
from facefit.runtime.progress import showing_progress
from facefit.training.networks import losses
from facefit.training.networks.loop import Samples, Schedule, optimise, reduced_precision
from facefit.training.networks.teacher.samples import (
    CONTEXT,
    PHASES,
    LabelledSet,
    Sample,
    Sampler,
    read_labelled_sets,
    validation_crops,
)
from facefit.training.networks.teacher.transformer import HUB_NAME, Prediction, Transformer, cell_centres

SCHEDULE = Schedule(steps=11_000, batch=12, rate=2e-3)
_TARGET_SIGMA = 0.9  # Heatmap cells.
_USUAL_LOG_SCALE = -5.2  # Of crop sides per millimetre.


def new_network(sets: Sequence[LabelledSet]) -> Transformer:
    return Transformer({each.name: each.shape.count for each in sets}, sets[0].face_model.parameter_count)


def _loss(network: Transformer, sets: Sequence[LabelledSet], batch: list[Sample], share_done: float) -> Tensor:
    with reduced_precision():
        features, pooled = network(losses.stacked(sample.crop for sample in batch))
    features, pooled = features.float(), pooled.float()
    total = 0.5 * _pose_loss(network.pose(pooled), losses.stacked(sample.parameters for sample in batch))
    for source in sets:
        if rows := [row for row, sample in enumerate(batch) if sample.scheme == source.name]:
            prediction = network.predict(source.name, features[rows], pooled[rows])
            total = total + _landmark_loss(prediction, [batch[row] for row in rows], source.shape.scheme, share_done)
    return total / len(batch)


def _pose_loss(outputs: Tensor, truth: Tensor) -> Tensor:
    parameters = outputs * torch.as_tensor(parameter_units(outputs.shape[1]))
    parameters[:, [SCALE_X, SCALE_Y]] += _USUAL_LOG_SCALE
    known = truth[:, 0].isfinite()
    return losses.parameter_loss(parameters[known], truth[known]).sum()


def _landmark_loss(prediction: Prediction, samples: list[Sample], scheme: Scheme, share_done: float) -> Tensor:
    truth = losses.stacked(sample.points for sample in samples)
    labelled = losses.stacked(sample.labelled for sample in samples)
    cells = prediction.log_heatmaps.shape[-1]
    # A Gaussian target is the product of one along x and one along y.
    distances = (cell_centres(cells) - truth[..., None]) * cells / _TARGET_SIGMA
    along_x, along_y = (-0.5 * distances**2).softmax(3).unbind(2)
    cross_entropy = -torch.einsum("npyx,npy,npx->np", prediction.log_heatmaps, along_y, along_x)
    total = losses.point_loss(prediction.points * CONTEXT, truth * CONTEXT, labelled, scheme, knee=0.02)
    total = total + (0.4 - 0.3 * share_done) * (cross_entropy * labelled).mean(1)

    covered = losses.stacked(sample.covered for sample in samples)
    weights = losses.stacked(sample.covered_weights for sample in samples)
    covering = functional.binary_cross_entropy_with_logits(prediction.covered, covered, weights, reduction="none")
    total = total + 0.8 * covering.mean(1)
    if scheme.is_ibug:
        self_occluded = losses.stacked(sample.self_occluded for sample in samples)
        total = total + 0.3 * losses.binary_loss(prediction.self_occluded, self_occluded)
    return total.sum()


def train(data: Path, wider: Path, checkpoint: Path, device: str = "cpu") -> Transformer:
    sets, schedule = read_labelled_sets(data, wider), replace(SCHEDULE, checkpoint=checkpoint, device=device)
    samples = Samples(Sampler(sets, sorted((data / "scenes/no-face").glob("*.jpg"))), schedule)
    torch.manual_seed(schedule.seed)
    network = new_network(sets)
    network.load_pretrained(Path(hf_hub_download(HUB_NAME, "model.safetensors")))
    optimise(network, samples, lambda batch, _, done: _loss(network, sets, batch, done), network.relative_rate)
    for source in sets:
        print(f"{source.name}: validation NME {validation_nme(network, source):.2f}")
    return network


@torch.no_grad()
def validation_nme(network: Transformer, source: LabelledSet, side: int = PHASES[-1].side) -> float:
    """The mean inter-ocular NME on a set's held-out faces."""
    errors = []
    for crop, truth in validation_crops(source, side):
        points = network.predict(source.name, *network(torch.as_tensor(crop[None]))).points[0]
        errors.append(inter_ocular_nme(as_points(points.numpy()), truth, source.shape.scheme))
    return float(np.nanmean(errors))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("data", "wider", "checkpoint"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--device", default="cpu")
    with showing_progress():
        train(**vars(parser.parse_args()))
