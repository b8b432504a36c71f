"""Models by bundled name or by path."""

import os
from collections.abc import Mapping
from copy import deepcopy
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from facefit.alignment.aligner import Aligner
from facefit.detection.cascade import CascadeDetector
from facefit.detection.detector import Detector
from facefit.detection.external import DetectorFunction, as_detector
from facefit.errors import ModelError, cause_of
from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.models.files import BUNDLED, read_model, write_model
from facefit.models.registry import METHODS
from facefit.morphable.fitting import fit_parameters
from facefit.morphable.mesh import HeadMesh
from facefit.morphable.rig import Rig
from facefit.tracking.identity import EmbeddingModel

ModelName = str | os.PathLike[str]

BUNDLED_NAMES = ("default", "accurate", "ccr")

_DETECTOR = {"detector": CascadeDetector}


def model_path(model: ModelName) -> Path:
    if model in BUNDLED_NAMES:
        return BUNDLED / f"{model}.facefit"
    if not Path(model).exists():
        raise ModelError(f"{model}: no such file, and not a bundled model ({', '.join(BUNDLED_NAMES)})")
    return Path(model)


def load_aligner(model: ModelName) -> Aligner:
    if model in BUNDLED_NAMES:
        return _read_bundled(model)[0]
    aligner = _read(model)[0]
    try:
        _try_out(aligner)
    except MemoryError:
        raise
    except Exception as error:  # Parts that are sound alone may still not fit together.
        raise ModelError(f"{model}: damaged model file ({cause_of(error).splitlines()[0]})") from error
    return aligner


def _try_out(aligner: Aligner) -> None:
    image = Pyramid.of(np.random.default_rng(0).integers(0, 256, (96, 96), np.uint8))
    with np.errstate(all="ignore"):
        fit = aligner.fit_box(image, Similarity(48 + 48j, 60 + 0j))
        if aligner.shape.face_model:
            fit_parameters(aligner.shape.face_model, aligner.shape.scheme.as_ibug(fit.points))
    is_finite = all(part is None or np.isfinite(part).all() for part in fit)
    if not is_finite or fit.points.shape != (aligner.shape.count,):
        raise ValueError("it gives no finite points")


def model_card(model: ModelName = "default") -> dict[str, Any]:
    """How a model was made, from which data, and on what terms.

    Parameters
    ----------
    model
        A bundled model's name, or the path of a model file.

    Returns
    -------
    dict
        The card as it stands in the model's file.
    """
    return deepcopy((_read_bundled(model) if model in BUNDLED_NAMES else _read_any(model))[1])


def save_aligner(path: Path, aligner: Aligner, card: Mapping[str, Any]) -> None:
    name = f"{type(aligner).__module__}:{type(aligner).__name__}"
    write_model(path, next(method.kind for method in METHODS.values() if method.model == name), aligner, card)


def _read(model: ModelName) -> tuple[Aligner, dict[str, Any]]:
    return read_model(model_path(model), _aligners())


def _read_any(model: ModelName) -> tuple[Any, dict[str, Any]]:
    return read_model(model_path(model), _aligners() | _DETECTOR)


def _aligners() -> dict[str, Any]:
    return {method.kind: method.model for method in METHODS.values()}


@cache
def _read_bundled(name: str) -> tuple[Aligner, dict[str, Any]]:
    return _read(name)


@cache
def bundled_detector() -> CascadeDetector:
    return read_model(detector_path("default"), _DETECTOR)[0]


def detector_path(model: ModelName) -> Path:
    if model == "default":
        return BUNDLED / "detector.facefit"
    if not Path(model).exists():
        raise ModelError(f"{model}: no such file, and not the bundled detector (default)")
    return Path(model)


def load_detector(detector: ModelName | Detector | DetectorFunction) -> Detector:
    """From "default", a model file, a function, or a detector itself."""
    if not isinstance(detector, str | os.PathLike):
        return as_detector(detector)
    return read_detector(detector)


def read_detector(model: ModelName) -> CascadeDetector:
    return bundled_detector() if model == "default" else read_model(detector_path(model), _DETECTOR)[0]


def is_detector(model: ModelName) -> bool:
    return model not in BUNDLED_NAMES and isinstance(_read_any(model)[0], CascadeDetector)


@cache
def bundled_embedding() -> EmbeddingModel:
    return read_model(BUNDLED / "embedding.facefit", {"embedding": EmbeddingModel})[0]


@cache
def bundled_rig() -> Rig:
    return read_model(BUNDLED / "rig.facefit", {"rig": Rig})[0]


@cache
def bundled_head() -> HeadMesh:
    return read_model(BUNDLED / "head.facefit", {"head": HeadMesh})[0]
