"""Results as pandas tables."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from facefit.errors import DatasetError, require
from facefit.estimators import ALWAYS
from facefit.estimators.estimator import declared_outputs
from facefit.geometry.schemes import IBUG_68
from facefit.io.tables.blocks import Block
from facefit.io.tables.formats import read_blocks
from facefit.io.tables.layouts import LAYOUTS, TableSpec, facefit_layout
from facefit.results import Faces, Frame
from facefit.runtime.kernel import Array

_EXPECTED = ("source", "frame", "face_id", "confidence", "time", "timestamp", "pitch", "yaw", "roll", "x_0")


def to_dataframe(results: Faces | Iterable[Frame] | str | os.PathLike[str]) -> Any:
    """Put results into a pandas table. This needs the `tables` extra.

    Parameters
    ----------
    results
        A photo's faces, a video's frames, or the path of a table that `run` saved.

    Returns
    -------
    pandas.DataFrame
        A row for each face, and one with no `face_id` for each frame without any.
    """
    pandas = require("pandas", "tables")
    if isinstance(results, str | os.PathLike):
        blocks = [pandas.DataFrame(_columns_of(block)) for block in read_blocks(Path(results), _EXPECTED)]
        table = pandas.concat(blocks, ignore_index=True)
    else:
        frames = [Frame(0, 0.0, results)] if isinstance(results, Faces) else list(results)
        first = next((face for frame in frames for face in frame.faces), None)
        points, outputs = (len(first.landmarks), first.outputs) if first else (IBUG_68.points, declared_outputs(ALWAYS))
        spec = TableSpec(points, outputs)
        layout = facefit_layout(spec)
        numbers = np.array([row for frame in frames for row in layout.rows(frame)], np.float64)
        table = pandas.DataFrame(numbers.reshape(-1, len(layout.columns)), columns=list(layout.columns))
    for name, kind in _types().items():
        if name in table:
            table[name] = table[name].astype(kind)
    return table.copy()  # Which gathers the columns, or pandas would warn of fragments when one is added.


def _types() -> dict[str, str]:
    """Of the columns that are not floats."""
    flags = (column for output in declared_outputs() if output.kind == "flag" for column in output.columns)
    return {"frame": "int64", "face_id": "Int64", "success": "int64"} | dict.fromkeys(flags, "boolean")


def _columns_of(block: Block) -> dict[str, Any]:
    """Our own columns must hold numbers. Those that a user added may hold text."""
    spec = TableSpec(sum(name.lower().startswith("x_") for name in block.columns), declared_outputs())
    own = {name for layout in LAYOUTS.values() for name in layout(spec).columns} | {"source"}
    columns: dict[str, Any] = {}
    for name, cells in block.columns.items():
        name = name.lower() if name.lower() in own and name.lower() not in block.columns else name
        try:
            columns[name] = list(cells) if name == "source" else block.numbers(name)
        except DatasetError:
            if name in own:
                raise
            columns[name] = [cell or None for cell in cells]
    for name, kind in _types().items():
        values = columns.get(name, np.empty(0))
        is_sound = np.isin(values, (0, 1)) if kind == "boolean" else values == np.rint(values)
        _refuse_any(~is_sound & (~np.isnan(values) | (kind == "int64")), block, name)
    _refuse_any(columns.get("confidence", np.empty(0)) > 1, block, "confidence")  # As in a row of totals.
    return columns


def _refuse_any(is_wrong: Array, block: Block, column: str) -> None:
    if is_wrong.any():
        row = int(is_wrong.argmax())
        raise DatasetError(f"{block.place(row)}, column {column}: cannot be '{block.cells(column)[row]}'")
