"""Starting a deep cascade from a trained one, whose points may be others."""

import numpy as np
import torch
from torch import nn

from facefit.alignment.deep_cascade import DeepCascade, DeepStage, Sites
from facefit.compute.kernel import Array
from facefit.geometry.shapes import ShapeModel
from facefit.training.faces import TrainingFaces
from facefit.training.networks.deep_stage import StageTwin


def nearest_points(base: DeepCascade, faces: TrainingFaces) -> Array:
    """(new points, base points) typical distances between the labels and the base model's answers."""
    if base.shape.scheme == faces.shape.scheme:
        return np.asarray(1 - np.eye(base.shape.count))
    distances = []
    for subject in faces.training[:200]:
        frame = faces.shape.tight_frame_of(subject.points)
        distances.append(np.abs(subject.points[:, None] - base.fit_box(subject.image, frame).points) / frame.size)
    return np.asarray(np.median(distances, axis=0))


def inherited_sites(stage: DeepStage, distances: Array, is_last: bool) -> tuple[Sites, Array]:
    """A stage's sites on the new points, and the old site that each takes its weights from."""
    old = stage.sites
    parents = distances.argmin(1) if is_last else np.arange(len(old.landmarks))
    landmarks = np.arange(len(distances)) if is_last else distances.argmin(0)[old.landmarks]
    return Sites(landmarks, old.face_sizes[parents], old.side), parents


@torch.no_grad()
def inherit(twin: StageTwin, stage: DeepStage, base: ShapeModel, distances: Array, parents: Array) -> None:
    """Give each new point and site the weights of the nearest old one. The normalisations must stay frozen."""
    points, old_sites = distances.argmin(1), len(stage.sites.landmarks)
    parameters = np.arange(2 * base.count, 2 * base.count + len(twin.mean_state) - 2 * len(points))
    state = np.concatenate([(2 * points[:, None] + (0, 1)).ravel(), parameters])

    for convolution, norm, weight, bias in zip(
        twin.network.convolutions, twin.network.norms, stage.network.weights, stage.network.biases, strict=True
    ):
        _set(convolution, norm, weight.transpose(3, 2, 0, 1), bias)
    weights, biases = stage.projection.arrays()
    _set(twin.projection, twin.projection.norm, weights[parents], biases[parents])
    weights, biases = stage.local.arrays()
    twin.local_weight.copy_(torch.from_numpy(weights[parents, :, :4]) / twin.local_units)
    twin.local_bias.copy_((torch.from_numpy(biases[parents, :4]) / twin.local_units).ravel())

    first, second, head = (layer.arrays() for layer in stage.regressors)
    of_sites, of_state = np.split(first[0][0], [-base.state_size])
    of_sites = of_sites.reshape(old_sites, -1, of_sites.shape[1])[parents] / np.bincount(parents)[parents, None, None]
    bias = first[1] + base.mean_state @ of_state
    of_state = of_state[state] * twin.units.numpy()[:, None] / np.bincount(state)[state, None]
    _set(twin.hidden[0], twin.hidden.get_submodule("0.norm"), np.concatenate([*of_sites, of_state])[None], bias)
    _set(twin.hidden[1], twin.hidden.get_submodule("1.norm"), *second)

    verdicts = base.state_size + old_sites + np.concatenate([points, base.count + points, [2 * base.count]])
    outputs = np.concatenate([state, base.state_size + parents, verdicts])[: twin.head.out_features]
    twin.head.weight.copy_((torch.from_numpy(head[0][0][:, outputs]) / twin.output_units).T)
    twin.head.bias.copy_(torch.from_numpy(head[1][0][outputs]) / twin.output_units)


def _set(layer: nn.Module, norm: nn.Module, weights: Array, biases: Array) -> None:
    """Folded weights, with their size moved into the normalisation so that one learning rate suits all layers."""
    size = float(np.sqrt(np.mean(np.square(weights, dtype=np.float32)))) / 0.1
    layer.get_parameter("weight").copy_(torch.from_numpy(weights / np.float32(size)))
    norm.get_parameter("bias").copy_(torch.from_numpy(biases).ravel())
    norm.get_buffer("running_var").fill_(size**-2)
