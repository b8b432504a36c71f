"""The constrained local model, fitted by regularised landmark mean-shift (Saragih et al. 2011)."""

from dataclasses import dataclass

import numpy as np

from facefit.alignment.classical.cascade import Cascade, DistributionStage
from facefit.alignment.features.orientation_map import OrientationMap
from facefit.alignment.features.shape_indexed import square
from facefit.alignment.features.sift import ORIENTATIONS, DescriptorScale
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Array, Doubles, Floats, kernel
from facefit.runtime.simd.lanes import load_half, store

TAPS, WINDOW = 6, 11
"""The side of a patch in cells, and of a response map in half cells."""

_KERNEL_WIDTHS = (3.0, 2.2, 1.6, 1.2, 1.0)  # In half cells. A wide kernel first passes over small false peaks.
_SEARCHED = square(WINDOW + 2 * (TAPS - 1))


@dataclass(frozen=True, eq=False)
class PatchSearch(DistributionStage):
    """One level of the search."""

    scale: DescriptorScale
    experts: Floats
    """(points, TAPS, TAPS, 8): logistic regressors that tell each landmark's patch from those around it."""
    biases: Floats

    def __post_init__(self) -> None:
        fits = self.experts.shape == (self.count, TAPS, TAPS, ORIENTATIONS) and self.biases.shape == (self.count,)
        if not (fits and self.experts.dtype == np.float32 and self.scale.face_size):
            raise ValueError("the patch experts do not match")

    def refine(self, image: Pyramid, frame: Similarity, points: Points) -> Points:
        return self.settle(self.responses(OrientationMap.of(image, frame, self.scale), points), points)

    def responses(self, features: OrientationMap, points: Points) -> Floats:
        """(points, WINDOW, WINDOW) chances that each landmark is at each place around its point."""
        patches = features.at((points[:, None] + _SEARCHED * (self.scale.cell / 2)).ravel())
        logits = _correlate(patches, self.experts) @ np.ones(ORIENTATIONS, np.float32) + self.biases[:, None, None]
        return 1 / (1 + np.exp(-logits.clip(-30, 30)))

    def settle(self, responses: Floats, centres: Points) -> Points:
        """Shift the points towards their responses' peaks, as far as the shape's distribution allows."""
        distribution, spacing = self.distribution, self.scale.cell / 2
        parameters = distribution.parameters_of(centres)
        for width in _KERNEL_WIDTHS:
            shifts = spacing * mean_shifts(responses, (distribution.points_of(parameters) - centres) / spacing, width)
            hessian = np.eye(len(parameters))
            parameters = distribution.step(parameters, hessian, distribution.along_modes(shifts), self.noise)
        return distribution.points_of(parameters)


def mean_shifts(responses: Floats, places: Points, width: float) -> Points:
    """From each place, measured from the middle of its map, to the map's mean under a Gaussian kernel there."""

    def moments(positions: Doubles) -> Array:
        gaps = np.arange(WINDOW) - (WINDOW - 1) / 2 - positions[:, None]
        weights = np.exp(gaps**2 / (-2 * width**2))
        return np.stack([weights, weights * gaps], 1)

    sums = moments(places.imag) @ responses @ moments(places.real).swapaxes(1, 2)
    return (sums[:, 0, 1] + 1j * sums[:, 1, 0]) / (sums[:, 0, 0] + 1e-30)


@kernel
def _correlate(patches: Floats, experts: Floats) -> Floats:
    """Each expert over its own searched square, not yet summed over orientations."""
    side = WINDOW + 2 * (TAPS - 1)
    result = np.empty((len(experts), WINDOW, WINDOW, ORIENTATIONS), np.float32)
    for place in range(len(experts) * WINDOW**2):
        index, row, column = place // WINDOW**2, place // WINDOW % WINDOW, place % WINDOW
        total = load_half(experts, 0) * 0
        for down in range(TAPS):
            at, tap = (index * side + row + 2 * down) * side + column, (index * TAPS + down) * TAPS
            line = load_half(patches, at * ORIENTATIONS) * load_half(experts, tap * ORIENTATIONS)
            for across in range(1, TAPS):
                patch = load_half(patches, (at + 2 * across) * ORIENTATIONS)
                line += patch * load_half(experts, (tap + across) * ORIENTATIONS)
            total += line
        store(result, place * ORIENTATIONS, total)
    return result


@dataclass(frozen=True, eq=False)
class ConstrainedLocalModel(Cascade):
    stages: tuple[PatchSearch, ...] = ()
