"""Bringing the description in an older model file up to today's format. Its arrays stay as they are."""

from collections.abc import Mapping
from typing import Any

FORMAT_VERSION = 3

_RENAMED_IN_2 = {
    "anchors": "sample_points",
    "beside": "negatives",
    "border": "padding",
    "constancy": "identity_share",
    "exposure": "visibilities",
    "faceness": "face_classifier",
    "flip": "symmetry",
    "judge": "confidence_head",
    "local": "local_head",
    "on": "positives",
    "sampling": "scale",
    "sites": "patches",
    "turns": "rotations",
}
_LOCATOR_FRAMING_OF_2 = {"side": 40, "face": 22, "core": 40, "softness": 0.0}


def migrated(description: dict[str, Any]) -> dict[str, Any]:
    if description["version"] == 1:
        description = {**description, "version": 2, "model": _renamed(description["model"], _RENAMED_IN_2)}
    if description["version"] == 2:
        model = description["model"]
        model.get("shape", {}).pop("label_shift", None)
        if description["kind"] == "heatmap":
            model["locator"] = {"network": model["locator"], "framing": _LOCATOR_FRAMING_OF_2}
        description = {**description, "version": 3}
    return description


def _renamed(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(name, name): _renamed(part, names) for name, part in value.items()}
    return [_renamed(part, names) for part in value] if isinstance(value, list) else value
