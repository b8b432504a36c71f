"""How well a detector finds the labelled faces: recall, false positives and average precision."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit.datasets.scenes import Scene
from facefit.evaluation.finds import Finds
from facefit.evaluation.metrics import Interval, mean_of, share_of
from facefit.runtime.kernel import Array, Doubles

SMALLEST_COUNTED = 24
"""By default, the width in pixels of the smallest face that must be found."""

_REACH, _SIZE_RATIO = 0.6, 2.0
_SMALLEST_FALSE = 5 / 6  # Of the smallest counted face. A smaller find may be one that the labellers passed over.
_IGNORED, _FALSE = -2, -1


class Mistake(NamedTuple):
    image: Path
    box: Doubles


class Curve(NamedTuple):
    """The figures if only finds of at least each score are kept, from the highest score down."""

    scores: Doubles
    recall: Doubles
    precision: Doubles
    false_per_photo: Doubles

    def recall_at(self, false_per_photo: float) -> float:
        """The most that is found with no more false positives than this."""
        return float(self.recall[self.false_per_photo <= false_per_photo].max(initial=0))


@dataclass(frozen=True)
class DetectionEvaluation:
    """One detector's or tool's results on some photos, at its own threshold. What cannot be measured is NaN."""

    photos: int
    faces: int
    """Those that count: wide enough, and not marked to ignore."""
    recall: Interval
    false_per_photo: Interval
    average_precision: float
    """The area under the interpolated precision-recall curve, from 0 to 1."""
    milliseconds: float
    """The mean time for a photo with its landmarks, on one thread."""
    curve: Curve = field(repr=False)
    missed: list[Mistake] = field(repr=False)
    """The largest first."""
    false: list[Mistake] = field(repr=False)
    """The surest first."""

    @classmethod
    def of(cls, finds: Finds, scenes: Sequence[Scene], min_face: float = SMALLEST_COUNTED) -> DetectionEvaluation:
        scores, outcomes, missed, false, counts = [], [], [], [], []
        for scene, rows in zip(scenes, finds.rows, strict=True):
            rows = rows[np.argsort(-rows[:, 4], kind="stable")]
            counted = ~scene.ignored & (scene.boxes[:, 2] - scene.boxes[:, 0] >= min_face)
            labels, reported = _match(rows[:, :4], scene.boxes, counted, min_face), rows[:, 4] > finds.threshold
            unfound = np.setdiff1d(np.flatnonzero(counted), labels[reported])
            missed += [Mistake(scene.image, box) for box in scene.boxes[unfound]]
            false += [(row[4], Mistake(scene.image, row[:4])) for row in rows[reported & (labels == _FALSE)]]
            counts.append((counted.sum(), (reported & (labels == _FALSE)).sum()))
            scores.append(rows[labels != _IGNORED, 4])
            outcomes.append(labels[labels != _IGNORED] != _FALSE)
        of_faces, of_false = np.array(counts).T
        faces = int(of_faces.sum())
        curve = _curve(np.concatenate(scores), np.concatenate(outcomes), faces, len(scenes))
        best_precision = np.maximum.accumulate(curve.precision[::-1])[::-1]
        return cls(
            len(scenes),
            faces,
            share_of(np.arange(faces) >= len(missed)),
            mean_of(of_false.astype(np.float64)).within(0, np.inf),
            float(np.diff(curve.recall, prepend=0) @ best_precision) if faces else np.nan,
            finds.milliseconds,
            curve,
            sorted(missed, key=lambda each: each.box[0] - each.box[2]),
            [mistake for _, mistake in sorted(false, key=lambda each: -each[0])],
        )


def _match(found: Doubles, truth: Doubles, counted: Array, min_face: float) -> Array:
    """For each box, best first, the label that it takes; or whether it is false or does not count.

    Detectors frame a face differently, so overlap is judged loosely, by centres and sizes. A label is found only once.
    """
    centres, sides = (truth[:, :2] + truth[:, 2:]) / 2, truth[:, 2:] - truth[:, :2]
    is_free, labels = np.ones(len(truth), np.bool_), np.empty(len(found), np.int64)
    for index, box in enumerate(found):
        size = np.mean(box[2:] - box[:2])
        gaps, ratios = (np.abs((box[:2] + box[2:]) / 2 - centres) / sides).max(1), size / sides.mean(1)
        near = np.flatnonzero(is_free & (gaps <= _REACH) & (ratios <= _SIZE_RATIO) & (ratios >= 1 / _SIZE_RATIO))
        if len(near):
            label = near[gaps[near].argmin()]
            is_free[label], labels[index] = False, label if counted[label] else _IGNORED
        else:
            labels[index] = _FALSE if size >= _SMALLEST_FALSE * min_face else _IGNORED
    return labels


def _curve(scores: Doubles, is_true: Array, faces: int, photos: int) -> Curve:
    order = np.argsort(-scores, kind="stable")
    scores, true, false = scores[order], np.cumsum(is_true[order]), np.cumsum(~is_true[order])
    last = np.diff(scores, append=-np.inf) < 0  # No threshold parts equal scores.
    return Curve(scores[last], true[last] / (faces or np.nan), (true / (true + false))[last], false[last] / photos)
