"""Training an ensemble: its two models, and the share of each."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from facefit.alignment.coupled.deep import DeepCascade
from facefit.alignment.ensemble import Ensemble
from facefit.alignment.heatmap import HeatmapModel
from facefit.training.faces import TrainingFaces
from facefit.training.networks import deep_cascade, heatmap
from facefit.training.runs import Training

_SHARES = (0.3, 0.4, 0.5, 0.6, 0.7)


def train(faces: TrainingFaces, run: Training) -> Ensemble:
    own = replace(run, checkpoint=run.checkpoint and Path(f"{run.checkpoint}.cascade"))
    return best_ensemble(heatmap.train(faces, run), deep_cascade.train(faces, own), faces)


def best_ensemble(first: HeatmapModel, cascade: DeepCascade, faces: TrainingFaces) -> Ensemble:
    def error(model: Ensemble) -> float:
        boxes = [faces.shape.tight_frame_of(each.points) for each in faces.validation]
        pairs = zip(faces.validation, boxes, strict=True)
        return float(
            np.mean([np.abs(model.fit_box(each.image, box).points - each.points) / box.size for each, box in pairs])
        )

    return min((Ensemble(cascade.shape, first, cascade, share) for share in _SHARES), key=error)
