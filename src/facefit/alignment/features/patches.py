"""Upright, contrast-normalised patches at landmarks."""

from dataclasses import dataclass

import numpy as np

from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid, warp_into
from facefit.runtime.kernel import Array, Doubles, Floats, kernel
from facefit.runtime.simd.lanes import LANES, load, store, total

_FLAT_VARIANCE, _FLAT_SHARE = 4.0, 0.25  # Gray levels squared, and a share of the face's mean variance.


@dataclass(frozen=True, eq=False)
class PatchCentres:
    """The landmarks at which a stage reads upright patches."""

    landmarks: Array
    face_sizes: Doubles
    """For each, the pixels across the whole face at its patch's scale."""
    side: int

    def __post_init__(self) -> None:
        fits = self.landmarks.shape == self.face_sizes.shape and self.landmarks.min() >= 0
        if not (fits and 0 < self.side <= 256 and self.side**2 % LANES == 0):
            raise ValueError("a stage's patch centres do not match")

    def read(self, image: Pyramid, frame: Similarity, points: Points) -> Floats:
        """(patches, side, side, 1) patches."""
        return read_patches(image, frame.axis, points, self.landmarks, self.face_sizes, self.side)


@kernel
def read_patches(
    image: Pyramid, axis: complex, points: Points, landmarks: Array, face_sizes: Doubles, side: int
) -> Floats:
    count, area = len(landmarks), side * side
    patches, means, variances = np.empty(count * area + LANES, np.float32), np.empty(count), np.empty(count)
    # Added to each patch's own contrast, so that noise on plain skin is not blown up.
    flat = _FLAT_VARIANCE
    for patch in range(count):
        across = axis * (1 / face_sizes[patch])
        warp_into(patches, patch * area, image, points[landmarks[patch]], across, 1j * across, side, side)
        sums = squares = load(patches, patch * area) * 0
        for at in range(patch * area, (patch + 1) * area, LANES):
            sums += load(patches, at)
        means[patch] = total(sums) / area
        for at in range(patch * area, (patch + 1) * area, LANES):
            squares += (load(patches, at) - means[patch]) * (load(patches, at) - means[patch])
        variances[patch] = total(squares) / area
        flat += _FLAT_SHARE * variances[patch] / count
    for patch in range(count):
        mean, gain = means[patch], 1 / np.sqrt(variances[patch] + flat)
        for at in range(patch * area, (patch + 1) * area, LANES):
            store(patches, at, (load(patches, at) - mean) * gain)
    return patches[: count * area].reshape(count, side, side, 1)
