"""Training the large teacher."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from facefit.evaluation.metrics import inter_ocular_nme
from facefit.geometry.schemes import Scheme
from facefit.geometry.similarity import as_points
from facefit.runtime.progress import progress
from facefit.training.labelled_sets import LabelledSet
from facefit.training.networks import dinov2, losses
from facefit.training.networks.loop import Batches, Schedule, optimise, stacked
from facefit.training.networks.teacher.samples import ColourFace, Sample, read_channels
from facefit.training.networks.teacher.transformer import CELLS, CONTEXT, Prediction, Transformer

SCHEDULE = Schedule(steps=7_000, batch=12, rate=1.8e-3)

_MIX = (0.44, 0.25, 0.31)  # Of a batch: 300-W, WFLW and MERL-RAV.
_MOST_TEXTURES = 150
_TARGET_SIGMA = 0.9 / CELLS


def new_network(sets: Sequence[LabelledSet], weights: Path | None) -> Transformer:
    torch.manual_seed(0)
    return Transformer({each.name: each.shape.count for each in sets}, sets[0].face_model.parameter_count, weights)


def train(network: Transformer, sets: Sequence[LabelledSet], backgrounds: Sequence[Path], schedule: Schedule) -> None:
    faces = [[ColourFace.load(each, face) for face in progress(each.training, "Reading faces")] for each in sets]
    skin = [face.channels for face in faces[0][: _MOST_TEXTURES // 2]]
    textures = list(zip(*map(read_channels, backgrounds[:_MOST_TEXTURES]), *skin, strict=True))

    def draw(rng: Generator) -> list[Sample]:
        chosen = [
            rng.integers(len(own), size=round(share * schedule.batch)) for own, share in zip(faces, _MIX, strict=True)
        ]
        return [
            stacked([own[index].sample(rng, textures) for index in each])
            for own, each in zip(faces, chosen, strict=True)
        ]

    optimise(network, Batches(draw, schedule), partial(_loss, network, sets), dinov2.relative_rate)


def _loss(network: Transformer, sets: Sequence[LabelledSet], batch: list[Any], share_done: float) -> Tensor:
    """The batch has a `Sample` of tensors for each set."""
    (features, pooled), sizes = network(torch.cat([each.crop for each in batch])), [len(each.crop) for each in batch]
    truth = torch.cat([each.parameters for each in batch])
    terms = [0.5 * losses.parameter_loss(network.parameters_3d(pooled), truth.nan_to_num()) * truth[:, 0].isfinite()]
    for source, sample, *own in zip(sets, batch, features.split(sizes), pooled.split(sizes), strict=True):
        prediction = network.predict(source.name, *own)
        fitting = losses.heatmap_loss(
            prediction.log_heatmaps, sample.points, sample.labelled, network.cells, _TARGET_SIGMA
        )
        terms.append((0.4 - 0.3 * share_done) * fitting + _landmark_loss(prediction, sample, source.shape.scheme))
    return torch.cat(terms).sum() / len(pooled)


def _landmark_loss(prediction: Prediction, sample: Any, scheme: Scheme) -> Tensor:
    placing = losses.point_loss(
        prediction.points * CONTEXT, sample.points * CONTEXT, sample.labelled, scheme, knee=0.02
    )
    covering = functional.binary_cross_entropy_with_logits(
        prediction.covered, sample.covered, sample.covered_weights, reduction="none"
    )
    turning = losses.binary_loss(prediction.self_occluded, sample.self_occluded)
    return placing + 0.8 * covering.mean(1) + 0.3 * scheme.is_ibug * turning


@torch.no_grad()
def validation_nme(network: Transformer, source: LabelledSet) -> float:
    """The mean inter-ocular NME on a set's held-out faces."""
    errors = []
    for face in source.validation:
        crop, truth = ColourFace.load(source, face).plain()
        points = network.predict(source.name, *network(network.cells.new_tensor(crop[None]))).points[0]
        errors.append(inter_ocular_nme(as_points(points.cpu().numpy()), truth, source.shape.scheme))
    return float(np.nanmean(errors))
