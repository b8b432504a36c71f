"""Training the face embedding: linear discriminant analysis of LFW's people, and of synthesized views of each photo."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import linalg

from facefit.alignment.aligner import Aligner, Fit
from facefit.alignment.features.sift import LENGTH
from facefit.datasets.behaviour import LFW_BOX, read_lfw
from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.imaging.window import Window
from facefit.io.images import read_pyramid
from facefit.models.loading import load_aligner
from facefit.results import GOOD_FIT
from facefit.runtime.kernel import Floats
from facefit.runtime.layers.dense import Dense
from facefit.runtime.progress import progress
from facefit.synthesis.subjects import PoseRange, Subject
from facefit.synthesis.views import Augmentation, augmented_view
from facefit.tracking.identity import SITES, EmbeddingModel, descriptors
from facefit.training.regression import principal_components

_PHOTOS_OF_A_PERSON, _SYNTHESIZED_VIEWS = 12, 3
_POSES, _AUGMENTATION = PoseRange(yaw=45, pitch=25), Augmentation(occluded=0.1, degraded=0.7)
_SMALLEST, _LARGEST, _CONTEXT = 35, 80, 1.9  # A synthesized face's size in pixels, and its view's side in faces.
_COMPONENTS, _DIMENSIONS = 32, 256
_SHRINKAGE = 0.1


def _views_of(photo: Path, aligner: Aligner, rng: Generator) -> Iterator[Floats]:
    """The descriptors of the photo itself, and then under other poses and light. None if it is badly fitted."""

    def described(image: Pyramid, fit: Fit) -> Floats:
        return descriptors(image, aligner.shape.frame_of(fit.points), fit.points[SITES])

    image = read_pyramid(photo)
    if (fit := aligner.fit_box(image, LFW_BOX)).confidence < GOOD_FIT:
        return
    yield described(image, fit)
    original = Subject.of_fit(image, fit)
    for _ in range(_SYNTHESIZED_VIEWS):
        subject = original.posed(rng, _POSES) if rng.random() < 0.7 else original
        frame, size = aligner.shape.tight_frame_of(subject.points), rng.uniform(_SMALLEST, _LARGEST)
        side, window = round(_CONTEXT * size), Window(Similarity(frame.centre, frame.axis / size), rng.random() < 0.5)
        pixels = augmented_view(subject, window, side, rng, _AUGMENTATION, [image]).pixels
        view = Pyramid.of(np.rint(pixels).astype(np.uint8))
        yield described(view, aligner.fit_box(view, Similarity((side - 1) / 2 * (1 + 1j), complex(size))))


def _scatter(groups: Sequence[Floats]) -> Floats:
    """The covariance of samples about their own group's mean."""
    deviations = np.concatenate([group - group.mean(0) for group in groups])
    return np.asarray(deviations.T @ deviations / (len(deviations) - len(groups)))


def train_embedding(lfw: Path, seed: int = 0) -> EmbeddingModel:
    rng, aligner, photos, counts = np.random.default_rng(seed), load_aligner("default"), [], []
    for own in progress(read_lfw(lfw, training=True), "Embedding"):
        found = [views for photo in own[:_PHOTOS_OF_A_PERSON] if (views := list(_views_of(photo, aligner, rng)))]
        photos += found
        counts += [len(found)] * bool(found)
    rows = np.reshape(photos, (len(photos) * (1 + _SYNTHESIZED_VIEWS), -1, LENGTH))
    projections, biases = principal_components(rows, _COMPONENTS)
    features = ((rows.swapaxes(0, 1) @ projections).swapaxes(0, 1) + biases).reshape(
        len(photos), 1 + _SYNTHESIZED_VIEWS, -1
    )

    people = np.split(features.mean(1), np.cumsum(counts)[:-1])
    within = (2 * _scatter(list(features)) + 1.5 * _scatter(people)).astype(np.float64)
    within[np.diag_indices(len(within))] += _SHRINKAGE * within.diagonal().mean()
    between, kept = np.cov(np.array([each.mean(0) for each in people]).T), (len(within) - _DIMENSIONS, len(within) - 1)
    variances, directions = linalg.eigh(between, within, subset_by_index=kept)
    projection = Dense.quantised(directions / np.sqrt(variances), np.zeros(_DIMENSIONS))
    return EmbeddingModel(Dense.quantised(projections, biases), projection, aligner.shape.mean_points[SITES])
