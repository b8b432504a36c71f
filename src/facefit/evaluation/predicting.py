"""A prediction for each labelled face: from running a model, or from another tool's files."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

import numpy as np

from facefit.datasets.dataset import Dataset
from facefit.datasets.labels import UNLABELLED, LabelledFace, as_displayed
from facefit.datasets.predictions import by_image, read_predictions
from facefit.datasets.scheme_files import scheme_beside
from facefit.detection.overlap import overlaps
from facefit.errors import DatasetError
from facefit.geometry.assignment import assign
from facefit.geometry.schemes import Scheme
from facefit.geometry.similarity import Points, Similarity, as_points, bounds
from facefit.io.images import read_pyramid
from facefit.models.loading import model_path
from facefit.pipeline.analyzer import Analyzer
from facefit.runtime.kernel import Array, Doubles
from facefit.runtime.progress import progress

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
class Predictions:
    """A row for each of a dataset's faces, which is NaN where the face was missed."""

    name: str
    scheme: Scheme
    points: Points
    angles: Doubles
    """Pitch, yaw and roll."""
    confidences: Doubles
    milliseconds: float = np.nan
    """The median time for a face, on one thread."""
    megabytes: float = np.nan

    @property
    def missed(self) -> Array:
        return np.asarray(np.isnan(self.points).all(1) & np.isnan(self.angles).all(1))


def run_model(model: str, dataset: Dataset, boxes: Boxes) -> Predictions:
    analyzer = Analyzer(model, threads=1)
    _check_comparable(analyzer.scheme, dataset, f"the model {model}")
    (points, angles), confidences, seconds = _blank(dataset, analyzer.scheme), np.zeros(len(dataset.faces)), []
    for image, rows in progress(list(_rows_by_image(dataset).items()), "Fitting", transient=True):
        luma, labelled = read_pyramid(image).luma, [dataset.faces[row] for row in rows]
        starts = None if boxes is Boxes.DETECTOR else [_start(face, boxes) for face in labelled]
        begun = time.perf_counter()
        faces = analyzer(luma, starts)
        seconds.append((time.perf_counter() - begun) / len(rows))
        pairs = dict(enumerate(range(len(rows)))) if starts else _pair(labelled, [face.box for face in faces])
        for row, face in ((rows[own], faces[found]) for own, found in pairs.items()):
            points[row], confidences[row] = as_points(face.landmarks), face.confidence
            angles[row] = (face.pose.pitch, face.pose.yaw, face.pose.roll) if face.pose else np.nan
    cost = 1000 * float(np.median(seconds)), model_path(model).stat().st_size / 1e6
    return Predictions(model, analyzer.scheme, points, angles, confidences, *cost)


def match_predictions(path: Path, dataset: Dataset) -> Predictions:
    """Another tool's predictions, each given to the labelled face that it lies on."""
    predictions, rows_by_image = read_predictions(path), _rows_by_image(dataset)
    count = len(predictions[0].points)
    scheme = scheme_beside(path, count, dataset.scheme) if count else Scheme(0)
    _check_comparable(scheme, dataset, str(path))
    root = dataset.path if dataset.path.is_dir() else dataset.path.parent
    found = by_image(predictions, path, list(rows_by_image), root)
    points, angles = _blank(dataset, scheme)
    for image, own in found.items():
        rows = rows_by_image[image]
        own = [
            each._replace(points=as_displayed(each.labels, image, scheme).points) if each.labels else each
            for each in own
        ]
        if not count and (len(rows) > 1 or len(own) > 1):
            raise DatasetError(f"{own[0].place}: has no points to tell which face in {image.name} it is for")
        pairs = _pair([dataset.faces[row] for row in rows], [bounds(each.points) for each in own]) if count else {0: 0}
        for labelled, predicted in pairs.items():
            points[rows[labelled]], angles[rows[labelled]] = own[predicted].points, own[predicted].angles
    matched = Predictions(str(path), scheme, points, angles, np.full(len(points), np.nan))
    if matched.missed.all():
        raise DatasetError(f"{path}: no prediction lies on a labelled face; are its points in pixels?")
    return matched


def _check_comparable(own: Scheme, dataset: Dataset, name: str) -> None:
    theirs = dataset.scheme
    if own.points and theirs.points not in (0, own.points) and not (own.ibug68 and theirs.ibug68):
        advice = "a scheme.json can say which are iBUG's"
        raise DatasetError(f"{dataset.path}: has {theirs.points} points, and {name} has {own.points}; {advice}")


def _blank(dataset: Dataset, scheme: Scheme) -> tuple[Points, Doubles]:
    return np.full((len(dataset.faces), scheme.points), UNLABELLED), np.full((len(dataset.faces), 3), np.nan)


def _rows_by_image(dataset: Dataset) -> dict[Path, list[int]]:
    rows = defaultdict(list)
    for row, face in enumerate(dataset.faces):
        rows[face.image].append(row)
    return rows


def _start(face: LabelledFace, boxes: Boxes) -> Doubles:
    tight = face.tight_box
    if boxes is Boxes.LOOSE:
        return tight + _LOOSENESS * np.tile(tight[2:] - tight[:2], 2) * (-1, -1, 1, 1)
    return face.box if boxes is Boxes.DATASET and face.box is not None else tight


def _pair(labelled: Sequence[LabelledFace], boxes: Sequence[Doubles]) -> dict[int, int]:
    """For each labelled face that was found, which box is its."""
    truths = np.array([face.tight_box for face in labelled])
    distances = np.abs(truths[:, None] - np.reshape(boxes, (-1, 4))).sum(2)
    found = list(map(Similarity.of_box, boxes))
    is_same = [[overlaps(truth, box) for box in found] for truth in map(Similarity.of_box, truths)]
    return assign(np.where(is_same, distances, np.inf))
