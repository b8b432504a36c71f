"""Training the active shape model: the mean and covariance of each landmark's profile."""

import numpy as np

from facefit.alignment.classical.active_shape import REACH, ActiveShapeModel, Gaussians, Probes, ProfileSearch, profiles
from facefit.alignment.classical.cascade import Cascade, Stage
from facefit.alignment.shape_model import ShapeModel
from facefit.runtime.kernel import Array, Floats
from facefit.training.classical.trainer import PLAIN_SAMPLING, CascadeTrainer
from facefit.training.faces import TrainingFaces
from facefit.training.runs import Training

_LEVELS = ((0.03, 8), (0.019, 16), (0.012, 24))  # A profile's spacing, and the shape's modes.
_NOISES = (16.0, 8.0, 4.0, 2.0, 1.0, 0.5)  # In squared spacings.
_MOST_EXAMPLES = 10_000


def train(faces: TrainingFaces, run: Training) -> Cascade:
    return CascadeTrainer(ActiveShapeModel, faces, PLAIN_SAMPLING, run).train(_LEVELS, _learn, for_confidence=12_000)


def probes_for(shape: ShapeModel) -> Probes:
    """One across the contour at each of its points. A point on none has no normal, and gets two at right angles."""
    across: dict[int, tuple[int, int, int]] = {}
    for contour in (each for each in shape.scheme.contours if len(each) > 1):
        is_loop = contour[0] == contour[-1]
        run = (contour[-2], *contour) if is_loop else (contour[0], *contour, contour[-1])
        across |= {point: (point, before, after) for before, point, after in zip(run, run[1:], run[2:], strict=False)}
    ends = int(shape.mean_points.real.argmin()), int(shape.mean_points.real.argmax())
    loose = [(point, *ends) for point in range(shape.count) if point not in across]
    rotations = [1j] * (len(across) + len(loose)) + [1] * len(loose)
    return Probes(np.array([*across.values(), *loose, *loose]).T.copy(), np.array(rotations))


def _learn(trainer: CascadeTrainer, level: tuple[float, int]) -> Stage:
    (spacing, modes), probes = level, probes_for(trainer.model.shape)
    positives, negatives, labelled, rng = [], [], [], trainer.stream.rng
    for example, frame, points in trainer.truths(_MOST_EXAMPLES):
        middles, normals = probes.laid_on(points)
        found = profiles(example.image, frame, middles, spacing * normals, REACH)
        positives.append(found[:, REACH].copy())
        negatives.append(found[:, REACH + rng.choice([-1, 1]) * rng.integers(1, REACH + 1)].copy())
        labelled.append(example.labelled[probes.landmarks[0]])
    of_hits, of_misses = (_gaussians(np.array(each), np.array(labelled)) for each in (positives, negatives))
    distribution = trainer.distribution(modes)
    parts = probes, spacing, of_hits, of_misses
    return trainer.best([ProfileSearch(distribution, noise * spacing**2, *parts) for noise in _NOISES])


def _gaussians(samples: Floats, labelled: Array) -> Gaussians:
    means, whiteners = [], []
    for found, known in zip(samples.swapaxes(0, 1), labelled.T, strict=True):
        own = found[known] if known.sum() > 1 else found
        variances, directions = np.linalg.eigh(np.cov(own.T))
        means.append(own.mean(0))
        whiteners.append(directions / np.sqrt(variances + 0.03))
    return Gaussians(np.array(means), np.array(whiteners, np.float32))
