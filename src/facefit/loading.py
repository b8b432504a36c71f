"""Models by bundled name or by path."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from facefit.alignment.aligner import Aligner
from facefit.alignment.deep_cascade import DeepCascade
from facefit.alignment.heatmap import HeatmapModel
from facefit.alignment.linear_cascade import LinearCascade
from facefit.detection.detector import Detector
from facefit.errors import ModelError
from facefit.io.model_files import BUNDLED, read_model, write_model

ModelName = str | os.PathLike[str]

BUNDLED_NAMES = ("default", "accurate", "ccr")
KINDS: dict[str, type[Aligner]] = {
    "linear-cascade": LinearCascade,
    "deep-cascade": DeepCascade,
    "heatmap": HeatmapModel,
}


def model_path(model: ModelName) -> Path:
    if model in BUNDLED_NAMES:
        return BUNDLED / f"{model}.facefit"
    if not Path(model).exists():
        raise ModelError(f"{model}: no such file, and not a bundled model ({', '.join(BUNDLED_NAMES)})")
    return Path(model)


def load_aligner(model: ModelName) -> Aligner:
    return _bundled_aligner(model) if model in BUNDLED_NAMES else read_model(model_path(model), KINDS)[0]


def model_card(model: ModelName = "default") -> dict[str, Any]:
    """How a model was made, from which data, and on what terms."""
    return read_model(model_path(model), KINDS)[1]


def save_aligner(path: Path, aligner: Aligner, card: Mapping[str, Any]) -> None:
    write_model(path, next(name for name, kind in KINDS.items() if type(aligner) is kind), aligner, card)


@cache
def _bundled_aligner(name: str) -> Aligner:
    return read_model(model_path(name), KINDS)[0]


@cache
def bundled_detector() -> Detector:
    return read_model(BUNDLED / "detector.facefit", {"detector": Detector})[0]
