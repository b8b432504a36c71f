"""Dense gradient features: a normalised histogram of orientations at every pixel of a face's view."""

from typing import NamedTuple

import numpy as np

from facefit.alignment.features.sift import ORIENTATIONS, DescriptorScale, blend, box_sum, orientation_integral, split
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Floats, kernel
from facefit.runtime.simd.lanes import load_half, maximum, sqrt, store

_FLAT_SHARE = 0.25  # Of the view's mean contrast, added to each place's so that noise is not blown up.


class OrientationMap(NamedTuple):
    histograms: Floats
    """(side, side, 8), centred on the face."""
    face_size: float

    @classmethod
    def of(cls, image: Pyramid, frame: Similarity, scale: DescriptorScale) -> OrientationMap:
        sums = orientation_integral(image, frame, scale.span, scale.face_size)
        cell = min(max(round(scale.cell * scale.face_size), 1), len(sums) - 2)
        return cls(_normalised_cells(sums, cell), scale.face_size)

    def at(self, places: Points) -> Floats:
        """The (places, 8) histograms at points in face coordinates."""
        return _interpolated(self.histograms, self.face_size, places)


@kernel
def _normalised_cells(sums: Floats, cell: int) -> Floats:
    """Each cell's histogram over the contrast of the three by three cells around it, square-rooted."""
    last, side = len(sums) - 1, len(sums) - cell
    contrasts = np.zeros((last + 1, last + 1), np.float32)
    for row in range(last + 1):
        for column in range(last + 1):
            for orientation in range(ORIENTATIONS):
                contrasts[row, column] += sums[row, column, orientation]
    flat = _FLAT_SHARE * (contrasts[last, last] / last**2 + 0.4)
    histograms = np.empty((side, side, ORIENTATIONS), np.float32)
    for row in range(side):
        top, bottom = max(row - cell, 0), min(row + 2 * cell, last)
        for column in range(side):
            left, right = max(column - cell, 0), min(column + 2 * cell, last)
            around = contrasts[bottom, right] - contrasts[bottom, left] - contrasts[top, right] + contrasts[top, left]
            gain = 1 / ((max(around, 0) / ((bottom - top) * (right - left)) + flat) * cell * cell)
            histogram = maximum(box_sum(load_half, sums, last + 1, row, column, cell) * gain, 0)
            store(histograms, (row * side + column) * ORIENTATIONS, sqrt(histogram))
    return histograms


@kernel
def _interpolated(histograms: Floats, face_size: float, places: Points) -> Floats:
    last, line = len(histograms) - 1, len(histograms) * ORIENTATIONS
    result = np.empty((len(places), ORIENTATIONS), np.float32)
    for index in range(len(places)):
        left, rightward = split(places[index].real * face_size + last / 2, last)
        top, downward = split(places[index].imag * face_size + last / 2, last)
        histogram = blend(histograms, top * line + left * ORIENTATIONS, line, rightward, downward)
        store(result, index * ORIENTATIONS, histogram)
    return result
