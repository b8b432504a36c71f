"""Each face's errors, measured alike for all that are compared."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from facefit.compute.kernel import Doubles
from facefit.errors import DatasetError
from facefit.evaluation import metrics
from facefit.evaluation.answers import Answers, Boxes, run_model
from facefit.geometry.placement import Points
from facefit.geometry.schemes import GROUPS, IBUG_68, Scheme
from facefit.io.datasets import Dataset
from facefit.io.labels import UNLABELLED

FAILURE = 10.0
"""The error, in percent or degrees, above which a face has failed, and up to which the curve's area is taken."""
PARTS = {
    "jaw": GROUPS["jaw"],
    "brows": GROUPS["right_brow"] + GROUPS["left_brow"],
    "nose": GROUPS["nose"],
    "eyes": GROUPS["right_eye"] + GROUPS["left_eye"],
    "mouth": GROUPS["mouth"],
}


@dataclass(frozen=True, eq=False)
class Scores:
    """One model's or tool's answers beside the truth. An error that cannot be measured is NaN."""

    name: str
    answers: Answers
    scheme: Scheme
    points: Points
    """In `scheme`, like `truth`."""
    truth: Points
    angle_errors: Doubles
    """(faces, 3) degrees of pitch, yaw and roll."""

    @property
    def _measures(self) -> dict[str, Callable[..., Doubles]]:
        measures: dict[str, Callable[..., Doubles]] = {"box size": metrics.error_by_box} if self.scheme.points else {}
        if self.scheme.left_eye:
            measures["pupils"] = metrics.error_by_pupils
        if self.scheme.outer_eye_corners:
            measures["outer eyes"] = metrics.error_by_outer_eyes
        return measures

    @cached_property
    def errors(self) -> dict[str, Doubles]:
        """Each face's error, by each normaliser that the scheme allows."""
        return {name: measure(self.points, self.truth, self.scheme) for name, measure in self._measures.items()}

    @property
    def main_errors(self) -> Doubles:
        """By the last normaliser; or of the pose, where no points are labelled."""
        return [self.angle_errors.mean(1), *self.errors.values()][-1]

    @property
    def main_unit(self) -> str:
        return ["degrees", *(f"% of {name}" for name in self.errors)][-1]

    @property
    def outcomes(self) -> Doubles:
        """The main errors, with a missed face infinitely wrong."""
        return np.where(self.answers.missed, np.inf, self.main_errors)

    def part_errors(self) -> dict[str, Doubles]:
        """The main errors over each part's points alone, as far as the scheme knows them."""
        errors = {}
        for name, members in PARTS.items() if self.scheme.ibug68 else ():
            is_member = np.isin(np.arange(self.scheme.points), np.take(self.scheme.ibug68, members))
            measure = list(self._measures.values())[-1]
            errors[name] = measure(np.where(is_member, self.points, UNLABELLED), self.truth, self.scheme)
        return errors


def compare(all_answers: Sequence[Answers], dataset: Dataset) -> list[Scores]:
    """Where schemes differ, everyone is measured on those of iBUG's points that all have."""
    scheme, truth = dataset.scheme, np.array([face.points for face in dataset.faces])
    pointed = [each for each in all_answers if each.scheme.points and scheme.points]
    points = {each: each.points for each in pointed}
    if not all(_alike(each.scheme, scheme) for each in pointed):
        # Points with no meanings of their own are as many as the labels, and are taken to be the same.
        own = {each: each.scheme if each.scheme.ibug68 else scheme for each in pointed}
        shared = np.min([each.ibug68 for each in own.values()], axis=0) >= 0
        points = {each: np.where(shared, own[each].as_ibug(each.points), UNLABELLED) for each in pointed}
        scheme, truth = IBUG_68, scheme.as_ibug(truth)
    angles = np.array([np.full(3, np.nan) if face.angles is None else face.angles for face in dataset.faces])
    uses, all_scores = Counter(Path(each.name).name for each in all_answers), []
    for each in all_answers:
        name = short if (short := Path(each.name).name) and uses[short] == 1 else each.name
        found = points.get(each, np.full(truth.shape, UNLABELLED))
        scores = Scores(name, each, scheme, found, truth, metrics.angle_errors(each.angles, angles))
        if each not in points and np.isnan(scores.angle_errors).all() and not each.missed.all():
            lacking = "angles" if scheme.points else "points"
            raise DatasetError(f"{each.name}: gives only {lacking}, and {dataset.path} has no true {lacking}")
        all_scores.append(scores)
    return all_scores


def score(model: str, dataset: Dataset, boxes: Boxes = Boxes.DATASET) -> Scores:
    return compare([run_model(model, dataset, boxes)], dataset)[0]


def _alike(one: Scheme, other: Scheme) -> bool:
    return one.points == other.points and (one.ibug68 == other.ibug68 or not (one.ibug68 and other.ibug68))
