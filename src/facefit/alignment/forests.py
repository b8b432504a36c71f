"""Cascades of regression trees on pixel differences.

Boosted trees (Kazemi and Sullivan 2014) and local binary features (Ren et al. 2014) differ only in
training. A linear regressor on which leaves were reached is, like boosting, a sum of one vector a tree.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit.alignment.anchors import Anchors
from facefit.alignment.cascade import Cascade
from facefit.compute.kernel import Array, Floats, kernel
from facefit.compute.lanes import LANES, aligned, item, load_several, store
from facefit.geometry.placement import Placement, Points
from facefit.imaging.pyramid import Pyramid, sample, standardize
from facefit.layers.dense import Dense

_VECTORS = (0, 0, 0, 0)
RANK = LANES * len(_VECTORS)
"""A leaf holds this many principal components of a move, which fill one cache line."""

_LEVELS_A_SPREAD = 32


@dataclass(frozen=True, eq=False)
class Pixels:
    """The pixels that a stage's trees choose from."""

    anchors: Anchors
    blur: float
    """About a pixel's width, as a share of the face."""

    def __call__(self, image: Pyramid, frame: Placement, points: Points) -> Array:
        """As int8, standardized so that exposure does not matter."""
        return _as_bytes(sample(image, frame.to_image(self.anchors(points)), self.blur * frame.size))


@kernel
def _as_bytes(grays: Floats) -> Array:
    grays, result = standardize(grays), np.empty(len(grays), np.int8)
    for index in range(len(grays)):
        result[index] = np.int32(min(max(grays[index] * np.float32(_LEVELS_A_SPREAD), -127), 127) + 128.5) - 128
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
        fits &= 0 <= self.splits[..., :2].min() <= self.splits[..., :2].max() < len(self.pixels.anchors)
        if not (fits and self.pixels.anchors.landmarks.max() < self.count <= self.basis.biases.size // 2):
            raise ValueError("a forest's parts do not match")

    @cached_property
    def _leaves(self) -> Array:
        return aligned(self.leaves)

    def __call__(self, image: Pyramid, frame: Placement, points: Points) -> Points:
        total = sum_leaves(self.pixels(image, frame, points), self.splits, self._leaves)
        return points + self.basis(total).view(np.complex64)[: self.count]


@kernel
def sum_leaves(pixels: Array, splits: Array, leaves: Array) -> Floats:
    trees, nodes, _ = splits.shape
    reached = np.zeros(trees, np.int64)
    # All trees go down one level at a time, so that no comparison waits for the one before.
    while reached[0] < nodes:
        for tree in range(trees):
            at = 3 * (tree * nodes + reached[tree])
            difference = item(pixels, item(splits, at)) - item(pixels, item(splits, at + 1))
            reached[tree] = 2 * reached[tree] + 1 + (difference > item(splits, at + 2))
    total, result = load_several(leaves, 0, _VECTORS) * 0, np.empty(RANK, np.float32)
    for tree in range(trees):
        total += load_several(leaves, (tree * (nodes + 1) + reached[tree] - nodes) * RANK, _VECTORS)
    store(result, 0, total)
    return result


@dataclass(frozen=True, eq=False)
class ForestCascade(Cascade):
    stages: tuple[Forest, ...] = ()
