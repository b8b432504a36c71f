"""Training an ensemble of regression trees (Kazemi and Sullivan 2014): gradient boosting on the whole shape."""

import numpy as np
from numpy.random import Generator

from facefit.alignment.classical.cascade import Cascade, Stage
from facefit.alignment.classical.forests import RANK, ForestCascade, Pixels
from facefit.alignment.features.shape_indexed import ShapeIndexedPoints
from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Array
from facefit.runtime.progress import progress
from facefit.training.classical.trainer import CascadeTrainer
from facefit.training.classical.trees import TREE_SAMPLING, Sample
from facefit.training.faces import TrainingFaces
from facefit.training.runs import Training

_REACHES = tuple(np.geomspace(0.15, 0.04, 8).tolist())  # How far from the landmarks each stage reads, in faces.
_PIXELS, _MOST_TREES, _DEPTH = 900, 560, 4
_RATE, _PENALTY = 0.14, 100.0


def train(faces: TrainingFaces, run: Training) -> Cascade:
    return CascadeTrainer(ForestCascade, faces, TREE_SAMPLING, run).train(_REACHES, _learn, for_confidence=20_000)


def _scattered(mean: Points, reach: float, rng: Generator) -> ShapeIndexedPoints:
    """Each near a landmark, or near the line to one of its neighbours, which follows a turning face better."""
    first = rng.permutation(_PIXELS) % len(mean)
    second = np.abs(mean[:, None] - mean).argsort(1)[first, rng.integers(min(len(mean), 8), size=_PIXELS)]
    shares = rng.uniform(0, 0.5, _PIXELS)
    offsets = reach * rng.random(_PIXELS) * np.exp(2j * np.pi * rng.random(_PIXELS))
    return ShapeIndexedPoints.of(np.stack([first, second], 1), np.stack([1 - shares, shares], 1), offsets)


def _learn(trainer: CascadeTrainer, reach: float) -> Stage:
    rng, mean = trainer.stream.rng, trainer.model.shape.mean_points
    sample = Sample.drawn(trainer, Pixels(_scattered(mean, reach, rng), blur=reach / 3.5))
    places = sample.pixels.sample_points(mean)
    nearest = np.abs(places[:, None] - places).argsort(1)

    def pairs(count: int) -> Array:
        """Near pixels are the likelier, being lit alike."""
        first = rng.integers(_PIXELS, size=count)
        return np.array([first, nearest[first, rng.geometric(1 / 24, count).clip(max=_PIXELS - 1)]])

    trees = min(_MOST_TREES, len(sample.weights) // 10)
    splits, leaves = [], np.zeros((trees, 2**_DEPTH, RANK), np.float32)
    for tree in progress(range(trees), "Trees"):
        chosen = sample.some()
        splits.append(sample.grow(chosen, sample.residuals[chosen], pairs, _DEPTH))
        sample.improve(sample.reached(splits[-1]), leaves[tree], _PENALTY, _RATE)
    return sample.forest(splits, leaves)
