"""The `.facefit` file: a zip of one JSON description and plain arrays, and never any code.

A model is a tree of dataclasses. The file holds only their values; which classes to build comes
from the reader's own type annotations. So field names are part of the format.
"""

import dataclasses
import json
import os
import types
import typing
import zipfile
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from facefit.errors import ModelError
from facefit.io.outputs import replacing
from facefit.models.migrations import FORMAT_VERSION, migrated
from facefit.runtime.kernel import Array

MAX_BYTES = 1 << 30
BUNDLED = Path(__file__).parent / "weights"

_DESCRIPTION = "facefit.json"


def write_model(path: Path, kind: str, model: Any, card: Mapping[str, Any]) -> None:
    """Save a model with its card: how it was made, from which data, and on what terms."""
    arrays: dict[str, Array] = {}
    description = {"version": FORMAT_VERSION, "kind": kind, "card": card, "model": _describe(model, "model", arrays)}
    with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        # A bare ZipInfo has no date, so equal models give equal files.
        archive.writestr(zipfile.ZipInfo(_DESCRIPTION), json.dumps(description, indent=1))
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w") as member:
                np.save(member, array, allow_pickle=False)


def read_model[Model](
    path: str | os.PathLike[str], kinds: Mapping[str, type[Model] | str]
) -> tuple[Model, dict[str, Any]]:
    """A model of one of the given kinds, each a class or its `module:name`, and its card."""
    try:
        with zipfile.ZipFile(path) as archive:
            if _DESCRIPTION not in archive.namelist():
                raise ModelError(f"{path}: not a facefit model file")
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise ModelError(f"{path}: over the limit of {MAX_BYTES >> 20} MB")
            description = migrated(json.loads(archive.read(_DESCRIPTION)))
            if description["version"] > FORMAT_VERSION:
                raise ModelError(f"{path}: written in format {description['version']} by a newer facefit; upgrade")
            if description["kind"] not in kinds:
                raise ModelError(f"{path}: holds a '{description['kind']}' model; expected {' or '.join(kinds)}")
            kind = kinds[description["kind"]]
            model = _build(resolve_name(kind) if isinstance(kind, str) else kind, description["model"], archive)
            return model, dict(description["card"])
    except ModelError:
        raise
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror or error}") from error
    except zipfile.BadZipFile as error:
        raise ModelError(f"{path}: damaged, or not a facefit model file") from error
    except Exception as error:  # Damage can surface as nearly anything, from zip, JSON or NumPy.
        raise ModelError(f"{path}: damaged model file ({error})") from error


def _describe(value: Any, name: str, arrays: dict[str, Array]) -> Any:
    if dataclasses.is_dataclass(value):
        fields = (field.name for field in dataclasses.fields(value))
        return {field: _describe(getattr(value, field), f"{name}.{field}", arrays) for field in fields}
    if isinstance(value, tuple):
        return [_describe(part, f"{name}.{index}", arrays) for index, part in enumerate(value)]
    if isinstance(value, np.ndarray):
        arrays[f"{name}.npy"] = value
        return f"{name}.npy"
    return value


def _build(kind: Any, value: Any, archive: zipfile.ZipFile) -> Any:
    if typing.get_origin(kind) in (types.UnionType, typing.Union):  # Always `something | None`.
        return None if value is None else _build(typing.get_args(kind)[0], value, archive)
    if typing.get_origin(kind) is tuple:
        return tuple(_build(typing.get_args(kind)[0], part, archive) for part in value)
    if isinstance(kind, type) and dataclasses.is_dataclass(kind):
        hints = typing.get_type_hints(kind)
        return kind(**{field: _build(hints[field], part, archive) for field, part in value.items()})
    if kind in (int, float, bool, str):
        if kind is float and not np.isfinite(value):
            raise ValueError("a number is not finite")
        return kind(value)
    with archive.open(value) as member:
        array = np.lib.format.read_array(member, allow_pickle=False)
    if array.dtype.kind not in "biufc" or not np.isfinite(array).all():
        raise ValueError(f"{value} does not hold finite numbers")
    return np.ascontiguousarray(array)
