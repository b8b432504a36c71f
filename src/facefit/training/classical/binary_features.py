"""Training local binary features (Ren et al. 2014): trees for each landmark, then one regressor on all leaves."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from facefit.alignment.classical.cascade import Cascade, Stage
from facefit.alignment.classical.forests import RANK, ForestCascade, Pixels
from facefit.alignment.features.shape_indexed import ShapeIndexedPoints
from facefit.runtime.kernel import Array, Floats
from facefit.runtime.progress import progress
from facefit.training.classical.trainer import CascadeTrainer
from facefit.training.classical.trees import TREE_SAMPLING, Sample
from facefit.training.faces import TrainingFaces
from facefit.training.runs import Training

_REACHES = (0.17, 0.115, 0.08, 0.06, 0.045)  # How far from its landmark a tree reads, in faces.
_PIXELS, _TREES, _DEPTH = 18, 7, 4  # For each landmark.
_PENALTY_SHARE, _SWEEPS = 0.12, 6


def train(faces: TrainingFaces, run: Training) -> Cascade:
    return CascadeTrainer(ForestCascade, faces, TREE_SAMPLING, run).train(_REACHES, _learn, for_confidence=20_000)


def _learn(trainer: CascadeTrainer, reach: float) -> Stage:
    rng, count = trainer.stream.rng, trainer.model.shape.count
    # A sunflower's spiral covers a disc evenly; this one is denser in the middle.
    spiral = reach * np.linspace(0.1, 1, _PIXELS) * np.exp(2.4j * np.arange(_PIXELS))
    turns = np.exp(2j * np.pi * rng.random((count, 1)))
    sample_points = ShapeIndexedPoints.around(np.asarray(spiral * turns, np.complex128))
    sample = Sample.drawn(trainer, Pixels(sample_points, blur=reach / 3.5))

    def pairs(landmark: int, drawn: int) -> Array:
        return landmark * _PIXELS + rng.integers(_PIXELS, size=(2, drawn))

    splits = []
    for tree in progress(rng.permutation(count * _TREES).tolist(), "Trees"):
        landmark, chosen = tree % count, sample.some()
        own_moves = sample.moves[chosen, 2 * landmark : 2 * landmark + 2]
        splits.append(sample.grow(chosen, own_moves, partial(pairs, landmark), _DEPTH))
    sweeps = progress(range(_SWEEPS), "Global regressor")
    return sample.forest(splits, global_regressor(sample, splits, _PENALTY_SHARE * len(sample.weights), sweeps))


def global_regressor(sample: Sample, splits: Sequence[Array], penalty: float, sweeps: Iterable[int]) -> Floats:
    """Ridge regression on which leaves were reached, by block coordinate descent: a tree's leaves at a time."""
    reached = [sample.reached(each) for each in splits]
    leaves = np.zeros((len(splits), len(splits[0]) + 1, RANK), np.float32)
    for sweep in sweeps:
        for tree in sample.rng.permutation(len(splits)):
            # Small first steps keep the first trees from taking what all of them explain.
            sample.improve(reached[tree], leaves[tree], penalty, min(0.05 * 2.0**sweep, 1))
    return leaves
