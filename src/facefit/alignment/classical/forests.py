"""Cascades of regression trees on pixel differences.

Boosted trees (Kazemi and Sullivan 2014) and local binary features (Ren et al. 2014) differ only in
training. A linear regressor on which leaves were reached is, like boosting, a sum of one vector a tree.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facefit.alignment.classical.cascade import Cascade
from facefit.alignment.features.shape_indexed import ShapeIndexedPoints, place
from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.similarity import Points, Similarity, align
from facefit.imaging.pyramid import Pyramid, sample, standardize
from facefit.runtime.kernel import Array, Floats, kernel, pretyped
from facefit.runtime.layers.dense import Dense, PackedDense, multiply
from facefit.runtime.simd.lanes import LANES, aligned, item, load_several, prefetch, store

_VECTORS = (0, 0, 0, 0)
RANK = LANES * len(_VECTORS)
"""A leaf holds this many principal components of a move, which fill one cache line."""

_LEVELS_A_SPREAD, _DARKEST = 32, np.float32(-127)


class _PackedPixels(NamedTuple):
    landmarks: Array
    weights: Floats
    offsets: Array
    blur: float


class _PackedForest(NamedTuple):
    pixels: _PackedPixels
    splits: Array
    leaves: Array
    basis: PackedDense


@dataclass(frozen=True, eq=False)
class Pixels:
    """The pixels that a stage's trees choose from."""

    sample_points: ShapeIndexedPoints
    blur: float
    """About a pixel's width, as a share of the face."""

    def __call__(self, image: Pyramid, frame: Similarity, points: Points) -> Array:
        """As int8, standardized so that exposure does not matter."""
        return _read(image, frame, points, self.packed)

    @cached_property
    def packed(self) -> _PackedPixels:
        own = self.sample_points
        return _PackedPixels(own.landmarks, own.weights, own.offsets, self.blur)


@kernel
def _read(image: Pyramid, frame: Similarity, points: Points, pixels: _PackedPixels) -> Array:
    places = place(pixels.landmarks, pixels.weights, pixels.offsets, points, frame.axis)
    grays = standardize(sample(image, places, pixels.blur * abs(frame.axis)))
    result = np.empty(len(grays), np.int8)
    for index in range(len(grays)):
        result[index] = np.rint(min(max(grays[index] * np.float32(_LEVELS_A_SPREAD), _DARKEST), -_DARKEST))
    return result


@dataclass(frozen=True, eq=False)
class Forest:
    pixels: Pixels
    splits: Array
    """(trees, nodes, 3) int16, level by level: two pixels, and the difference above which to go right."""
    leaves: Array
    """(trees, nodes + 1, RANK) int8."""
    basis: Dense
    """From the leaves' sum to the move of each point."""
    count: int

    def __post_init__(self) -> None:
        trees, leaves, rank = self.leaves.shape
        fits = self.splits.shape == (trees, leaves - 1, 3) and rank == RANK and leaves.bit_count() == 1
        fits &= self.splits.dtype == np.int16 and self.leaves.dtype == np.int8
        fits &= 0 <= self.splits[..., :2].min() <= self.splits[..., :2].max() < len(self.pixels.sample_points)
        if not (fits and self.pixels.sample_points.landmarks.max() < self.count <= self.basis.biases.size // 2):
            raise ValueError("a forest's parts do not match")

    @cached_property
    def _packed(self) -> _PackedForest:
        return pretyped(_PackedForest(self.pixels.packed, self.splits, aligned(self.leaves), self.basis.packed))

    def __call__(self, image: Pyramid, shape: ShapeModel, points: Points) -> Points:
        return _moved(image, shape.mean_points, points, self._packed)


@kernel
def _moved(image: Pyramid, mean: Points, points: Points, forest: _PackedForest) -> Points:
    frame, (pixels, splits, leaves, basis) = align(mean, points), forest
    update = multiply(sum_leaves(_read(image, frame, points, pixels), splits, leaves), basis)
    moved = np.empty_like(points)
    for index in range(len(points)):
        moved[index] = points[index] + frame.axis * complex(update[2 * index], update[2 * index + 1])
    return moved


@kernel
def sum_leaves(pixels: Array, splits: Array, leaves: Array) -> Floats:
    trees, nodes, _ = splits.shape
    reached = np.zeros(trees, np.int64)
    # All trees go down one level at a time, so that no comparison waits for the one before.
    while reached[0] < nodes:
        is_last = 2 * reached[0] + 1 >= nodes
        for tree in range(trees):
            at = 3 * (tree * nodes + reached[tree])
            difference = item(pixels, item(splits, at)) - item(pixels, item(splits, at + 1))
            reached[tree] = 2 * reached[tree] + 1 + (difference > item(splits, at + 2))
            if is_last:
                prefetch(leaves, (tree * (nodes + 1) + reached[tree] - nodes) * RANK)
    total, result = load_several(leaves, 0, _VECTORS) * 0, np.empty(RANK, np.float32)
    for tree in range(trees):
        total += load_several(leaves, (tree * (nodes + 1) + reached[tree] - nodes) * RANK, _VECTORS)
    store(result, 0, total)
    return result


@dataclass(frozen=True, eq=False)
class ForestCascade(Cascade):
    stages: tuple[Forest, ...] = ()
