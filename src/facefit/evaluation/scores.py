"""Running a model over labelled faces, and summing up its errors."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from facefit.analyzer import Analyzer
from facefit.compute.kernel import Array, Doubles
from facefit.errors import DatasetError
from facefit.evaluation import metrics
from facefit.faces import Face
from facefit.finding import same_face
from facefit.geometry.placement import Placement, Points, as_points, bounds
from facefit.geometry.schemes import IBUG_68, Scheme
from facefit.io.datasets import Dataset
from facefit.io.images import read_pyramid
from facefit.io.labels import LabelledFace
from facefit.loading import model_path

FAILURE = 10.0
"""The error, in percent, above which a face has failed, and up to which the curve's area is taken."""
_LOOSENESS = 0.15  # Of a tight box, added on each side.


class Boxes(StrEnum):
    """Where fits start."""

    DATASET = "dataset"
    """The dataset's own boxes, or tight ones where it has none."""
    TIGHT = "tight"
    LOOSE = "loose"
    DETECTOR = "detector"
    """facefit's detector. A face that it misses is counted as missed, and has no error."""


@dataclass(frozen=True, eq=False)
class Scores:
    """One model's answers on a dataset, in a scheme that both have. A missed face is all NaN."""

    name: str
    scheme: Scheme
    points: Points
    truth: Points
    confidences: Doubles
    milliseconds: float
    """The median CPU time for a face."""
    megabytes: float

    @property
    def errors(self) -> dict[str, Doubles]:
        """Each face's error, by each normaliser that the scheme allows; the last is the main one."""
        measures: dict[str, Callable[..., Doubles]] = {"box size": metrics.error_by_box}
        if self.scheme.left_eye:
            measures["pupils"] = metrics.error_by_pupils
        if self.scheme.outer_eye_corners:
            measures["outer eyes"] = metrics.error_by_outer_eyes
        return {name: measure(self.points, self.truth, self.scheme) for name, measure in measures.items()}

    @property
    def main_errors(self) -> Doubles:
        return list(self.errors.values())[-1]

    @property
    def missed(self) -> Array:
        return np.asarray(np.isnan(self.points).all(1))


def score(model: str, dataset: Dataset, boxes: Boxes, after_each: Callable[[], None] = lambda: None) -> Scores:
    analyzer = Analyzer(model, threads=1)
    own, theirs = analyzer.scheme, dataset.scheme
    if own.points != theirs.points and not (own.ibug68 and theirs.ibug68):
        raise DatasetError(f"{dataset.path}: has {theirs.points} points, and the model {model} has {own.points}")
    found, seconds = [], []
    for face in dataset.faces:
        luma, tight = read_pyramid(face.image).luma, bounds(face.points[~np.isnan(face.points)])
        begun = time.process_time()
        if boxes is Boxes.DETECTOR:
            found.append(_nearest(analyzer(luma), tight))
        else:
            found.append(analyzer(luma, [_start(face, tight, boxes)])[0])
        seconds.append(time.process_time() - begun)
        after_each()
    points = np.array([as_points(face.landmarks) if face else np.full(own.points, np.nan + 0j) for face in found])
    truth = np.array([face.points for face in dataset.faces])
    if own.points != theirs.points:  # Compared on iBUG's points, as far as both have them.
        points, truth = np.array(list(map(own.as_ibug, points))), np.array(list(map(theirs.as_ibug, truth)))
        theirs = IBUG_68
    confidences = np.array([face.confidence if face else 0 for face in found])
    size = model_path(model).stat().st_size / 1e6
    return Scores(Path(model).name, theirs, points, truth, confidences, 1000 * float(np.median(seconds)), size)


def _start(face: LabelledFace, tight: Doubles, boxes: Boxes) -> Doubles:
    if boxes is Boxes.LOOSE:
        return tight + _LOOSENESS * np.tile(tight[2:] - tight[:2], 2) * (-1, -1, 1, 1)
    return face.box if boxes is Boxes.DATASET and face.box is not None else tight


def _nearest(faces: Iterable[Face], tight: Doubles) -> Face | None:
    truth = Placement.of_box(tight)
    near = [face for face in faces if same_face(Placement.of_box(face.box), truth)]
    return min(near, key=lambda face: np.abs(face.box - tight).sum(), default=None)


def summary(all_scores: list[Scores], dataset: Dataset) -> list[dict[str, str]]:
    """A row for each model on each split, and on all faces."""
    splits = np.array([face.split or "" for face in dataset.faces])
    names = sorted(set(splits), key=lambda name: -np.count_nonzero(splits == name))
    subsets = {str(name): splits == name for name in names if len(names) > 1} | {"all": np.ones(len(splits), np.bool_)}
    rows = []
    for scores in all_scores:
        errors = scores.errors
        for name, chosen in subsets.items():
            row = {"model": scores.name, "split": name, "faces": str(chosen.sum())}
            if any(each.missed.any() for each in all_scores):
                row["missed"] = str(scores.missed[chosen].sum())
            row |= {f"% of {by}": f"{metrics.known_mean(values[chosen]):.2f}" for by, values in errors.items()}
            main = np.where(scores.missed, np.inf, scores.main_errors)[chosen]
            main = main[~np.isnan(main)]
            row["area"] = f"{metrics.known_mean(1 - np.minimum(main / FAILURE, 1)):.3f}"
            row["failed"] = f"{metrics.known_mean(main > FAILURE):.1%}"
            rows.append(row | {"ms": f"{scores.milliseconds:.2f}", "MB": f"{scores.megabytes:.1f}"})
    return rows
