"""Training the heatmap model, from an ImageNet backbone."""

from dataclasses import dataclass, replace
from enum import Enum
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from facefit.alignment.heatmap import CELLS, STRIDE, VIEW, VIEW_FACE, HeatmapModel, PooledLayout
from facefit.geometry.schemes import Scheme
from facefit.geometry.similarity import Points, Similarity, as_points, as_xy
from facefit.imaging.pyramid import standardize
from facefit.imaging.window import Window
from facefit.models.loading import bundled_detector
from facefit.morphable.model import parameter_units, transformed
from facefit.runtime.layers.design import Layer, separable
from facefit.runtime.simd.lanes import padded
from facefit.synthesis.augmentation import jittered
from facefit.synthesis.subjects import PoseRange
from facefit.synthesis.views import Augmentation, View, augmented_view
from facefit.training.confidence import calibrate, misplaced
from facefit.training.faces import TrainingFaces
from facefit.training.networks import backbone, losses
from facefit.training.networks.loop import Samples, Schedule, optimise, reduced_precision
from facefit.training.networks.torch_network import TorchNetwork
from facefit.training.runs import Training

_STEPS_PER_FACE = 10
_WIDTH = 64
_TARGET_SIGMA = 0.8 * STRIDE / VIEW_FACE


@dataclass(frozen=True)
class HeatmapRecipe:
    steps: int
    own_faces: int = 11
    """In each step; `other_faces` more come from the dataset with its own scheme, if there is one."""
    other_faces: int = 4
    synthesized_share: float = 0.42
    augmentation: Augmentation = Augmentation(occluded=0.3, degraded=0.7)
    rate: float = 2e-3

    def finishing(self) -> HeatmapRecipe:
        """A gentler second phase. Having learned hard faces, the network still underfits ordinary ones."""
        return HeatmapRecipe(
            steps=round(0.4 * self.steps),
            own_faces=self.own_faces + self.other_faces // 2,
            other_faces=self.other_faces - self.other_faces // 2,
            synthesized_share=0.6 * self.synthesized_share,
            augmentation=Augmentation(occluded=0.2, degraded=0.45),
            rate=0.35 * self.rate,
        )


def _layers(points: int, parameters: int) -> tuple[list[Layer], tuple[int, int, int]]:
    """The layout, and which of its maps are the heatmaps, the pooled outputs and the features."""
    layers = [*backbone.LAYERS, Layer(_WIDTH)]
    deepest = len(layers)
    for skip in (backbone.STRIDE_16, backbone.STRIDE_8, backbone.STRIDE_4):
        layers += [Layer(_WIDTH, source=skip, add=-1), *separable(_WIDTH)]
    layers += separable(_WIDTH)
    features = len(layers)
    layers += [Layer(padded(points + 1), relu=False), Layer(192, size=VIEW // 32, source=deepest)]
    layers += [Layer(padded(parameters + points + 1), relu=False)]
    return layers, (features + 1, len(layers), features)


class _Role(Enum):
    OWN, OTHER, MISSED = range(3)


class _Sample(NamedTuple):
    role: _Role
    view: View


class HeatmapNetwork(nn.Module):
    def __init__(self, faces: TrainingFaces, others: TrainingFaces | None, recipe: HeatmapRecipe) -> None:
        super().__init__()
        self.faces, self.others, self.recipe = faces, others, recipe
        self.network = TorchNetwork(*_layers(faces.shape.count, len(faces.shape.mean_parameters)))
        self.other_head = nn.Linear(_WIDTH, others.shape.count if others else 1)

    @property
    def batch(self) -> int:
        return self.recipe.own_faces + self.recipe.other_faces * bool(self.others) + 1

    def draw(self, rng: Generator, place: int, share_done: float) -> _Sample:
        """A batch has our own faces, some of the other scheme's, and one view that has missed its face."""
        role = _Role.MISSED if place == 0 else _Role.OWN if place <= self.recipe.own_faces else _Role.OTHER
        faces = self.others if self.others and role is _Role.OTHER else self.faces
        subject = faces.training[rng.integers(len(faces.training))]
        if role is not _Role.MISSED and rng.random() < self.recipe.synthesized_share:
            subject = subject.posed(rng, PoseRange())
        frame = faces.shape.tight_frame_of(subject.points)
        spread = 2.2 if rng.random() < 0.15 else 1  # The locator is sometimes well off.
        if role is _Role.MISSED:
            frame = misplaced(frame, rng)
        else:
            frame = jittered(frame, rng, 0.035 * spread, 0.06 * spread, 6 * spread)
        is_mirrored = rng.random() < 0.5 and bool(subject.scheme.mirror)
        window = Window(Similarity(frame.centre, frame.axis / VIEW_FACE), is_mirrored)
        return _Sample(role, augmented_view(subject, window, VIEW, rng, self.recipe.augmentation, self.faces.textures))

    def loss(self, batch: list[_Sample], rng: Generator, share_done: float) -> Tensor:
        shape, layout, views = self.faces.shape, PooledLayout.of(self.faces.shape), [each.view for each in batch]
        own, other = ([row for row, each in enumerate(batch) if each.role is role] for role in (_Role.OWN, _Role.OTHER))
        with reduced_precision():
            maps, pooled, features = self.network(losses.stacked(standardize(view.pixels) for view in views)[..., None])
            heads = [(own, maps[own, ..., : shape.count], shape.scheme)]
            heads += [(other, self.other_head(features[other]), self.others.shape.scheme)] if self.others else []
        pooled, uncovered = pooled.flatten(1).float(), maps[..., shape.count].flatten(1).float()
        facing = losses.stacked(views[row].facing for row in own)
        total, good = 0.2 * losses.binary_loss(pooled[own, layout.facing], facing).sum(), torch.zeros(len(batch))
        for rows, heatmaps, scheme in heads:
            loss, good[rows] = _map_loss(heatmaps, uncovered[rows], [views[row] for row in rows], scheme, share_done)
            total = total + loss.sum()

        to_face = Similarity(0j, complex(1 / VIEW_FACE))
        known = {row: parameters for row in own + other if (parameters := views[row].parameters) is not None}
        if shape.is_coupled and known:
            truth = losses.stacked(transformed(each, to_face) - shape.mean_parameters for each in known.values())
            parameters = pooled[list(known), layout.parameters] * torch.as_tensor(parameter_units(truth.shape[1]))
            total = total + 0.5 * losses.parameter_loss(parameters, truth).sum()
        return total / len(batch) + 0.1 * losses.binary_loss(pooled[:, layout.good_fit], good)


def _map_loss(
    maps: Tensor, uncovered: Tensor, views: list[View], scheme: Scheme, share_done: float
) -> tuple[Tensor, Tensor]:
    """Each face's loss, and its chance of being a good fit."""
    truth = losses.stacked(as_xy(view.points) / VIEW_FACE for view in views)
    labelled = losses.stacked(view.labelled for view in views)
    cells = torch.as_tensor(CELLS, dtype=torch.float32)
    logs = maps.flatten(1, 2).transpose(1, 2).float().contiguous().log_softmax(2)
    weights = logs.exp()
    points = weights @ torch.cartesian_prod(cells, cells).flip(1)
    # A Gaussian target is the product of one along x and one along y.
    along_x, along_y = (-0.5 * ((cells - truth[..., None]) / _TARGET_SIGMA) ** 2).softmax(3).unbind(2)
    target = (along_y[..., None] * along_x[..., None, :]).flatten(2)
    cross_entropy = -(target * logs).sum(2).mul(labelled).mean(1)
    is_uncovered = losses.stacked(view.uncovered for view in views)
    covering = losses.binary_loss((weights.detach() @ uncovered[..., None])[..., 0], is_uncovered)
    loss = losses.point_loss(points, truth, labelled, scheme)
    loss = loss + (0.3 - 0.25 * share_done) * cross_entropy + 0.3 * covering
    return loss, losses.chance_of_good_fit(points, truth)


def train(faces: TrainingFaces, run: Training) -> HeatmapModel:
    share = run.synthesized_share(HeatmapRecipe.synthesized_share)
    recipe = HeatmapRecipe(run.steps(faces, _STEPS_PER_FACE), synthesized_share=share)
    return train_heatmap(faces, run.backbone or backbone.download_weights(), recipe, run)


def train_heatmap(
    faces: TrainingFaces, backbone_weights: Path | None, recipe: HeatmapRecipe, run: Training
) -> HeatmapModel:
    """The run's extra faces, in another scheme, teach the shared layers through a head of their own."""
    torch.manual_seed(run.seed)
    module = HeatmapNetwork(faces, run.extra_faces(), recipe)
    if backbone_weights:
        backbone.load_weights(module.network, backbone_weights)
    for number, phase in enumerate((recipe, recipe.finishing())):
        module.train().recipe = phase
        checkpoint = run.checkpoint and Path(f"{run.checkpoint}.{number}")
        schedule = Schedule(
            phase.steps, module.batch, run.seed + number, phase.rate, checkpoint=checkpoint, device=run.device
        )
        loss = module.loss if phase is recipe else lambda batch, rng, _: module.loss(batch, rng, 1.0)
        optimise(module, Samples(module.draw, schedule), loss)
    exported = module.network.export()
    exported = replace(exported, outputs=exported.outputs[:2])
    model = HeatmapModel(
        faces.shape, bundled_detector().refiner, np.array([0j, 1]), exported, 0.5, confidence_head=np.zeros(5)
    )
    model = replace(model, framing=_framing(model, faces))
    return replace(model, confidence_head=calibrate(model.read, faces, run.seed))


def _framing(model: HeatmapModel, faces: TrainingFaces) -> Points:
    """The locator frames iBUG's points. Another scheme's may be only the eyes, or the pooled head."""
    if faces.shape.scheme.is_ibug:
        return model.framing
    moves = []
    for subject in faces.training[:200]:
        tight = faces.shape.tight_frame_of(subject.points)
        located = model.locate(subject.image, tight)
        moves.append([(tight.centre - located.centre) / located.axis, tight.axis / located.axis])
    return as_points(np.median(as_xy(np.array(moves)), axis=0))
