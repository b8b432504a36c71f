"""Teaching a trained deep cascade to tell faces from the things that a detector takes for them.

Its stages learn only from faces and random boxes, so they fit a small, blurred false positive as
surely as a small, blurred face. Their hidden layers do tell the two apart.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from facefit.alignment.coupled.deep import DeepCascade
from facefit.imaging.pyramid import Pyramid
from facefit.models.loading import bundled_detector
from facefit.runtime.kernel import Doubles
from facefit.runtime.progress import progress
from facefit.synthesis.subjects import Subject
from facefit.training.confidence import HardNegative
from facefit.training.examples import Examples
from facefit.training.regression import logistic_regression

_MOST = 12_000  # Of faces, and of hard negatives.


def mine_hard_negatives(backgrounds: Sequence[Pyramid], seed: int) -> list[HardNegative]:
    """What the detector proposes in photos with no face, shuffled."""
    hard_negatives = [(image, box) for image in backgrounds for box in bundled_detector().hard_negatives(image)]
    return [hard_negatives[index] for index in np.random.default_rng(seed).permutation(len(hard_negatives))[:_MOST]]


def train_face_classifier(
    cascade: DeepCascade,
    examples: Examples,
    subjects: Sequence[Subject],
    hard_negatives: Sequence[HardNegative],
    seed: int,
) -> Doubles:
    stream = islice(examples.stream(subjects, np.random.default_rng(seed), starts=2), len(hard_negatives))
    hidden = [cascade.read(*negative).hidden for negative in progress(hard_negatives, "Hard negatives")]
    hidden += [cascade.read(example.image, example.start).hidden for example in stream]
    weights, bias = logistic_regression(np.array(hidden), np.repeat([0.0, 1.0], len(hard_negatives)), penalty=1e-3)
    return np.append(weights, bias)
