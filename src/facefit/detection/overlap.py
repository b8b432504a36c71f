"""When two boxes are one face, and non-maximum suppression."""

import math
from typing import NamedTuple

import numpy as np

from facefit.geometry.similarity import Points, Similarity
from facefit.runtime.kernel import Array, Doubles, kernel, portable


class Overlap(NamedTuple):
    """Two boxes overlap if their centres are nearer than a weighted sum of their sizes, and those are alike enough."""

    of_smaller: float
    of_larger: float
    max_size_ratio: float = math.inf


SAME_FACE = Overlap(0.2, 0.2, 2.5)
NESTED = Overlap(0.0, 0.5)
"""The smaller is centred within the larger."""
COINCIDENT = Overlap(0.25, 0.0)
"""So near that two fits must have landed on one face."""
ADJACENT = Overlap(0.75, 0.75)
"""Near enough for one face to hide a part of the other."""


@portable
def overlaps(one: Similarity, other: Similarity, rule: Overlap = SAME_FACE) -> bool:
    smaller, larger = min(abs(one.axis), abs(other.axis)), max(abs(one.axis), abs(other.axis))
    reach = rule.of_smaller * smaller + rule.of_larger * larger
    return larger < rule.max_size_ratio * smaller and abs(one.centre - other.centre) < reach


@kernel
def nms(centres: Points, sizes: Doubles, ranking: Array, rule: Overlap) -> Array:
    """Those of the ranked boxes that overlap no better one which is itself kept."""
    kept, count = np.empty_like(ranking), 0
    for index in ranking:
        for earlier in kept[:count]:
            gap = centres[index] - centres[earlier]
            is_near = max(abs(gap.real), abs(gap.imag)) < sizes[index] + sizes[earlier]  # Spares most square roots.
            if is_near and overlaps(Similarity(gap, sizes[index]), Similarity(0j, sizes[earlier]), rule):
                break
        else:
            kept[count], count = index, count + 1
    return kept[:count]
