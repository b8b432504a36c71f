"""What confidence means, and the failures that teach it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import special

from facefit.alignment.aligner import Fit
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Array, Doubles, Floats
from facefit.runtime.progress import progress
from facefit.synthesis.augmentation import random_stretch
from facefit.synthesis.subjects import PoseRange
from facefit.synthesis.views import Augmentation
from facefit.training.examples import Example, Examples
from facefit.training.faces import TrainingFaces
from facefit.training.regression import logistic_regression

HardNegative = tuple[Pyramid, Similarity]

POOR_FIT = 0.06
"""The mean error, as a share of the face's size, at which a fit is as likely called bad as good."""
SHARPNESS = 7

_FAR_AWAY = 1e4  # Pixels. With its true points there, no fit to an example is good.


def chance_of_good_fit(points: Points, truth: Points) -> float:
    error = np.abs(points - truth).mean() / Similarity.around(truth, 0).size
    return float(special.expit(SHARPNESS * np.log(POOR_FIT / (error + 1e-9))))


def misplaced(start: Similarity, rng: Generator) -> Similarity:
    """A start that is on its side or upside down, or far off its face."""
    if rng.random() < 0.25:  # Half a turn about the eyes leaves them where a face's would be.
        return start.moved(-1j * rng.uniform(0, 0.65), -random_stretch(rng, 0.08, 12))
    if rng.random() < 0.3:
        return start.moved(0j, np.exp(1j * rng.uniform(1.2, 2 * np.pi - 1.2)))
    return start.moved(rng.uniform(0.6, 1.5) * random_stretch(rng, 0, 180), 0.7 * random_stretch(rng, 0.5, 60))


def as_negative(example: Example, rng: Generator, backgrounds: Sequence[Pyramid]) -> Example:
    """The example with a misplaced start, or with a background, noise or a blank in place of its picture."""
    example = replace(example, is_negative=True)
    if backgrounds and rng.random() < 0.45:
        image = backgrounds[int(rng.integers(len(backgrounds)))]
        centre = complex(image.width * rng.random(), image.height * rng.random())
        size = min(image.height, image.width) * rng.uniform(0.1, 1)
        view = image.view(
            Similarity(centre, size * random_stretch(rng, 0, 40)), example.image.width, example.start.size
        )
        return replace(example, image=Pyramid.of(np.rint(view).astype(np.uint8)), points=example.points + _FAR_AWAY)
    if rng.random() < 0.85:
        return replace(example, start=misplaced(example.start, rng))
    image = example.image
    grain = int(2 ** rng.uniform(0, 4))
    noise = rng.normal(rng.uniform(0, 255), rng.choice([0, 2, 20, 70]), (image.height, image.width))
    pixels = noise[np.ix_(np.arange(image.height) // grain, np.arange(image.width) // grain)]
    return replace(example, image=Pyramid.of(pixels.clip(0, 255).astype(np.uint8)), points=example.points + _FAR_AWAY)


def train_confidence(
    read: Callable[[Example], tuple[Points, Array]],
    examples: Iterable[Example],
    penalty: float,
    of_negatives: Sequence[Array] = (),
) -> tuple[Doubles, Doubles, Floats]:
    """A logistic regression from the features that `read` gives with each fit to the chance that the fit is good.

    Returns its weights and bias, and the mean features. `of_negatives` are the features of further fits to no face.
    """
    features, chances = list(of_negatives), [0.0] * len(of_negatives)
    for example in examples:
        points, found = read(example)
        features.append(found)
        chances.append(chance_of_good_fit(points, example.points))
    inputs = np.array(features, np.float32)
    mean = inputs.mean(0)
    return *logistic_regression(inputs, np.array(chances), penalty), mean


def calibrate(
    read: Callable[[Pyramid, Similarity], tuple[Fit, Doubles, *tuple[Any, ...]]],
    faces: TrainingFaces,
    seed: int,
    hard_negatives: Sequence[HardNegative] = (),
) -> Doubles:
    """A network's confidence head, trained on held-out faces. Its features start with a 1, for the bias."""

    def read_example(example: Example) -> tuple[Points, Doubles]:
        fit, features, *_ = read(example.image, example.start)
        return fit.points, features[1:]

    rng = np.random.default_rng(seed)
    stream = Examples(faces, 0.25, PoseRange(), Augmentation(0.3, 0.6, 0.2), small_share=0.15).stream(
        faces.validation, rng, starts=2
    )
    drawn = (next(stream) for _ in progress(range(min(25 * len(faces.validation), 4000)), "Confidence"))
    examples = (as_negative(each, rng, faces.backgrounds) if rng.random() < 0.25 else each for each in drawn)
    of_negatives = [read(*each)[1][1:] for each in hard_negatives]
    weights, bias, _ = train_confidence(read_example, examples, 1e-3, of_negatives)
    return np.append(bias, weights)
