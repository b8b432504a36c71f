"""Linear models learned from a stream of samples, in memory that does not grow with it."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from scipy import linalg, optimize, special

from facefit.runtime.kernel import Array, Doubles, Floats

_CHUNK = 2048


def chunks(samples: Iterable[tuple[Array | float, ...]], size: int = _CHUNK) -> Iterator[tuple[Array, ...]]:
    """Each part of the samples, stacked `size` at a time."""
    stream = iter(samples)
    while batch := list(islice(stream, size)):
        yield tuple(np.array(part) for part in zip(*batch, strict=True))


class LeastSquares:
    """The sums that solve equations 4 and 8, with a ridge penalty."""

    def __init__(self, samples: Iterable[tuple[Array, Array, float]]) -> None:
        """From inputs, targets and a weight for each sample. A target that is NaN is left out."""
        total, known, sums, products, origin = 0.0, np.zeros(1), np.zeros(1), np.zeros((1, 1)), None
        for inputs, targets, weights in chunks(samples):
            rows = np.concatenate([inputs, np.nan_to_num(targets)], axis=1, dtype=np.float32)
            if origin is None:  # Roughly centred inputs keep single precision enough.
                self._inputs = inputs.shape[1]
                origin = np.append(inputs.mean(0), np.zeros(targets.shape[1], np.float32))
                products = np.zeros((len(origin), len(origin)))
            roots = np.sqrt(weights, dtype=np.float32)
            rows -= origin.astype(np.float32)
            rows *= roots[:, None]
            products += rows.T @ rows
            total, known, sums = total + weights.sum(), known + weights @ ~np.isnan(targets), sums + roots @ rows
        # Each target's moments are over the samples that have it.
        counts = np.append(np.full(self._inputs, total), np.maximum(known, 1e-9))
        self._means = origin + sums / counts
        self._covariance = products / counts - np.outer(sums / total, sums / counts)

    @property
    def variances(self) -> Doubles:
        return np.diag(self._covariance)[: self._inputs]

    def solve(self, penalties: Doubles | float) -> tuple[Doubles, Doubles]:
        """Weights and biases, under a penalty on each input's squared weights."""
        inputs = self._inputs
        normal = self._covariance[:inputs, :inputs].copy()
        normal[np.diag_indices(inputs)] += penalties
        factor = linalg.cho_factor(normal.T, overwrite_a=True, check_finite=False)
        weights = linalg.cho_solve(factor, self._covariance[:inputs, inputs:], check_finite=False)
        return weights, self._means[inputs:] - self._means[:inputs] @ weights


def principal_components(samples: Floats, count: int) -> tuple[Floats, Floats]:
    """For (N, groups, inputs) samples, each group's (inputs, count) projection and its bias."""
    means = samples.mean(0)
    centred = (samples - means).swapaxes(0, 1)
    projections = np.array([np.linalg.eigh(group.T @ group)[1][:, : -count - 1 : -1] for group in centred])
    return projections, -np.einsum("gi,gio->go", means, projections)


def logistic_regression(
    inputs: Floats, chances: Doubles, penalty: float | Doubles, importance: Doubles | None = None
) -> tuple[Doubles, Doubles]:
    """(inputs, 1) weights and a bias whose logistic best gives the chances. Overwrites `inputs`.

    The penalty is on each standardised input's squared weight, and `importance` is each sample's.
    """
    shares = np.full(len(chances), 1 / len(chances)) if importance is None else importance / importance.sum()
    means, spreads = inputs.mean(0), inputs.std(0) + 1e-6
    inputs -= means
    inputs /= spreads

    def cost(solution: Doubles) -> tuple[float, Doubles]:
        weights = solution[1:]
        logits = (inputs @ weights.astype(np.float32)).astype(np.float64) + solution[0]
        errors = (special.expit(logits) - chances) * shares
        loss = shares @ (np.logaddexp(0, logits) - chances * logits) + penalty * weights @ weights / 2
        return float(loss), np.append(errors.sum(), errors.astype(np.float32) @ inputs + penalty * weights)

    found = optimize.minimize(
        cost, np.zeros(inputs.shape[1] + 1), jac=True, method="L-BFGS-B", options={"maxiter": 150}
    )
    weights = found.x[1:] / spreads
    return weights[:, None], np.array([found.x[0] - means @ weights])
