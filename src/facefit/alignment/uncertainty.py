"""Each point's expected error, from what any method can say of its fit."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facefit.runtime.kernel import Doubles, kernel
from facefit.runtime.odds import log_odds

OWN_ESTIMATE, DOUBT, SMALLNESS, HIDDEN, ERROR_FEATURES = range(5)
NO_ESTIMATE = np.empty(0)

_SHARP_FACE = 96  # Pixels. A smaller face has larger errors for its size.
_SUREST = 7.0  # Log odds.


class Qualities(NamedTuple):
    """A fit's, as they are reported."""

    visibility: Doubles
    confidence: float
    uncertainty: Doubles


@dataclass(frozen=True, eq=False)
class ErrorModel:
    """The log of a point's expected error, in faces, is its bias plus a weighted sum of `error_features`."""

    biases: Doubles
    weights: Doubles

    def __post_init__(self) -> None:
        if self.weights.shape != (ERROR_FEATURES,) or not self.biases.dtype == self.weights.dtype == np.float64:
            raise ValueError("the error model's arrays do not match")


@kernel
def error_features(size: float, confidence: float, visibility: Doubles, own_errors: Doubles) -> Doubles:
    """A row for each point. `size` is the face's, and `own_errors` the model's own estimates if it has any."""
    doubt = min(max(-log_odds(confidence), -_SUREST), _SUREST)
    features, smallness = np.empty((len(visibility), ERROR_FEATURES)), math.log(max(_SHARP_FACE / size, 1))
    for index in range(len(visibility)):
        features[index, OWN_ESTIMATE] = math.log(own_errors[index] / size + 1e-9) if len(own_errors) else 0
        features[index, DOUBT], features[index, SMALLNESS] = doubt, smallness
        features[index, HIDDEN] = 1 - visibility[index]
    return features


@kernel
def expected_errors(
    biases: Doubles, weights: Doubles, size: float, confidence: float, visibility: Doubles, own_errors: Doubles
) -> Doubles:
    """In pixels. No fit is further off than its face is wide."""
    features, errors = error_features(size, confidence, visibility, own_errors), np.empty(len(biases))
    for index in range(len(biases)):
        total = biases[index]
        for feature in range(ERROR_FEATURES):
            total += weights[feature] * features[index, feature]
        errors[index] = size * math.exp(min(total, 0))
    return errors
