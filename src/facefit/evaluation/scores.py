"""Each face's errors, measured alike for all that are compared."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from facefit.datasets.dataset import Dataset
from facefit.datasets.labels import UNLABELLED
from facefit.errors import DatasetError
from facefit.evaluation import metrics
from facefit.evaluation.predicting import Predictions
from facefit.geometry.schemes import IBUG_68, PARTS, Scheme
from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Doubles

FAILURE = 10.0
"""The error, in percent or degrees, above which a face has failed, and up to which the AUC is taken."""


@dataclass(frozen=True, eq=False)
class Scores:
    """One model's or tool's predictions beside the truth. An error that cannot be measured is NaN."""

    name: str
    predictions: Predictions
    scheme: Scheme
    points: Points
    """In `scheme`, like `truth`."""
    truth: Points
    angle_errors: Doubles
    """(faces, 3) degrees of pitch, yaw and roll."""

    @property
    def _measures(self) -> dict[str, Callable[..., Doubles]]:
        measures: dict[str, Callable[..., Doubles]] = {"box": metrics.box_nme} if self.scheme.points else {}
        if self.scheme.left_eye:
            measures["inter-pupil"] = metrics.inter_pupil_nme
        if self.scheme.outer_eye_corners:
            measures["inter-ocular"] = metrics.inter_ocular_nme
        return measures

    @cached_property
    def errors(self) -> dict[str, Doubles]:
        """Each face's NME, by each normaliser that the scheme allows."""
        return {name: measure(self.points, self.truth, self.scheme) for name, measure in self._measures.items()}

    @property
    def main_errors(self) -> Doubles:
        """By the last normaliser; or of the pose, where no points are labelled."""
        return list(self.errors.values())[-1] if self.errors else self.angle_errors.mean(1)

    @property
    def main_unit(self) -> str:
        return f"{list(self.errors)[-1]} NME" if self.errors else "degrees"

    @property
    def outcomes(self) -> Doubles:
        """The main errors, with a missed face infinitely wrong."""
        return np.where(self.predictions.missed, np.inf, self.main_errors)

    def part_errors(self) -> dict[str, Doubles]:
        """The main errors over each part's points alone, as far as the scheme knows them."""
        errors = {}
        for name, members in PARTS.items() if self.scheme.ibug68 else ():
            is_member = np.isin(np.arange(self.scheme.points), np.take(self.scheme.ibug68, members))
            measure = list(self._measures.values())[-1]
            errors[name] = measure(np.where(is_member, self.points, UNLABELLED), self.truth, self.scheme)
        return errors


def compare(all_predictions: Sequence[Predictions], dataset: Dataset) -> list[Scores]:
    """Where schemes differ, everyone is measured on those of iBUG's points that all have."""
    scheme, truth = dataset.scheme, np.array([face.points for face in dataset.faces])
    pointed = [each for each in all_predictions if each.scheme.points and scheme.points]
    points = {each: each.points for each in pointed}
    if not all(_alike(each.scheme, scheme) for each in pointed):
        # Points with no meanings of their own are as many as the labels, and are taken to be the same.
        own = {each: each.scheme if each.scheme.ibug68 else scheme for each in pointed}
        shared = np.min([each.ibug68 for each in own.values()], axis=0) >= 0
        points = {each: np.where(shared, own[each].as_ibug(each.points), UNLABELLED) for each in pointed}
        scheme, truth = IBUG_68, scheme.as_ibug(truth)
    angles = np.array([np.full(3, np.nan) if face.angles is None else face.angles for face in dataset.faces])
    uses, all_scores = Counter(Path(each.name).name for each in all_predictions), []
    for each in all_predictions:
        short = Path(each.name).name
        name = short if short and uses[short] == 1 else each.name
        found = points.get(each, np.full(truth.shape, UNLABELLED))
        scores = Scores(name, each, scheme, found, truth, metrics.angle_errors(each.angles, angles))
        if each not in points and np.isnan(scores.angle_errors).all() and not each.missed.all():
            lacking = "angles" if scheme.points else "points"
            raise DatasetError(f"{each.name}: gives only {lacking}, and {dataset.path} has no true {lacking}")
        all_scores.append(scores)
    return all_scores


def _alike(one: Scheme, other: Scheme) -> bool:
    return one.points == other.points and (one.ibug68 == other.ibug68 or not (one.ibug68 and other.ibug68))
