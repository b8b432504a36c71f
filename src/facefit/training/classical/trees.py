"""Growing regression trees on pixel differences, and fitting their leaves."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from facefit.alignment.classical.forests import RANK, Forest, Pixels
from facefit.runtime.kernel import Array, Floats, kernel
from facefit.runtime.layers.dense import Dense
from facefit.runtime.simd.lanes import LANES, item, load, store
from facefit.synthesis.views import Augmentation
from facefit.training.classical.trainer import CascadeTrainer
from facefit.training.stream import Sampling, robust_weight

Pairs = Callable[[int], Array]
"""Draws (2, count) pixels to compare."""

TREE_SAMPLING = Sampling(examples_per_face=22, starts=4, augmentation=Augmentation(occluded=0.1, degraded=0.35))

_CHOOSING = 6000  # Examples that a tree's splits are chosen on. Its leaves are fitted to all.
_CANDIDATES = 128  # For each level.
_MOST_EXAMPLES = 300_000


class Sample:
    """One stage's examples, and what is left of their moves after the leaves fitted so far."""

    def __init__(self, pixels: Pixels, grays: Array, moves: Floats, weights: Floats, rng: Generator) -> None:
        """From each example's pixels and its (examples, 2 x points) true moves."""
        self.pixels, self.rng, order = pixels, rng, rng.permutation(len(grays))
        self.grays, self.moves = np.ascontiguousarray(grays[order].T), moves[order]
        self.weights = weights[order] / weights.mean()
        self.offset = np.average(self.moves, 0, self.weights)
        centred = self.moves - self.offset
        directions = np.linalg.eigh((centred.T * self.weights) @ centred)[1][:, : -RANK - 1 : -1]
        self.basis = np.pad(directions, [(0, 0), (0, RANK - directions.shape[1])])
        self.residuals = centred @ self.basis

    @classmethod
    def drawn(cls, trainer: CascadeTrainer, pixels: Pixels) -> Sample:
        grays, moves, weights = [], [], []
        for example, frame, points in trainer.attempts(_MOST_EXAMPLES):
            move = frame.to_face(example.points) - points
            grays.append(pixels(example.image, frame, frame.to_image(points)))
            moves.append((move * example.labelled).astype(np.complex64).view(np.float32))
            weights.append(robust_weight(moves[-1]))
        return cls(pixels, np.array(grays), np.array(moves), np.array(weights, np.float32), trainer.stream.rng)

    def some(self) -> slice:
        first = int(self.rng.integers(max(len(self.weights) - _CHOOSING, 0) + 1))
        return slice(first, first + _CHOOSING)

    def grow(self, chosen: slice, targets: Floats, pairs: Pairs, depth: int) -> Array:
        """The splits of a tree that best explains the chosen examples' targets."""
        grays, weights = self.grays[:, chosen], self.weights[chosen, None]
        weighted = np.concatenate([weights * targets, weights], 1)
        groups, splits = [np.arange(len(weights))], []
        for _ in range(depth):
            first, second = pairs(_CANDIDATES)
            differences = grays[first].astype(np.int16) - grays[second]
            # Mostly near zero, where a comparison does not depend on contrast.
            typical = differences[np.arange(_CANDIDATES), self.rng.integers(len(weights), size=_CANDIDATES)]
            thresholds = (typical * self.rng.random(_CANDIDATES)).astype(np.int16)
            goes_right, children = np.ascontiguousarray((differences > thresholds[:, None]).T), []
            for rows in groups:
                best = best_split(goes_right[rows], weighted[rows])
                splits.append((first[best], second[best], thresholds[best]))
                children += [rows[~goes_right[rows, best]], rows[goes_right[rows, best]]]
            groups = children
        return np.array(splits, np.int16)

    def reached(self, splits: Array) -> Array:
        """Each example's leaf."""
        return _descend(self.grays, splits)

    def improve(self, reached: Array, leaves: Floats, penalty: float, rate: float) -> None:
        """Move one tree's leaves, in place, a share of the way to their ridge solution given all other trees."""
        _improve(reached, leaves, self.residuals, self.weights, penalty, rate)

    def forest(self, splits: Sequence[Array], leaves: Floats) -> Forest:
        units = np.abs(leaves).max((0, 1)) / 127 + 1e-12
        basis = Dense.quantised(units[:, None] * self.basis.T, self.offset)
        quantised = np.rint(leaves / units).astype(np.int8)
        return Forest(self.pixels, np.array(splits), quantised, basis, len(self.offset) // 2)


def best_split(goes_right: Array, weighted: Floats) -> int:
    """Which of (examples, candidates) splits leaves the least squared error. `weighted` ends with the weights."""
    right = goes_right.T.astype(np.float32) @ weighted
    sides = np.array([right, weighted.sum(0) - right])
    return int((np.square(sides[..., :-1]).sum(2) / (sides[..., -1] + 1)).sum(0).argmax())


@kernel
def _descend(grays: Array, splits: Array) -> Array:
    count, nodes = grays.shape[1], len(splits)
    reached = np.zeros(count, np.uint8)
    while reached[0] < nodes:
        for index in range(count):
            at = 3 * reached[index]
            first, second = item(splits, at) * count + index, item(splits, at + 1) * count + index
            difference = item(grays, first) - item(grays, second)
            reached[index] = 2 * reached[index] + 1 + (difference > item(splits, at + 2))
    return reached - np.uint8(nodes)


@kernel
def _improve(reached: Array, leaves: Floats, residuals: Floats, weights: Floats, penalty: float, rate: float) -> None:
    changes, totals = np.zeros(leaves.shape, np.float32), np.zeros(len(leaves))
    for index in range(len(reached)):
        totals[reached[index]] += weights[index]
        for lane in range(0, RANK, LANES):
            at = reached[index] * RANK + lane
            store(changes, at, load(changes, at) + load(residuals, index * RANK + lane) * weights[index])
    for leaf in range(len(leaves)):
        for lane in range(RANK):
            changes[leaf, lane] = rate * (changes[leaf, lane] - penalty * leaves[leaf, lane]) / (totals[leaf] + penalty)
            leaves[leaf, lane] += changes[leaf, lane]
    for index in range(len(reached)):
        for lane in range(0, RANK, LANES):
            at = index * RANK + lane
            store(residuals, at, load(residuals, at) - load(changes, reached[index] * RANK + lane))
