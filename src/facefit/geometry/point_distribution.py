"""The point distribution model (Cootes et al. 1995): shapes as a mean and a few linear modes."""

from dataclasses import dataclass

import numpy as np

from facefit.geometry.similarity import Points, align, as_points
from facefit.runtime.kernel import Doubles

_SIMILARITY_MODES = 4
_SIMILARITY_VARIANCE = 10.0  # Next to free, yet enough to keep a step on a blank picture finite.


@dataclass(frozen=True, eq=False)
class PointDistribution:
    """In face coordinates. The first four modes move, scale and rotate the mean (Matthews and Baker 2004)."""

    mean: Points
    modes: Points
    """(modes, points), orthonormal."""
    variances: Doubles

    def __post_init__(self) -> None:
        if self.modes.shape != (*self.variances.shape, *self.mean.shape) or self.variances.min() <= 0:
            raise ValueError("a point distribution's modes do not match")

    @classmethod
    def of(cls, mean: Points, shapes: Points, most_modes: int) -> PointDistribution:
        """From (N, points) shapes anywhere in their images, by principal components."""
        similarity = np.linalg.qr(_flat(np.array([mean * 0 + 1, mean * 0 + 1j, mean, mean * 1j])).T)[0].T
        gaps = _flat(np.array([align(mean, shape).to_face(shape) for shape in shapes]) - mean)
        gaps -= gaps @ similarity.T @ similarity
        variances, directions = np.linalg.eigh(gaps.T @ gaps / len(gaps))
        kept = np.flatnonzero(variances > 1e-10)[::-1][:most_modes]
        modes = np.concatenate([similarity, directions.T[kept]]).reshape(-1, len(mean), 2)
        return cls(mean, as_points(modes), np.append([_SIMILARITY_VARIANCE] * _SIMILARITY_MODES, variances[kept]))

    def along_modes(self, moves: Points) -> Doubles:
        """The (..., modes) parts of (..., points) moves."""
        return _flat(moves) @ _flat(self.modes).T

    def parameters_of(self, points: Points) -> Doubles:
        return self.along_modes(points - self.mean)

    def points_of(self, parameters: Doubles) -> Points:
        return self.mean + as_points((parameters @ _flat(self.modes)).reshape(-1, 2))

    def step(
        self, parameters: Doubles, hessian: Doubles, descent: Doubles, noise: float, effect: Doubles | None = None
    ) -> Doubles:
        """A Gauss-Newton step under the Gaussian prior.

        The image's cost of a step s is (s'·hessian·s - 2 s'·descent) / noise.
        A step changes the parameters by `effect` @ s, or else by itself.
        """
        effect = np.eye(len(parameters)) if effect is None else effect
        prior = effect.T * (noise / self.variances)
        return parameters + effect @ np.linalg.solve(hessian + prior @ effect, descent - prior @ parameters)


def _flat(points: Points) -> Doubles:
    return np.ascontiguousarray(points).view(np.float64)
