"""What landmarks and action units gain from one network that learns both (section 1.1.4.3 of Belmonte et al.).

Landmarks are learned from 300-W and measured on its validation faces. Units are learned from half of CK+'s people and
measured among the other half's peaks, both ways round. Each task gets the same samples, alone or joined.
"""

import zlib

import numpy as np
import torch
from common import DATA, MORE, print_markdown
from torch.nn import functional

from facefit.datasets.behaviour import read_ckplus
from facefit.datasets.dataset import read_dataset
from facefit.estimators.action_units import UNITS
from facefit.evaluation.metrics import inter_ocular_nme, roc_auc
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Similarity, as_points, as_xy
from facefit.imaging.pyramid import standardize
from facefit.imaging.window import Window
from facefit.runtime.layers.design import Layer, conv
from facefit.synthesis.augmentation import degrade, jittered
from facefit.training.faces import TrainingFaces
from facefit.training.networks.loop import Batches, Schedule, optimise
from facefit.training.networks.torch_network import TorchNetwork
from facefit.training.unit_data import UnitReader

SIDE, FACE, POINTS = 64, 50, 2 * 68
LAYERS = [
    Layer(16, size=4, stride=2, padding=1),
    conv(32, 2),
    conv(64, 2),
    conv(64, 2),
    Layer(128, size=4),
    Layer(160, relu=False),
]
SCHEDULE = Schedule(steps=1500, batch=32, rate=6e-3)


def view(subject, rng=None):
    """A crop, and its landmarks' offsets from the mean in tenths of a face."""
    frame = FACES.shape.tight_frame_of(subject.points)
    frame = jittered(frame, rng, 0.04, 0.05, 5) if rng else frame
    window = Window(Similarity(frame.centre, frame.axis / FACE), bool(rng and rng.random() < 0.5))
    pixels, points = subject.render(window, SIDE), window.points(subject.points) / FACE
    points = points[list(IBUG_68.mirror)] if window.mirrored else points
    pixels = degrade(pixels, rng, blur=1.0) if rng else pixels
    return standardize(pixels)[..., None], np.float32(10 * as_xy(points - FACES.shape.mean_points).ravel())


def trained(with_landmarks, posed):
    def draw(rng):
        crops, points = zip(
            *(view(FACES.training[each], rng) for each in rng.integers(len(FACES.training), size=32)), strict=True
        )
        chosen = [posed[each] for each in rng.integers(len(posed), size=16)] if posed else []
        crops = [*crops * with_landmarks, *(view(subject, rng)[0] for _, subject, _ in chosen)]
        return [np.array(crops), np.array(points), np.float32([labels for *_, labels in chosen])]

    def loss(batch, _):
        outputs, (_, points, labels) = network(batch[0])[0].flatten(1), batch
        total = functional.l1_loss(outputs[:32, :POINTS], points) if with_landmarks else 0
        return total + (
            0.3 * functional.binary_cross_entropy_with_logits(outputs[-16:, -len(UNITS) :], labels) if posed else 0
        )

    torch.manual_seed(0)
    optimise(network := TorchNetwork(LAYERS), Batches(draw, SCHEDULE), loss)
    return network.export()


def landmark_error(network):
    crops, truth = map(np.array, zip(*map(view, FACES.validation), strict=True), strict=True)
    pairs = (
        as_points(each.reshape(-1, 68, 2)) / 10 + FACES.shape.mean_points
        for each in (network(crops)[0][:, 0, 0, :POINTS], truth)
    )
    return np.mean(list(map(inter_ocular_nme, *pairs, strict=True)))


def unit_area(networks, halves):
    peaks = [[each for each in half if any(each[2])] for half in halves[::-1]]
    crops = (np.array([view(subject)[0] for _, subject, _ in own]) for own in peaks)
    logits = np.concatenate(
        [network(own)[0][:, 0, 0, -len(UNITS) :] for network, own in zip(networks, crops, strict=True)]
    )
    labels = np.array([each[2] for own in peaks for each in own])
    return f"{np.mean(list(map(roc_auc, logits.T, labels.T, strict=True))):.3f}"


if __name__ == "__main__":
    FACES, reader = TrainingFaces.load(read_dataset(DATA / "300w", training=True)), UnitReader()
    posed = [
        (each.person, subject, [unit in units for unit in UNITS])
        for each in read_ckplus(MORE / "ckplus")
        for photo, units in ((each.peak, each.units), (each.neutral, ()))
        for subject in reader.found(photo)
    ]
    halves = [[each for each in posed if zlib.crc32(each[0].encode()) % 2 == half] for half in (0, 1)]
    alone, joint = ([trained(with_landmarks, half) for half in halves] for with_landmarks in (False, True))
    rows = [["Each alone", landmark_error(trained(True, [])), unit_area(alone, halves)]]
    rows.append(["Jointly", np.mean([landmark_error(each) for each in joint]), unit_area(joint, halves)])
    print_markdown(["", "Landmarks, NME", "Units, mean ROC area"], rows)
