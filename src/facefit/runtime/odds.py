"""Between chances and log odds, for single numbers."""

import math

from facefit.runtime.kernel import portable


def probability(logit: float) -> float:
    return 0.5 + 0.5 * math.tanh(logit / 2)


@portable
def log_odds(chance: float) -> float:
    return math.log((chance + 1e-9) / (1 - chance + 1e-9))
