"""Drawing faces to learn from, with rare kinds more often than they occur."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from facefit.geometry.schemes import PARTS
from facefit.geometry.similarity import Similarity
from facefit.morphable.model import YAW
from facefit.runtime.kernel import Doubles
from facefit.synthesis.subjects import Subject

_LARGE_FACE = 64  # Pixels. A smaller one teaches less about fine detail.
_PROFILE = np.radians(45)


@dataclass(frozen=True, eq=False)
class SubjectPool:
    subjects: Sequence[Subject]
    shares: Doubles
    """Cumulative."""

    @classmethod
    def of(cls, labelled: Sequence[Subject], pseudo_labelled: Sequence[Subject], pseudo_share: float) -> SubjectPool:
        parts = (labelled, 1 - pseudo_share), (pseudo_labelled, pseudo_share)
        weights = [(np.array([_weight(each) for each in part]), share) for part, share in parts if part]
        shares = np.cumsum(np.concatenate([share * each / each.sum() for each, share in weights]))
        return cls([*labelled, *pseudo_labelled], shares[:-1] / shares[-1])

    def draw(self, rng: Generator) -> Subject:
        return self.subjects[int(self.shares.searchsorted(rng.random()))]


def _weight(subject: Subject) -> float:
    size = Similarity.around(subject.points, 0).size
    weight = min(size / _LARGE_FACE, 1) ** 2
    if not subject.scheme.is_ibug:
        return weight
    points, seen = subject.points, np.ones(68) if subject.visibility is None else subject.visibility
    is_profile = subject.parameters is not None and abs(subject.parameters[YAW]) > _PROFILE
    eyes_in_view = seen[list(PARTS["eyes"])].mean() > 0.5
    has_wide_mouth = abs(points[66] - points[62]) > 0.14 * size
    has_shut_eyes = eyes_in_view and np.abs(points[[37, 38, 43, 44]] - points[[41, 40, 47, 46]]).mean() < 0.025 * size
    is_covered = not is_profile and seen[17:].mean() < 0.85
    return float(weight * (1 + 2.5 * has_wide_mouth + 2.5 * has_shut_eyes + is_covered + 0.5 * is_profile))
