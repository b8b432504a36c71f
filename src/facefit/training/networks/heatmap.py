"""Training the heatmap model, from an ImageNet backbone."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from facefit.alignment.heatmap import CELLS, STRIDE, VIEW, VIEW_FACE, HeatmapModel, parameter_units
from facefit.compute.lanes import padded
from facefit.geometry.fitting import fit_parameters
from facefit.geometry.morphable import placed
from facefit.geometry.placement import Placement, as_xy
from facefit.geometry.schemes import SCHEMES, tight_placement
from facefit.imaging.pyramid import standardize
from facefit.imaging.window import Window
from facefit.layers.design import Layer, separable
from facefit.layers.network import Network
from facefit.synthesis.augmentation import jittered
from facefit.synthesis.pictures import Hardship, Picture, take_picture
from facefit.synthesis.subjects import PoseRange, Subject
from facefit.training.confidence import astray
from facefit.training.faces import TrainingFaces
from facefit.training.networks import backbone, losses
from facefit.training.networks.loop import optimise, reduced_precision
from facefit.training.networks.twin import Twin
from facefit.training.progress import Progress, silent

_WIDTH = 64
_TARGET_SIGMA = 0.8 * STRIDE / VIEW_FACE


@dataclass(frozen=True)
class HeatmapRecipe:
    steps: int = 24_000
    own_faces: int = 11
    """In each step; `other_faces` more come from the dataset with its own scheme, if there is one."""
    other_faces: int = 4
    synthesized_share: float = 0.42
    hardship: Hardship = Hardship(occluded=0.3, degraded=0.7)
    seed: int = 0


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
    def __init__(self, faces: TrainingFaces, others: Sequence[Subject], recipe: HeatmapRecipe) -> None:
        super().__init__()
        self.faces, self.others, self.recipe = faces, others, recipe
        self.mean_parameters = fit_parameters(faces.face_model, faces.mean_points)
        self.twin = Twin(*_layers(len(faces.mean_points), len(self.mean_parameters)))
        self.other_head = nn.Linear(_WIDTH, len(others[0].points) if others else 1)

    def _picture(self, subject: Subject, rng: Generator, missed: bool = False) -> Picture:
        frame = tight_placement(self.faces.mean_points, subject.points[list(SCHEMES[len(subject.points)].ibug68)])
        spread = 2.2 if rng.random() < 0.15 else 1  # The locator is sometimes well off.
        frame = astray(frame, rng) if missed else jittered(frame, rng, 0.035 * spread, 0.06 * spread, 6 * spread)
        window = Window(Placement(frame.centre, frame.axis / VIEW_FACE), rng.random() < 0.5)
        return take_picture(subject, window, VIEW, rng, self.recipe.hardship, self.faces.textures)

    def _pictures(self, rng: Generator) -> list[Picture]:
        """Own faces, then the other scheme's, then one view that has missed its face."""
        recipe, training = self.recipe, self.faces.training
        subjects = [training[index] for index in rng.integers(len(training), size=recipe.own_faces)]
        subjects = [
            each.posed(rng, PoseRange()) if rng.random() < recipe.synthesized_share else each for each in subjects
        ]
        if self.others:
            subjects += [self.others[index] for index in rng.integers(len(self.others), size=recipe.other_faces)]
        missed = self._picture(training[rng.integers(len(training))], rng, missed=True)
        return [*(self._picture(subject, rng) for subject in subjects), missed]

    def loss(self, rng: Generator, share_done: float) -> Tensor:
        pictures, own, count = self._pictures(rng), self.recipe.own_faces, len(self.faces.mean_points)
        with reduced_precision():
            views = np.array([standardize(picture.view) for picture in pictures])
            maps, whole, features = self.twin(torch.from_numpy(views[..., None]))
            other_maps = self.other_head(features[own:-1])
        whole, size = whole.flatten(1).float(), len(self.mean_parameters)
        uncovered = maps[..., count].flatten(1).float()
        groups = [(maps[:own, ..., :count], uncovered[:own], pictures[:own])]
        if self.others:
            groups.append((other_maps, uncovered[own:-1], pictures[own:-1]))
        point_losses, chances = zip(*(_map_loss(*group, share_done) for group in groups), strict=True)
        good = torch.cat([*chances, torch.zeros(1)])

        fitted = [index for index, picture in enumerate(pictures[:-1]) if picture.parameters is not None]
        to_face = Placement(0j, complex(1 / VIEW_FACE))
        truth = np.array([placed(pictures[index].parameters, to_face) - self.mean_parameters for index in fitted])
        facing = torch.from_numpy(np.array([pictures[index].facing for index in fitted], np.float32))
        parameters = whole[fitted, :size] * torch.from_numpy(parameter_units(size))
        whole_face = 0.5 * losses.parameter_loss(parameters, torch.from_numpy(truth).float().reshape(-1, size))
        whole_face += 0.2 * losses.binary_loss(whole[fitted, size : size + count], facing.reshape(-1, count))
        judging = losses.binary_loss(whole[:, size + count], good)
        return (torch.cat(point_losses).sum() + whole_face.sum()) / len(pictures) + 0.1 * judging


def _map_loss(maps: Tensor, uncovered: Tensor, pictures: list[Picture], share_done: float) -> tuple[Tensor, Tensor]:
    """Each face's loss, and its chance of being a good fit."""
    truth = torch.from_numpy(np.array([as_xy(picture.points) / VIEW_FACE for picture in pictures], np.float32))
    cells = torch.from_numpy(CELLS).float()
    logs = maps.flatten(1, 2).transpose(1, 2).float().contiguous().log_softmax(2)
    weights = logs.exp()
    points = weights @ torch.cartesian_prod(cells, cells).flip(1)
    # A Gaussian target is the product of one along x and one along y.
    along_x, along_y = (-0.5 * ((cells - truth[..., None]) / _TARGET_SIGMA) ** 2).softmax(3).unbind(2)
    target = (along_y[..., None] * along_x[..., None, :]).flatten(2)
    cross_entropy = -(target * logs).sum(2).mean(1)
    is_uncovered = torch.from_numpy(np.array([picture.uncovered for picture in pictures], np.float32))
    covering = losses.binary_loss((weights.detach() @ uncovered[..., None])[..., 0], is_uncovered)
    loss = losses.point_loss(points, truth) + (0.3 - 0.25 * share_done) * cross_entropy + 0.3 * covering
    return loss, losses.chance_of_good_fit(points, truth)


def train_heatmap(
    faces: TrainingFaces,
    others: Sequence[Subject],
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
    optimise(network, network.loss, recipe.steps, seed=recipe.seed, progress=progress, checkpoint=checkpoint, rate=2e-3)
    exported = network.twin.export()
    exported = replace(exported, outputs=exported.outputs[:2])
    judge = np.array([0.0, 1, 0, 0, 0])
    return HeatmapModel(faces.mean_points, network.mean_parameters, faces.face_model, locator, exported, 0.5, judge)
