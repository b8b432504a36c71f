"""Statistics of many 2D shapes, once position, scale and rotation are taken out."""

from pathlib import Path

import numpy as np

from facefit.errors import DatasetError
from facefit.geometry.similarity import Points, Similarity, align


def mean_shape(shapes: Points) -> Points:
    """The mean of (N, points) shapes in face coordinates, upright as the shapes are on average. NaN is passed over."""
    centred = shapes - np.nanmean(shapes, axis=1, keepdims=True)
    mean = np.nanmean(centred / np.nanstd(centred, axis=1, keepdims=True), axis=0)
    for _ in range(2):
        mean = np.nanmean([align(mean, shape).to_face(shape) for shape in shapes], axis=0)
    return Similarity.around(mean, 0).to_face(mean)


def completed(shapes: Points, source: Path) -> Points:
    """Shapes with the mean's point for each that is NaN, so that every face has an extent and a frame."""
    missing = np.isnan(shapes)
    if not missing.any():
        return shapes
    if missing.all(0).any():
        raise DatasetError(f"{source}: point {missing.all(0).argmax()} is not labelled on any face")
    mean = mean_shape(shapes)
    return np.array([filled_in(shape, mean) for shape in shapes])


def filled_in(points: Points, mean: Points) -> Points:
    return np.where(np.isnan(points), align(mean, points).to_image(mean), points)
