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


def overlaps(one: Similarity, other: Similarity, rule: Overlap = SAME_FACE) -> bool:
    return _is_overlap(one.centre - other.centre, one.size, other.size, rule)


@portable
def _is_overlap(gap: complex, size: float, other_size: float, rule: Overlap) -> bool:
    smaller, larger = min(size, other_size), max(size, other_size)
    reach = rule.of_smaller * smaller + rule.of_larger * larger
    return larger < rule.max_size_ratio * smaller and gap.real**2 + gap.imag**2 < reach**2


@kernel
def nms(centres: Points, axes: Points, logits: Doubles, ranking: Array, min_logit: float, rule: Overlap) -> Array:
    """Those of the ranked boxes that are likely, and overlap no better one which is itself kept."""
    kept, sizes, count = np.empty_like(ranking), np.empty(len(ranking)), 0
    for index in ranking:
        if not logits[index] > min_logit:
            break
        size = abs(axes[index])
        for earlier in range(count):
            if _is_overlap(centres[index] - centres[kept[earlier]], size, sizes[earlier], rule):
                break
        else:
            kept[count], sizes[count], count = index, size, count + 1
    return kept[:count]
