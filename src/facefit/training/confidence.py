"""What confidence means, and the failures that teach it."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator
from scipy import special

from facefit.alignment.aligner import Fit
from facefit.compute.kernel import Doubles
from facefit.geometry.placement import Placement, Points
from facefit.imaging.pyramid import Pyramid
from facefit.synthesis.augmentation import random_turn
from facefit.synthesis.pictures import Hardship
from facefit.synthesis.subjects import PoseRange
from facefit.training.examples import Example, Examples
from facefit.training.faces import TrainingFaces
from facefit.training.progress import Progress
from facefit.training.regression import logistic_regression

Decoy = tuple[Pyramid, Placement]

POOR_FIT = 0.06
"""The mean error, as a share of the face's size, at which a fit is as likely called bad as good."""
SHARPNESS = 7


def chance_of_good_fit(points: Points, truth: Points) -> float:
    error = np.abs(points - truth).mean() / Placement.around(truth, 0).size
    return float(special.expit(SHARPNESS * np.log(POOR_FIT / (error + 1e-9))))


def astray(start: Placement, rng: Generator) -> Placement:
    """A start that is on its side or upside down, or far off its face."""
    if rng.random() < 0.3:
        return start.moved(0j, np.exp(1j * rng.uniform(1.2, 2 * np.pi - 1.2)))
    return start.moved(rng.uniform(0.6, 1.5) * random_turn(rng, 0, 180), 0.7 * random_turn(rng, 0.5, 60))


def spoiled(example: Example, rng: Generator, backgrounds: Sequence[Pyramid]) -> Example:
    """The example with a start gone astray, or with a background, noise or a blank in place of its picture."""
    if backgrounds and rng.random() < 0.45:
        image = backgrounds[int(rng.integers(len(backgrounds)))]
        centre, size = (
            complex(image.width * rng.random(), image.height * rng.random()),
            min(image.height, image.width) * rng.uniform(0.1, 1),
        )
        start = Placement(centre, size * random_turn(rng, 0, 40))
        return replace(example, image=image, start=start, points=example.points + 1e4)
    if rng.random() < 0.85:
        return replace(example, start=astray(example.start, rng))
    image = example.image
    grain = int(2 ** rng.uniform(0, 4))
    noise = rng.normal(rng.uniform(0, 255), rng.choice([0, 2, 20, 70]), (image.height, image.width))
    pixels = noise[np.ix_(np.arange(image.height) // grain, np.arange(image.width) // grain)]
    return replace(example, image=Pyramid.of(pixels.clip(0, 255).astype(np.uint8)), points=example.points + 1e4)


def calibrate(
    read: Callable[[Pyramid, Placement], tuple[Fit, Doubles]],
    faces: TrainingFaces,
    seed: int,
    progress: Progress,
    decoys: Sequence[Decoy] = (),
) -> Doubles:
    """Weights that turn a network's evidence, whose first entry is 1, into log odds that hold on held-out faces."""
    rng = np.random.default_rng(seed)
    examples = Examples(faces, 0.25, PoseRange(), Hardship(0.35, 0.7)).stream(faces.validation, rng, starts=2)
    evidence, chances = [], []
    for _ in progress(range(min(25 * len(faces.validation), 4000)), "Confidence"):
        example = spoiled(next(examples), rng, faces.backgrounds) if rng.random() < 0.25 else next(examples)
        fit, clues = read(example.image, example.start)
        evidence.append(clues[1:])
        chances.append(chance_of_good_fit(fit.points, example.points))
    evidence += [read(*decoy)[1][1:] for decoy in decoys]
    chances += [0.0] * len(decoys)
    weights, bias = logistic_regression(np.array(evidence, np.float32), np.array(chances), penalty=1e-3)
    return np.append(bias, weights)
