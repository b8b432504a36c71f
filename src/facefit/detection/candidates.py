"""Many possible faces at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from facefit.detection.overlap import Overlap, nms
from facefit.geometry.similarity import Points, Similarity
from facefit.runtime.kernel import Array, Doubles

LENIENT_NMS, STRICT_NMS = Overlap(0.15, 0.15, 2.5), Overlap(0.25, 0.25, 2.5)
"""For rough boxes, which may yet turn out to be neighbouring faces, and for final ones."""


class Candidates(NamedTuple):
    """Boxes and their logits, as parallel arrays."""

    centres: Points
    axes: Points
    logits: Doubles

    @classmethod
    def of(cls, boxes: Sequence[Similarity]) -> Candidates:
        centres, axes = np.array(boxes, np.complex128).reshape(-1, 2).T.copy()
        return cls(centres, axes, np.zeros(len(boxes)))

    @classmethod
    def joined(cls, parts: Sequence[Candidates]) -> Candidates:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def boxes(self) -> list[Similarity]:
        return list(map(Similarity, self.centres.tolist(), self.axes.tolist(), strict=True))

    def take(self, chosen: Array | slice) -> Candidates:
        return Candidates(self.centres[chosen], self.axes[chosen], self.logits[chosen])

    def after_nms(self, min_logit: float, rule: Overlap) -> Candidates:
        """The likely ones, best first."""
        if not len(self.logits):
            return self
        ranking = (-self.logits).argsort(kind="stable")
        return self.take(nms(*self, ranking, min_logit, rule))


NO_CANDIDATES = Candidates.of([])
