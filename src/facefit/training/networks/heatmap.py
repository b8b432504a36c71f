"""Training the heatmap model, from an ImageNet backbone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from facefit.alignment.heatmap import CELLS, STRIDE, VIEW, VIEW_FACE, HeatmapModel, PooledLayout
from facefit.geometry.schemes import Scheme
from facefit.geometry.similarity import Points, Similarity, as_points, as_xy
from facefit.models.loading import bundled_detector
from facefit.morphable.model import parameter_units
from facefit.runtime.layers.design import Layer, separable
from facefit.runtime.simd.lanes import padded
from facefit.synthesis.augmentation import jittered
from facefit.synthesis.subjects import PoseRange, Subject
from facefit.synthesis.views import Augmentation
from facefit.training.confidence import as_negative, calibrate
from facefit.training.distillation import with_teacher
from facefit.training.examples import Examples
from facefit.training.faces import TrainingFaces
from facefit.training.networks import backbone, losses
from facefit.training.networks.batched import Shapes
from facefit.training.networks.loop import Batches, Schedule, optimise, reduced_precision
from facefit.training.networks.pictures import STARTS, Pictures, ReplayBuffer
from facefit.training.networks.torch_network import TorchNetwork
from facefit.training.networks.warps import read_views
from facefit.training.pool import SubjectPool
from facefit.training.runs import Training

_STEPS_PER_FACE = 14
_WIDTH = 64
_NEGATIVE_SHARE = 0.05
_TARGET_SIGMA = 0.8 * STRIDE / VIEW_FACE


@dataclass(frozen=True)
class HeatmapRecipe:
    steps: int
    batch: int = 12
    new_pictures: int = 12
    """In each step. The rest of a batch are recent pictures, framed anew."""
    kept_batches: int = 1000
    other_faces: int = 4
    """So many more come from the dataset with its own scheme, if there is one."""
    synthesized_share: float = 0.3
    pseudo_labelled_share: float = 0.7
    augmentation: Augmentation = Augmentation(occluded=0.2, degraded=0.55, hard=0.15)
    rate: float = 2e-3
    muon: bool = False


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


class HeatmapNetwork(nn.Module):
    def __init__(
        self,
        faces: TrainingFaces,
        pseudo_labelled: Sequence[Subject],
        others: TrainingFaces | None,
        recipe: HeatmapRecipe,
    ) -> None:
        super().__init__()
        self.shape, self.others, self.recipe = faces.shape, others, recipe
        self.sources = [
            (faces, SubjectPool.of(faces.training, pseudo_labelled, recipe.pseudo_labelled_share), recipe.new_pictures)
        ]
        if others:
            self.sources.append((others, SubjectPool.of(others.training, [], 0), recipe.other_faces))
        self.buffer, size = ReplayBuffer(recipe.kept_batches), len(faces.shape.mean_parameters)
        self.network = TorchNetwork(*_layers(faces.shape.count, size))
        self.other_head = nn.Linear(_WIDTH, others.shape.count if others else 1)
        self.cells, self.units, self.mean_parameters = (
            nn.Buffer(torch.tensor(each).float(), persistent=False)
            for each in (CELLS, parameter_units(size), faces.shape.mean_parameters)
        )

    def draw(self, rng: Generator) -> list[Pictures]:
        """Of our own faces, and of the other scheme's."""
        return [self._pictures(*source, rng) for source in self.sources]

    def _pictures(self, faces: TrainingFaces, subjects: SubjectPool, count: int, rng: Generator) -> Pictures:
        recipe, examples, starts = self.recipe, [], []
        source = Examples(
            faces, recipe.synthesized_share, PoseRange(), recipe.augmentation, blinking_share=0.06, small_share=0.12
        )
        for _ in range(count):
            example = source.of(subjects.draw(rng), rng)
            example = replace(example, start=faces.shape.tight_frame_of(example.points))
            examples.append(as_negative(example, rng, faces.backgrounds) if rng.random() < _NEGATIVE_SHARE else example)
            starts.append([_as_located(examples[-1].start, rng) for _ in range(STARTS)])
        return Pictures.of(examples, starts)

    def loss(self, new: list[Pictures], share_done: float) -> Tensor:
        shape, layout, size = self.shape, PooledLayout.of(self.shape), self.recipe.batch
        parts, views, truths = [self.buffer.filled_up(new[0], size), *new[1:]], [], []
        for pictures in parts:
            frames = pictures.random_starts()
            views.append(read_views(pictures, frames.centres, frames.axes / VIEW_FACE, VIEW))
            truths.append(pictures.truth.transformed(frames.inverse()))
        with reduced_precision(self.cells.device):
            maps, pooled, features = self.network(torch.cat(views))
            other_maps = self.other_head(features[size:])
        pooled, uncovered = pooled[:size].flatten(1).float(), maps[..., shape.count].float()

        own, truth = parts[0], truths[0]
        loss, points = self._map_loss(
            maps[:size, ..., : shape.count], uncovered[:size], own, truth, shape.scheme, share_done
        )
        loss = loss + 0.2 * losses.binary_loss(pooled[:, layout.facing], own.facing)
        loss = loss + 0.5 * losses.parameter_loss(
            self.mean_parameters + pooled[:, layout.parameters] * self.units, truth.parameters
        )
        good = losses.chance_of_good_fit(points, torch.view_as_real(truth.points))
        total = losses.weighted_mean(loss, own.has_face) + 0.1 * losses.binary_loss(pooled[:, layout.good_fit], good)
        if self.others:
            loss, _ = self._map_loss(
                other_maps, uncovered[size:], parts[1], truths[1], self.others.shape.scheme, share_done
            )
            total = total + (loss * parts[1].has_face).sum() / size
        return total

    def _map_loss(
        self, maps: Tensor, uncovered: Tensor, pictures: Pictures, truth: Shapes, scheme: Scheme, share_done: float
    ) -> tuple[Tensor, Tensor]:
        """Each face's loss, and its points."""
        logs = maps.flatten(1, 2).mT.contiguous().float().log_softmax(2).unflatten(2, maps.shape[1:3])
        heatmaps, true_points = logs.exp(), torch.view_as_real(truth.points)
        points = losses.heatmap_means(heatmaps, self.cells)
        cross_entropy = losses.heatmap_loss(logs, true_points, pictures.labelled, self.cells, _TARGET_SIGMA)
        covering = losses.binary_loss((heatmaps.detach() * uncovered[:, None]).sum((2, 3)), pictures.uncovered)
        loss = losses.point_loss(points, true_points, pictures.labelled, scheme)
        return loss + max(0.3 - 0.35 * share_done, 0.05) * cross_entropy + 0.6 * covering, points


def _as_located(frame: Similarity, rng: Generator) -> Similarity:
    spread = 2.2 if rng.random() < 0.15 else 1  # The locator is sometimes well off.
    return jittered(frame, rng, 0.035 * spread, 0.06 * spread, 6 * spread)


def train(faces: TrainingFaces, run: Training) -> HeatmapModel:
    share = run.synthesized_share(HeatmapRecipe.synthesized_share)
    recipe = HeatmapRecipe(run.steps(faces, _STEPS_PER_FACE), synthesized_share=share)
    return train_heatmap(faces, run.backbone or backbone.download_weights(), recipe, run)


def train_heatmap(
    faces: TrainingFaces, backbone_weights: Path | None, recipe: HeatmapRecipe, run: Training
) -> HeatmapModel:
    """Without a teacher to relabel them, the run's extra faces teach the shared layers through a head of their own."""
    others = None if run.teacher is not None else run.extra_faces()
    faces, pseudo_labelled = with_teacher(faces, run)
    torch.manual_seed(run.seed)
    module = HeatmapNetwork(faces, pseudo_labelled, others, recipe)
    if backbone_weights:
        backbone.load_weights(module.network, backbone_weights)
    schedule = Schedule(recipe.steps, recipe.batch, run.seed, recipe.rate, muon=recipe.muon)
    optimise(module, Batches(module.draw, replace(schedule, checkpoint=run.checkpoint, device=run.device)), module.loss)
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
