"""A detector from photos with boxes: which photos are held out, and the thresholds that those choose."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from facefit.datasets.dataset import is_validation
from facefit.datasets.scenes import Scene
from facefit.detection.cascade import CascadeDetector
from facefit.detection.detector import Thresholds
from facefit.errors import DatasetError
from facefit.evaluation.detection import DetectionEvaluation
from facefit.evaluation.finds import LOWEST_LOGIT, Finds, scored_boxes
from facefit.io.images import read_picture
from facefit.models.loading import detector_path, load_aligner, model_card, read_detector
from facefit.pipeline.finder import FaceFinder
from facefit.runtime.progress import progress
from facefit.training.runs import Training
from facefit.training.scenes import Photo, kept_on_disk
from facefit.version import VERSION
lazy from facefit.training.networks.detector.training import DetectorTraining
lazy from facefit.training.networks.detector.views import SMALLEST_LABEL, Views

_LEAST_HELD_OUT = 20  # Faces.
_FULL_SIZE = 25_000  # With fewer faces than this, training is shorter in proportion.
_LEAST_SHARE, _FINE_TUNING_SHARE = 0.02, 0.2
_COST_OF_FALSE = 1.5  # A false positive is as bad as this many misses.
_SURE_MARGIN = 3.0


def _faces_in(scenes: Iterable[Scene]) -> int:
    return sum(int((~scene.ignored).sum()) for scene in scenes)


def _held_out(scenes: Sequence[Scene]) -> list[Scene]:
    """One photo in 16; or none, if those have too few faces to choose by, or nearly all of them."""
    chosen = [scene for scene in scenes if is_validation(scene.image)]
    return chosen if _LEAST_HELD_OUT <= _faces_in(chosen) <= _faces_in(scenes) / 2 else []


def detector_card(scenes: Sequence[Scene], run: Training, data: str, terms: str) -> dict[str, Any]:
    card = {"method": run.method, "facefit": VERSION, "seed": run.seed, "effort": run.effort}
    card |= {"data": [data, *([run.backgrounds.resolve().name] if run.backgrounds else [])], "faces": _faces_in(scenes)}
    count = len(_held_out(scenes))
    card["terms"] = terms
    card["validation"] = f"{count} held-out photos" if count else "its own training photos: too few to hold any out"
    if run.start_from is not None:
        card["derived_from"] = [model_card(detector_path(run.start_from))]
    return card


def train_detector(scenes: Sequence[Scene], run: Training, crops: Iterable[Photo] = ()) -> CascadeDetector:
    """`crops` are further faces, from landmark datasets."""
    parent = None if run.start_from is None else read_detector(run.start_from)
    validation, aligner = _held_out(scenes), load_aligner("default")
    training = [scene for scene in scenes if not (validation and is_validation(scene.image))]
    photos = (Photo.of_scene(scene, aligner) for scene in progress(training, "Reading photos"))
    views = Views(kept_on_disk(each for source in (photos, crops) for each in source))
    if not views.face_count:
        raise DatasetError(f"there is no face of {SMALLEST_LABEL} pixels or more to learn from")
    share = max(min(views.face_count / _FULL_SIZE, 1) * (_FINE_TUNING_SHARE if parent else 1), _LEAST_SHARE)
    detector = DetectorTraining(
        views, run.effort * share, run.seed, parent, run.backbone, run.checkpoint, run.device
    ).run()
    return replace(detector, thresholds=best_thresholds(detector, validation or training))


def best_thresholds(detector: CascadeDetector, scenes: Sequence[Scene]) -> Thresholds:
    """Where the faces found most outweigh the false positives. Few finds decide that, so near ties are averaged."""
    finder = FaceFinder(detector, load_aligner("default"))
    rows = [scored_boxes(finder, read_picture(scene.image)) for scene in progress(scenes, "Choosing a threshold")]
    result, logits = DetectionEvaluation.of(Finds("", rows), scenes), np.arange(LOWEST_LOGIT, 8, 0.05)
    curve = result.curve
    gains = np.nan_to_num(curve.recall) * result.faces - _COST_OF_FALSE * curve.false_per_photo * result.photos
    gains = np.append(0, gains)[np.searchsorted(-curve.scores, -logits)]
    accepted = round(float(softmax(gains / _COST_OF_FALSE) @ logits), 2)
    return Thresholds(accepted=accepted, sure=round(accepted + _SURE_MARGIN, 2))
