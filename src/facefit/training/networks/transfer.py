"""Weight transfer: starting a deep cascade from a trained one, whose points may be others."""

import numpy as np
import torch
from torch import nn

from facefit.alignment.coupled.deep import LOCAL_OUTPUTS, DeepCascade, DeepStage, output_layout
from facefit.alignment.features.patches import PatchCentres
from facefit.alignment.shape_model import ShapeModel
from facefit.runtime.kernel import Array
from facefit.training.faces import TrainingFaces
from facefit.training.networks.deep_stage import StageModule


def nearest_points(base: DeepCascade, faces: TrainingFaces) -> Array:
    """(new points, base points) typical distances between the labels and the base model's points."""
    if base.shape.scheme == faces.shape.scheme:
        return np.asarray(1 - np.eye(base.shape.count))
    distances = []
    for subject in faces.training[:200]:
        frame = faces.shape.tight_frame_of(subject.points)
        distances.append(np.abs(subject.points[:, None] - base.fit_box(subject.image, frame).points) / frame.size)
    return np.asarray(np.median(distances, axis=0))


def transferred_patches(stage: DeepStage, distances: Array, is_last: bool) -> tuple[PatchCentres, Array]:
    """A stage's patches on the new points, and the old patch that each takes its weights from."""
    old, nearest = stage.patches, distances.argmin(0)
    parents, served = np.arange(len(old.landmarks)), nearest[old.served]
    if is_last and not np.array_equal(nearest, np.arange(len(distances))):
        parents, served = parents[:0], served[:0]
        for point, nearest_old in enumerate(distances.argmin(1)):
            if point not in served:  # It takes its nearest old point's place, in a copy of that one's patch.
                parent = np.argwhere(old.served == nearest_old)[0, 0]
                pair = np.where(old.served[parent] == nearest_old, point, nearest[old.served[parent]])
                parents, served = np.append(parents, parent), np.vstack([served, pair])
    return PatchCentres(served[:, 0], old.face_sizes[parents], old.side, served[:, 1], old.scales[parents] < 0), parents


@torch.no_grad()
def transfer_weights(module: StageModule, stage: DeepStage, base: ShapeModel, distances: Array, parents: Array) -> None:
    """Give each new point and patch the weights of the nearest old one. The normalisations must stay frozen."""
    points, old_patches = distances.argmin(1), len(stage.patches.landmarks)
    parameters = np.arange(2 * base.count, 2 * base.count + len(module.mean_state) - 2 * len(points))
    state = np.concatenate([(2 * points[:, None] + (0, 1)).ravel(), parameters])

    for convolution, norm, weight, bias in zip(
        module.network.convolutions, module.network.norms, stage.network.weights, stage.network.biases, strict=True
    ):
        _set(convolution, norm, weight.transpose(3, 2, 0, 1), bias)
    weights, biases = stage.projection.arrays()
    _set(module.projection, module.projection.norm, weights[parents], biases[parents])
    weights, biases = stage.local_head.arrays()
    module.local_weight.copy_(torch.from_numpy(weights[parents, :, : 2 * LOCAL_OUTPUTS]) / module.local_units[:, None])
    module.local_bias.copy_((torch.from_numpy(biases[parents, : 2 * LOCAL_OUTPUTS]) / module.local_units).ravel())

    first, second, head = (layer.arrays() for layer in stage.regressors)
    of_patches, of_state = np.split(first[0][0], [-base.state_size])
    children = np.bincount(parents)[parents, None, None]
    of_patches = of_patches.reshape(old_patches, -1, of_patches.shape[1])[parents] / children
    bias = first[1] + base.mean_state @ of_state
    of_state = of_state[state] * module.units.numpy()[:, None] / np.bincount(state)[state, None]
    _set(module.hidden[0], module.hidden.get_submodule("0.norm"), np.concatenate([*of_patches, of_state])[None], bias)
    _set(module.hidden[1], module.hidden.get_submodule("1.norm"), *second)

    old = output_layout(base.count, base.state_size, old_patches)
    outputs = np.concatenate([state, old.gates + parents, old.uncovered + points, old.facing + points, [old.good_fit]])
    outputs = np.append(outputs, old.errors + points)[: module.head.out_features]
    rows = np.pad(np.vstack([head[0][0], head[1]]), [(0, 0), (0, base.count)])  # An older model estimates no errors.
    in_units = torch.from_numpy(rows[:, outputs]) / module.output_units
    module.head.weight.copy_(in_units[:-1].T)
    module.head.bias.copy_(in_units[-1])


def _set(layer: nn.Module, norm: nn.Module, weights: Array, biases: Array) -> None:
    """Folded weights, with their size moved into the normalisation so that one learning rate suits all layers."""
    size = float(np.sqrt(np.mean(np.square(weights, dtype=np.float32)))) / 0.1
    layer.get_parameter("weight").copy_(torch.from_numpy(weights / np.float32(size)))
    norm.get_parameter("bias").copy_(torch.from_numpy(biases).ravel())
    norm.get_buffer("running_var").fill_(size**-2)
