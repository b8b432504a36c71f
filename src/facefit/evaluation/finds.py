"""What a detector finds in each scene: from running it, or from another tool's files."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from facefit.datasets.predictions import by_image, read_predictions
from facefit.datasets.scenes import Scene
from facefit.detection.cascade import CascadeDetector
from facefit.errors import DatasetError
from facefit.geometry.similarity import bounds
from facefit.imaging.picture import Picture
from facefit.io.images import read_colours, read_picture
from facefit.models.loading import is_detector
from facefit.pipeline.analyzer import Analyzer
from facefit.pipeline.finder import FaceFinder
from facefit.runtime.kernel import Doubles
from facefit.runtime.progress import progress

LOWEST_LOGIT = -3.0
"""Down to which a detector's curve is followed."""


@dataclass(frozen=True, eq=False)
class Finds:
    name: str
    rows: list[Doubles]
    """For each scene, (N, 5): a box and its score."""
    threshold: float = -np.inf
    """The score above which the tool reports a face."""
    milliseconds: float = np.nan
    """The mean time for a photo, on one thread."""


def run_detector(model: str, scenes: Sequence[Scene], min_face: float | None) -> Finds:
    """A detector's file with the default landmarks, or a landmark model with the bundled detector."""
    aligner, detector = ("default", model) if is_detector(model) else (model, "default")
    analyzer = Analyzer(aligner, threads=1, min_face=min_face, detector=detector)
    rows, seconds = [], 0.0
    for scene in progress(scenes, "Finding faces", transient=True):
        image = read_colours(scene.image)
        rows.append(scored_boxes(analyzer.finder, read_picture(image)))
        if len(rows) == 1:
            analyzer(image)  # Loading the kernels is not timed.
        begun = time.perf_counter()
        analyzer(image)
        seconds += time.perf_counter() - begun
    return Finds(model, rows, analyzer.finder.detector.thresholds.accepted, 1000 * seconds / len(scenes))


def scored_boxes(finder: FaceFinder, picture: Picture) -> Doubles:
    """(N, 5): the box around each face's landmarks and its logit, for faces well under the threshold too."""
    assert isinstance(finder.detector, CascadeDetector)
    detector = replace(finder.detector, thresholds=replace(finder.detector.thresholds, accepted=LOWEST_LOGIT))
    faces = replace(finder, detector=detector).verify(picture.pyramid, detector.detect(picture, finder.min_face))
    return np.reshape([[*bounds(each.fit.points), each.logit] for each in faces], (-1, 5))


def read_finds(path: Path, scenes: Sequence[Scene], root: Path) -> Finds:
    """Another tool's boxes, or the boxes around its points."""
    predictions = read_predictions(path, accept_boxes=True)
    if not len(predictions[0].points):
        raise DatasetError(f"{path}: has neither boxes nor points")
    found = by_image(predictions, path, [scene.image for scene in scenes], root)
    rows = ([[*bounds(each.points), each.score] for each in found.get(scene.image, ())] for scene in scenes)
    return Finds(str(path), [np.reshape(each, (-1, 5)) for each in rows])
