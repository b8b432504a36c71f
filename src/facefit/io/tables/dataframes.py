"""Results as pandas tables."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from facefit.errors import DatasetError, require
from facefit.faces import Faces, Frame
from facefit.io.tables.blocks import Block
from facefit.io.tables.formats import read_blocks
from facefit.io.tables.layouts import LAYOUTS, Study, facefit_layout

_KINDS = {"frame": "int64", "face_id": "Int64", "blink": "boolean", "success": "int64"}
_EXPECTED = ("source", "frame", "face_id", "confidence", "time", "timestamp", "pitch", "yaw", "roll", "x_0")


def to_dataframe(results: Faces | Iterable[Frame] | str | os.PathLike[str]) -> Any:
    """A pandas table with a row for each face: from a photo's faces, a video's frames, or a saved table."""
    pandas = require("pandas", "tables")
    if isinstance(results, str | os.PathLike):
        blocks = [pandas.DataFrame(_columns_of(block)) for block in read_blocks(Path(results), _EXPECTED)]
        table = pandas.concat(blocks, ignore_index=True)
    else:
        frames = [Frame(0, 0.0, results)] if isinstance(results, Faces) else list(results)
        layout = facefit_layout(Study(next((len(face.landmarks) for each in frames for face in each.faces), 68)))
        rows = [row for frame in frames for row in layout.rows(frame)]
        numbers = np.array(rows, np.float64).reshape(-1, len(layout.columns))
        table = pandas.DataFrame(numbers, columns=list(layout.columns))
    for name, kind in _KINDS.items():
        if name in table:
            table[name] = table[name].astype(kind)
    return table


def _columns_of(block: Block) -> dict[str, Any]:
    """Our own columns must hold numbers. Those that a user added may hold text."""
    study = Study(sum(name.lower().startswith("x_") for name in block.columns))
    own = {name for layout in LAYOUTS.values() for name in layout(study).columns} | {"source"}
    columns: dict[str, Any] = {}
    for name, cells in block.columns.items():
        name = name.lower() if name.lower() in own and name.lower() not in block.columns else name
        try:
            columns[name] = list(cells) if name == "source" else block.numbers(name)
        except DatasetError:
            if name in own:
                raise
            columns[name] = [cell or None for cell in cells]
    for name in _KINDS.keys() & columns.keys():
        values = columns[name]
        is_sound = np.isin(values, (0, 1)) if _KINDS[name] == "boolean" else values == np.rint(values)
        if not (is_sound := is_sound | (np.isnan(values) & (_KINDS[name] != "int64"))).all():
            row = int(is_sound.argmin())
            raise DatasetError(f"{block.place(row)}, column {name}: cannot be '{block.cells(name)[row]}'")
    return columns
