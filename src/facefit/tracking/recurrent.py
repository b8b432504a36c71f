"""A recurrent last stage (section 1.2.5 of Belmonte et al.), which remembers a face while it cannot be seen well."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.geometry.similarity import Points, Similarity, align, as_points, as_xy
from facefit.runtime.kernel import Floats
from facefit.runtime.odds import log_odds, probabilities

UNIT = 0.02
"""Of innovations and corrections, in faces."""


class Recollection(NamedTuple):
    points: Points
    """The last answer."""
    hidden: Floats


@dataclass(frozen=True, eq=False)
class RecurrentStage:
    """A GRU that reads how a fit differs from the last answer. For each point it gives how much of that to
    take back, and a correction. Each matrix has its biases as a last row."""

    reading: Floats
    remembering: Floats
    answering: Floats

    def __call__(self, fit: Fit, frame: Similarity, before: Recollection | None) -> Recollection:
        last, hidden = before or (fit.points, np.zeros(len(self.remembering) - 1, np.float32))
        innovations = (fit.points - align(last, fit.points).to_image(last)) / (UNIT * frame.axis)
        inputs = np.concatenate([np.tanh(as_xy(innovations).ravel() / 2), cues_of(fit)], dtype=np.float32)
        read, remembered = (
            _affine(inputs, self.reading).reshape(3, -1),
            _affine(hidden, self.remembering).reshape(3, -1),
        )
        reset, update = probabilities(read[:2] + remembered[:2])
        hidden = update * hidden + (1 - update) * np.tanh(read[2] + reset * remembered[2])
        outputs = _affine(np.concatenate([hidden, inputs]), self.answering).reshape(-1, 3)
        moves = as_points(outputs[:, :2]) - probabilities(outputs[:, 2]) * innovations
        return Recollection(fit.points + UNIT * frame.axis * moves, hidden)


def cues_of(fit: Fit) -> Floats:
    """What a fit says of itself."""
    hidden = np.zeros(len(fit.points)) if fit.visibility is None else 1 - fit.visibility
    return np.append(hidden, log_odds(fit.confidence) / 5).astype(np.float32)


def _affine(inputs: Floats, weights: Floats) -> Floats:
    return np.asarray(inputs @ weights[:-1] + weights[-1])
