"""Training the face embedding: linear discriminant analysis, with each photo's augmented views as one person."""

import numpy as np
from numpy.random import Generator
from scipy import linalg

from facefit.runtime.kernel import Floats
from facefit.runtime.layers.dense import Dense
from facefit.runtime.progress import progress
from facefit.synthesis.augmentation import jittered
from facefit.synthesis.subjects import PoseRange, Subject
from facefit.synthesis.views import Augmentation
from facefit.tracking.identity import EmbeddingModel, descriptors
from facefit.training.examples import Examples
from facefit.training.faces import TrainingFaces

_VIEWS, _DIMENSIONS = 5, 128
_SHRINKAGE = 1.0  # Stands in for the changes, such as expression, that views of one photo lack.


def views_of(subject: Subject, faces: TrainingFaces, rng: Generator) -> Floats:
    """(views, descriptors) under other poses and light, with frames that are a little off."""
    examples = Examples(faces, 0.7, PoseRange(yaw=45, pitch=25), Augmentation(0.25, 0.8), mirrored_share=0.0)
    rows = []
    for _ in range(_VIEWS):
        example = examples.of(subject, rng)
        frame = faces.shape.frame_of(example.points)
        rows.append(descriptors(example.image, jittered(frame, rng, 0.015, 0.025, 1.5)))
    return np.array(rows)


def train_embedding(faces: TrainingFaces, seed: int = 0) -> EmbeddingModel:
    rng = np.random.default_rng(seed)
    views = np.array([views_of(subject, faces, rng) for subject in progress(faces.training, "Embedding")])
    people = views.mean(1)
    within, mean = (views - people[:, None]).reshape(-1, views.shape[2]), people.mean(0)
    change = (within.T @ within).astype(np.float64) / len(within)
    change[np.diag_indices(len(change))] += _SHRINKAGE * change.diagonal().mean()
    kept = len(change) - _DIMENSIONS, len(change) - 1
    variances, directions = linalg.eigh(np.cov(people.T), change, subset_by_index=kept)
    projection = directions / np.sqrt(1 + variances)
    return EmbeddingModel(Dense.quantised(projection, -mean @ projection, typical=mean))
