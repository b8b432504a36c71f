"""Calibrating each point's expected error on validation faces."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import optimize

from facefit.alignment.aligner import Aligner
from facefit.alignment.uncertainty import NO_ESTIMATE, ErrorModel, error_features
from facefit.imaging.glare import without_glare
from facefit.runtime.kernel import Array, Doubles
from facefit.runtime.progress import progress
from facefit.synthesis.subjects import PoseRange
from facefit.synthesis.views import Augmentation
from facefit.training.examples import Examples
from facefit.training.faces import TrainingFaces

_AUGMENTATION = Augmentation(occluded=0.15, degraded=0.4, hard=0.25)
_PENALTY = 1e-3


def with_error_model(model: Any, faces: TrainingFaces, seed: int) -> Any:
    return replace(model, shape=replace(model.shape, error_model=train_error_model(model, faces, seed)))


def train_error_model(model: Aligner, faces: TrainingFaces, seed: int) -> ErrorModel:
    examples = Examples(faces, 0.15, PoseRange(), _AUGMENTATION, small_share=0.3)
    stream = examples.stream(faces.validation, np.random.default_rng(seed), starts=1)
    features, errors = [], []
    for _ in progress(range(min(20 * len(faces.validation), 2500)), "Uncertainty"):
        example = next(stream)
        fit = model.fit_box(without_glare(example.image, example.start), example.start)
        size, visibility = (
            model.shape.frame_of(fit.points).size,
            model.shape.visibility_of(fit.points, fit.parameters, fit.visibility),
        )
        features.append(
            error_features(size, fit.confidence, visibility, NO_ESTIMATE if fit.errors is None else fit.errors)
        )
        errors.append(np.where(example.labelled, np.minimum(np.abs(fit.points - example.points) / size, 1), np.nan))
    return ErrorModel(*_gamma_regression(np.array(features), np.array(errors)))


def _gamma_regression(features: Array, errors: Array) -> tuple[Doubles, Doubles]:
    """A bias for each point, and shared weights. Unlike least squares on the logs, it predicts the mean."""
    is_known, count = ~np.isnan(errors), errors.shape[1]
    errors, means, usual = np.nan_to_num(errors), features.mean(0), np.log(np.nanmean(errors) + 1e-9)
    features = features - means

    def cost(solution: Doubles) -> tuple[float, Doubles]:
        logs = usual + solution[:count] + features @ solution[count:]
        ratios = errors * np.exp(-logs)
        slopes = is_known * (1 - ratios) / is_known.sum()
        penalties = _PENALTY * solution / np.where(np.arange(len(solution)) < count, count, 1)
        gradient = np.append(slopes.sum(0), np.tensordot(slopes, features, 2))
        return float((ratios + logs)[is_known].mean() + penalties @ solution / 2), gradient + penalties

    solution = optimize.minimize(cost, np.zeros(count + features.shape[2]), jac=True, method="L-BFGS-B").x
    return usual + solution[:count] - means @ solution[count:], solution[count:]
