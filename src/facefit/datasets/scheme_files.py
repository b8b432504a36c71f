"""The scheme.json that says what a dataset's points mean."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from facefit.datasets.text import read_json
from facefit.errors import DatasetError
from facefit.geometry.schemes import Scheme, scheme_for
from facefit.io.outputs import replacing


def scheme_beside(path: Path, points: int, usual: Scheme | None = None) -> Scheme:
    """That of a `scheme.json` in a folder or beside a file; or else the usual one with that many points."""
    file = (path if path.is_dir() else path.parent) / "scheme.json"
    if file.exists():
        return read_scheme(file, points)
    return usual if usual and usual.points == points else scheme_for(points)


def read_scheme(path: Path, points: int) -> Scheme:
    """A JSON object with any of `Scheme`'s fields but `points`."""

    def whole(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(whole, value))
        if not isinstance(value, int):
            raise TypeError(f"{value!r} is not a point's number")
        return value

    content = read_json(path)
    try:
        return Scheme(points, **{name: whole(value) for name, value in content.items()})
    except (TypeError, ValueError, AttributeError) as error:
        raise DatasetError(f"{path}: not a scheme for {points} points ({error})") from error


def write_scheme(folder: Path, scheme: Scheme) -> None:
    """Where the number of points does not already say what they mean."""
    if scheme != scheme_for(scheme.points) and not (folder / "scheme.json").exists():
        with replacing(folder / "scheme.json") as draft:
            draft.write_text(json.dumps({name: value for name, value in asdict(scheme).items() if name != "points"}))
