"""Training the heatmap model, from an ImageNet backbone."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from facefit.alignment.heatmap import CELLS, STRIDE, VIEW, VIEW_FACE, HeatmapModel
from facefit.compute.lanes import padded
from facefit.geometry.morphable import parameter_units, placed
from facefit.geometry.placement import Placement, Points, as_points, as_xy
from facefit.geometry.schemes import Scheme
from facefit.imaging.pyramid import standardize
from facefit.imaging.window import Window
from facefit.layers.design import Layer, separable
from facefit.layers.network import Network
from facefit.loading import bundled_detector
from facefit.synthesis.augmentation import jittered
from facefit.synthesis.pictures import Hardship, Picture, take_picture
from facefit.synthesis.subjects import PoseRange
from facefit.training.confidence import astray, calibrate
from facefit.training.faces import TrainingFaces
from facefit.training.networks import backbone, losses
from facefit.training.networks.loop import optimise, reduced_precision
from facefit.training.networks.twin import Twin
from facefit.training.progress import Progress, silent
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
    hardship: Hardship = Hardship(occluded=0.3, degraded=0.7)
    rate: float = 2e-3
    seed: int = 0

    def finishing(self) -> "HeatmapRecipe":
        """A gentler second phase. Having learned hard faces, the network still underfits ordinary ones."""
        return HeatmapRecipe(
            steps=round(0.4 * self.steps),
            own_faces=self.own_faces + self.other_faces // 2,
            other_faces=self.other_faces - self.other_faces // 2,
            synthesized_share=0.6 * self.synthesized_share,
            hardship=Hardship(occluded=0.2, degraded=0.45),
            rate=0.35 * self.rate,
            seed=self.seed + 1,
        )


def _layers(points: int, parameters: int) -> tuple[list[Layer], tuple[int, int, int]]:
    """The layout, and which of its maps are the heatmaps, the whole-face answers and the features."""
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
    def __init__(self, faces: TrainingFaces, others: TrainingFaces | None, recipe: HeatmapRecipe) -> None:
        super().__init__()
        self.faces, self.others, self.recipe = faces, others, recipe
        self.twin = Twin(*_layers(faces.shape.count, len(faces.shape.mean_parameters)))
        self.other_head = nn.Linear(_WIDTH, others.shape.count if others else 1)

    def _picture(self, faces: TrainingFaces, rng: Generator, missed: bool = False) -> Picture:
        subject = faces.training[rng.integers(len(faces.training))]
        if not missed and rng.random() < self.recipe.synthesized_share:
            subject = subject.posed(rng, PoseRange())
        frame = faces.shape.tight_frame_of(subject.points)
        spread = 2.2 if rng.random() < 0.15 else 1  # The locator is sometimes well off.
        frame = astray(frame, rng) if missed else jittered(frame, rng, 0.035 * spread, 0.06 * spread, 6 * spread)
        window = Window(
            Placement(frame.centre, frame.axis / VIEW_FACE), rng.random() < 0.5 and bool(subject.scheme.mirror)
        )
        return take_picture(subject, window, VIEW, rng, self.recipe.hardship, self.faces.textures)

    def _pictures(self, rng: Generator) -> list[Picture]:
        """Own faces, then the other scheme's, then one view that has missed its face."""
        sources = [self.faces] * self.recipe.own_faces + (
            [self.others] * self.recipe.other_faces if self.others else []
        )
        return [*(self._picture(faces, rng) for faces in sources), self._picture(self.faces, rng, missed=True)]

    def loss(self, rng: Generator, share_done: float) -> Tensor:
        pictures, own, count = self._pictures(rng), self.recipe.own_faces, self.faces.shape.count
        with reduced_precision():
            views = np.array([standardize(picture.view) for picture in pictures])
            maps, whole, features = self.twin(torch.from_numpy(views[..., None]))
            other_maps = self.other_head(features[own:-1])
        whole, size = whole.flatten(1).float(), len(self.faces.shape.mean_parameters)
        uncovered = maps[..., count].flatten(1).float()
        groups = [(maps[:own, ..., :count], uncovered[:own], pictures[:own], self.faces.shape.scheme)]
        if self.others:
            groups.append((other_maps, uncovered[own:-1], pictures[own:-1], self.others.shape.scheme))
        point_losses, chances = zip(*(_map_loss(*group, share_done) for group in groups), strict=True)
        good = torch.cat([*chances, torch.zeros(1)])

        facing = losses.stacked(picture.facing for picture in pictures[:own])
        total = torch.cat(point_losses).sum() + 0.2 * losses.binary_loss(whole[:own, size : size + count], facing).sum()
        to_face, mean = Placement(0j, complex(1 / VIEW_FACE)), self.faces.shape.mean_parameters
        known = {index: each.parameters for index, each in enumerate(pictures[:-1]) if each.parameters is not None}
        if size and known:
            truth = losses.stacked(placed(parameters, to_face) - mean for parameters in known.values())
            parameters = whole[list(known), :size] * torch.from_numpy(parameter_units(size))
            total = total + 0.5 * losses.parameter_loss(parameters, truth).sum()
        return total / len(pictures) + 0.1 * losses.binary_loss(whole[:, size + count], good)


def _map_loss(
    maps: Tensor, uncovered: Tensor, pictures: list[Picture], scheme: Scheme, share_done: float
) -> tuple[Tensor, Tensor]:
    """Each face's loss, and its chance of being a good fit."""
    truth = losses.stacked(as_xy(picture.points) / VIEW_FACE for picture in pictures)
    labelled = losses.stacked(picture.labelled for picture in pictures)
    cells = torch.from_numpy(CELLS).float()
    logs = maps.flatten(1, 2).transpose(1, 2).float().contiguous().log_softmax(2)
    weights = logs.exp()
    points = weights @ torch.cartesian_prod(cells, cells).flip(1)
    # A Gaussian target is the product of one along x and one along y.
    along_x, along_y = (-0.5 * ((cells - truth[..., None]) / _TARGET_SIGMA) ** 2).softmax(3).unbind(2)
    target = (along_y[..., None] * along_x[..., None, :]).flatten(2)
    cross_entropy = -(target * logs).sum(2).mul(labelled).mean(1)
    is_uncovered = losses.stacked(picture.uncovered for picture in pictures)
    covering = losses.binary_loss((weights.detach() @ uncovered[..., None])[..., 0], is_uncovered)
    loss = (
        losses.point_loss(points, truth, labelled, scheme) + (0.3 - 0.25 * share_done) * cross_entropy + 0.3 * covering
    )
    return loss, losses.chance_of_good_fit(points, truth)


def train(faces: TrainingFaces, run: Training) -> HeatmapModel:
    share = run.synthesized_share(HeatmapRecipe.synthesized_share)
    recipe = HeatmapRecipe(run.steps(faces, _STEPS_PER_FACE), synthesized_share=share, seed=run.seed)
    weights, locator = run.backbone or backbone.download_weights(), bundled_detector().refiner
    return train_heatmap(faces, run.extra_faces(), locator, weights, recipe, run.progress, run.checkpoint)


def train_heatmap(
    faces: TrainingFaces,
    others: TrainingFaces | None,
    locator: Network,
    backbone_weights: Path | None,
    recipe: HeatmapRecipe,
    progress: Progress = silent,
    checkpoint: Path | None = None,
) -> HeatmapModel:
    """`others` are faces labelled in another scheme, which teach the shared layers through a head of their own."""
    torch.manual_seed(recipe.seed)
    network = HeatmapNetwork(faces, others, recipe)
    if backbone_weights:
        backbone.load_weights(network.twin, backbone_weights)
    for phase, loss, saved in (
        (recipe, network.loss, checkpoint),
        (recipe.finishing(), lambda rng, _: network.loss(rng, 1.0), checkpoint and Path(f"{checkpoint}.finishing")),
    ):
        network.train().recipe = phase
        optimise(network, loss, phase.steps, seed=phase.seed, progress=progress, checkpoint=saved, rate=phase.rate)
    exported = network.twin.export()
    exported = replace(exported, outputs=exported.outputs[:2])
    model = HeatmapModel(faces.shape, locator, np.array([0j, 1]), exported, 0.5, np.array([0.0, 1, 0, 0, 0]))
    model = replace(model, framing=_framing(model, faces))
    return replace(model, judge=calibrate(model.read, faces, recipe.seed, progress))


def _framing(model: HeatmapModel, faces: TrainingFaces) -> Points:
    """The locator frames iBUG's points. Another scheme's may be only the eyes, or the whole head."""
    if faces.shape.scheme.is_ibug:
        return model.framing
    moves = []
    for subject in faces.training[:200]:
        tight = faces.shape.tight_frame_of(subject.points)
        located = model.locate(subject.image, tight)
        moves.append([(tight.centre - located.centre) / located.axis, tight.axis / located.axis])
    return as_points(np.median(as_xy(np.array(moves)), axis=0))
