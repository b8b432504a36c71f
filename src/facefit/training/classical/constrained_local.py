"""Training the constrained local model: a logistic patch expert for each landmark."""

import numpy as np
from numpy.random import Generator

from facefit.alignment.classical.cascade import Cascade, Stage
from facefit.alignment.classical.constrained_local import TAPS, WINDOW, ConstrainedLocalModel, PatchSearch
from facefit.alignment.features.orientation_map import OrientationMap
from facefit.alignment.features.shape_indexed import square
from facefit.alignment.features.sift import ORIENTATIONS, DescriptorScale
from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Floats
from facefit.runtime.progress import progress
from facefit.training.classical.trainer import PLAIN_SAMPLING, CascadeTrainer
from facefit.training.faces import TrainingFaces
from facefit.training.regression import logistic_regression
from facefit.training.runs import Training

_LEVELS = (
    (DescriptorScale(40.0, 0.075, 1.8), 12),
    (DescriptorScale(60.0, 0.05, 1.55), 24),
    (DescriptorScale(90.0, 0.033, 1.4), 40),
)
_MISSES = 4  # Patches beside a landmark, for each one on it.
_NOISES = (1.0, 0.5, 0.25, 0.12, 0.06, 0.03)  # In squared cells.
_MOST_EXAMPLES = 4000


def train(faces: TrainingFaces, run: Training) -> Cascade:
    trainer = CascadeTrainer(ConstrainedLocalModel, faces, PLAIN_SAMPLING, run)
    return trainer.train(_LEVELS, _learn, for_confidence=12_000)


def _learn(trainer: CascadeTrainer, level: tuple[DescriptorScale, int]) -> Stage:
    scale, modes = level
    seen = [
        (OrientationMap.of(example.image, frame, scale), points, example.labelled)
        for example, frame, points in trainer.truths(_MOST_EXAMPLES)
    ]
    experts, biases = [], []
    for index in progress(range(trainer.model.shape.count), "Patch experts"):
        known = [each for each in seen if each[2][index]] or seen
        maps, places = [each[0] for each in known], np.array([each[1][index] for each in known])
        expert, bias = patch_expert(maps, places, scale.cell, trainer.stream.rng)
        experts.append(expert)
        biases.append(bias)
    distribution, parts = trainer.distribution(modes), (scale, np.array(experts), np.array(biases, np.float32))
    return trainer.best([PatchSearch(distribution, noise * scale.cell**2, *parts) for noise in _NOISES])


def patch_expert(maps: list[OrientationMap], places: Points, cell: float, rng: Generator) -> tuple[Floats, float]:
    """The weights and bias that tell the patch at each map's place from those that a search meets around it."""
    directions = np.exp(2j * np.pi * rng.random((len(maps), 1 + _MISSES)))
    distances = rng.uniform(0.5, WINDOW / 3.5, directions.shape)
    distances[:, 0] = 0
    centres, taps = places[:, None] + cell * distances * directions, cell * square(TAPS)
    patches = [each.at((own[:, None] + taps).ravel()) for each, own in zip(maps, centres, strict=True)]
    is_positive = 1.0 * (distances == 0).ravel()
    weights, bias = logistic_regression(np.reshape(patches, (directions.size, -1)), is_positive, 0.003)
    return weights.reshape(TAPS, TAPS, ORIENTATIONS).astype(np.float32), bias[0]
