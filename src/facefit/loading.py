"""Models by bundled name or by path."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from facefit.alignment.aligner import Aligner
from facefit.detection.detector import Detector
from facefit.errors import ModelError
from facefit.geometry.head import HeadMesh
from facefit.io.model_files import BUNDLED, read_model, write_model
from facefit.methods import METHODS

ModelName = str | os.PathLike[str]

BUNDLED_NAMES = ("default", "accurate", "ccr")


def model_path(model: ModelName) -> Path:
    if model in BUNDLED_NAMES:
        return BUNDLED / f"{model}.facefit"
    if not Path(model).exists():
        raise ModelError(f"{model}: no such file, and not a bundled model ({', '.join(BUNDLED_NAMES)})")
    return Path(model)


def load_aligner(model: ModelName) -> Aligner:
    return _bundled_aligner(model) if model in BUNDLED_NAMES else _read(model)[0]


def model_card(model: ModelName = "default") -> dict[str, Any]:
    """How a model was made, from which data, and on what terms."""
    return _read(model)[1]


def save_aligner(path: Path, aligner: Aligner, card: Mapping[str, Any]) -> None:
    name = f"{type(aligner).__module__}:{type(aligner).__name__}"
    write_model(path, next(method.kind for method in METHODS.values() if method.model == name), aligner, card)


def _read(model: ModelName) -> tuple[Aligner, dict[str, Any]]:
    return read_model(model_path(model), {method.kind: method.model for method in METHODS.values()})


@cache
def _bundled_aligner(name: str) -> Aligner:
    return _read(name)[0]


@cache
def bundled_detector() -> Detector:
    return read_model(BUNDLED / "detector.facefit", {"detector": Detector})[0]


@cache
def bundled_head() -> HeadMesh:
    return read_model(BUNDLED / "head.facefit", {"head": HeadMesh})[0]
