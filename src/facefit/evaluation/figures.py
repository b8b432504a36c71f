"""The numbers that sum up each model's errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from facefit.datasets.dataset import Dataset
from facefit.datasets.labels import ANGLES, DIFFICULTIES
from facefit.evaluation.metrics import Interval, known_mean, mean_of, share_of
from facefit.evaluation.scores import FAILURE, Scores
from facefit.runtime.kernel import Array


@dataclass(frozen=True)
class Figures:
    """One model's or tool's results on some faces. What cannot be measured is NaN."""

    faces: int
    missed: int
    """Faces with no prediction. They count as failures and add nothing to the AUC, but have no error to average."""
    nme: dict[str, float]
    """The normalised mean error in percent: "box", "inter-pupil" and "inter-ocular", as far as the scheme allows."""
    error: Interval
    """The last of those; or the pose's in degrees, where no points are labelled. All further errors are such."""
    auc: Interval
    """The area under the cumulative error curve up to 10, from 0 to 1."""
    failure_rate: Interval
    """The share of faces beyond 10."""
    difference: Interval
    """The error less that of the first model in the comparison, face by face."""

    @classmethod
    def of(cls, scores: Scores, first: Scores, chosen: Array, /, **more: Any) -> Self:
        outcomes = scores.outcomes[chosen]
        if (
            np.isnan(scores.main_errors).all() and not scores.predictions.missed.all()
        ):  # It does not give what is measured.
            outcomes = outcomes[:0]
        return cls(
            int(chosen.sum()),
            int(scores.predictions.missed[chosen].sum()),
            {name: float(known_mean(errors[chosen])) for name, errors in scores.errors.items()},
            mean_of(scores.main_errors[chosen]).within(0, np.inf),
            mean_of(1 - np.minimum(outcomes / FAILURE, 1)).within(0, 1),
            share_of(outcomes[~np.isnan(outcomes)] > FAILURE),
            mean_of((scores.main_errors - first.main_errors)[chosen]),
            **more,
        )


@dataclass(frozen=True)
class Evaluation(Figures):
    """The `Figures` on a whole dataset, with their breakdowns."""

    by_split: dict[str, Figures]
    """Empty if the dataset has only one."""
    by_difficulty: dict[str, Figures]
    by_part: dict[str, Interval]
    pose: dict[str, Interval]
    """The mean absolute error in degrees of "pitch", "yaw" and "roll", and their "mean"."""
    milliseconds: float
    """The median time for a face, on one thread."""
    megabytes: float
    """Of the model's file."""
    scores: Scores = field(repr=False)
    """Each face's points and errors."""


def evaluations(all_scores: Sequence[Scores], dataset: Dataset) -> dict[str, Evaluation]:
    splits, difficulties, first = _splits(dataset), _difficulties(dataset), all_scores[0]
    results = {}
    for scores in all_scores:
        angles = dict(zip(ANGLES, scores.angle_errors.T, strict=True)) | {"mean": scores.angle_errors.mean(1)}
        results[scores.name] = Evaluation.of(
            scores,
            first,
            np.ones(len(dataset.faces), np.bool_),
            by_split={name: Figures.of(scores, first, chosen) for name, chosen in splits.items()},
            by_difficulty={name: Figures.of(scores, first, chosen) for name, chosen in difficulties.items()},
            by_part={name: mean_of(errors) for name, errors in scores.part_errors().items()},
            pose={name: mean_of(errors) for name, errors in angles.items()},
            milliseconds=scores.predictions.milliseconds,
            megabytes=scores.predictions.megabytes,
            scores=scores,
        )
    return results


def _splits(dataset: Dataset) -> dict[str, Array]:
    """The largest first."""
    splits = np.array([face.split or "" for face in dataset.faces])
    names = sorted(set(splits.tolist()), key=lambda name: (-np.count_nonzero(splits == name), name))
    return {name: splits == name for name in names if len(names) > 1}


def _difficulties(dataset: Dataset) -> dict[str, Array]:
    kinds = {name: np.array([name in face.difficulties for face in dataset.faces]) for name in DIFFICULTIES.values()}
    is_hard = np.any(list(kinds.values()), axis=0)
    return {name: chosen for name, chosen in ({"none": ~is_hard} | kinds).items() if is_hard.any() and chosen.any()}
