"""Teaching a trained deep cascade to tell faces from the things that a detector takes for them.

Its stages learn only from faces and random boxes, so they fit a small, blurred look-alike as
surely as a small, blurred face. Their hidden layers do tell the two apart.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from facefit.alignment.deep_cascade import DeepCascade
from facefit.compute.kernel import Doubles
from facefit.detection.detector import propose, refine, search_areas
from facefit.geometry.placement import Placement
from facefit.imaging.pyramid import Pyramid
from facefit.loading import bundled_detector
from facefit.synthesis.subjects import Subject
from facefit.training.confidence import Decoy
from facefit.training.examples import Examples
from facefit.training.progress import Progress
from facefit.training.regression import logistic_regression

_MOST = 12_000  # Of faces, and of decoys.


def find_decoys(backgrounds: Sequence[Pyramid], seed: int) -> list[Decoy]:
    """What the detector proposes in photos with no face, shuffled."""
    detector, decoys = bundled_detector(), []
    for image in backgrounds:
        proposals = propose(detector.proposer, image, search_areas(image, 18))
        found = refine(detector.refiner, image, proposals)
        decoys += [(image, Placement(complex(centre), complex(axis))) for centre, axis, _ in zip(*found, strict=True)]
    return [decoys[index] for index in np.random.default_rng(seed).permutation(len(decoys))[:_MOST]]


def learn_faceness(
    cascade: DeepCascade,
    examples: Examples,
    subjects: Sequence[Subject],
    decoys: Sequence[Decoy],
    seed: int,
    progress: Progress,
) -> Doubles:
    stream = islice(examples.stream(subjects, np.random.default_rng(seed), starts=2), len(decoys))
    hidden = [cascade.hidden(*decoy) for decoy in progress(decoys, "Look-alikes")]
    hidden += [cascade.hidden(example.image, example.start) for example in stream]
    weights, bias = logistic_regression(np.array(hidden), np.repeat([0.0, 1.0], len(decoys)), penalty=1e-3)
    return np.append(weights, bias)
