"""Between chances and log odds."""

import math

import numpy as np

from facefit.runtime.kernel import Array, portable


def probability(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


def probabilities(logits: Array) -> Array:
    """Not SciPy's, which is slow to import."""
    return np.asarray(0.5 + 0.5 * np.tanh(logits / 2))


@portable
def log_odds(chance: float) -> float:
    return math.log((chance + 1e-9) / (1 - chance + 1e-9))
