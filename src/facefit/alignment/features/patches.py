"""Upright, contrast-normalised patches at landmarks."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid, warp_into
from facefit.runtime.kernel import Array, Doubles, Floats, kernel
from facefit.runtime.simd.lanes import LANES, load, store, total

FLAT_VARIANCE, FLAT_SHARE = 4.0, 0.25  # Gray levels squared, and a share of the face's mean variance.


@dataclass(frozen=True, eq=False)
class PatchCentres:
    """The landmarks at which a stage reads upright patches."""

    landmarks: Array
    face_sizes: Doubles
    """For each, the pixels across the whole face at its patch's scale."""
    side: int
    partners: Array | None = None
    """For each, a neighbouring landmark that shares the patch, which then lies between the two."""
    mirrored: Array | None = None
    """For each, whether it is read in a mirror."""

    def __post_init__(self) -> None:
        fits = self.landmarks.shape == self.face_sizes.shape == self.scales.shape and self.served.min() >= 0
        if not (fits and 0 < self.side <= 256 and self.side**2 % LANES == 0):
            raise ValueError("a stage's patch centres do not match")

    @cached_property
    def served(self) -> Array:
        """(patches, 2) landmarks."""
        return np.column_stack([self.landmarks, self.landmarks if self.partners is None else self.partners])

    @cached_property
    def scales(self) -> Doubles:
        """The face sizes, negative for a mirror."""
        return self.face_sizes if self.mirrored is None else np.where(self.mirrored, -1, 1) * self.face_sizes

    def read(self, image: Pyramid, frame: Similarity, points: Points) -> Floats:
        """(patches, side, side, 1) patches."""
        return read_patches(image, frame.axis, points, self.served, self.scales, self.side)


@kernel
def read_patches(image: Pyramid, axis: complex, points: Points, served: Array, scales: Doubles, side: int) -> Floats:
    count, area = len(served), side * side
    patches, means, variances = np.empty(count * area + LANES, np.float32), np.empty(count), np.empty(count)
    # Added to each patch's own contrast, so that noise on plain skin is not blown up.
    flat = FLAT_VARIANCE
    for patch in range(count):
        centre, across = (points[served[patch, 0]] + points[served[patch, 1]]) * 0.5, axis * (1 / scales[patch])
        warp_into(patches, patch * area, image, centre, across, across * (1j * np.sign(scales[patch])), side, side)
        sums = squares = load(patches, patch * area) * 0
        for at in range(patch * area, (patch + 1) * area, LANES):
            sums += load(patches, at)
        means[patch] = total(sums) / area
        for at in range(patch * area, (patch + 1) * area, LANES):
            squares += (load(patches, at) - means[patch]) * (load(patches, at) - means[patch])
        variances[patch] = total(squares) / area
        flat += FLAT_SHARE * variances[patch] / count
    for patch in range(count):
        mean, gain = means[patch], 1 / np.sqrt(variances[patch] + flat)
        for at in range(patch * area, (patch + 1) * area, LANES):
            store(patches, at, (load(patches, at) - mean) * gain)
    return patches[: count * area].reshape(count, side, side, 1)
