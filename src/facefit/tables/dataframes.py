"""Results as pandas tables."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from facefit.errors import require
from facefit.faces import Faces, Frame
from facefit.tables.formats import format_of
from facefit.tables.layouts import Study, facefit_layout


def to_dataframe(results: Faces | Iterable[Frame] | str | os.PathLike[str]) -> Any:
    """A pandas table with a row for each face: from a photo's faces, a video's frames, or a saved table."""
    if isinstance(results, str | os.PathLike):
        table = format_of(Path(results)).read(Path(results))
    else:
        frames = [Frame(0, 0.0, results)] if isinstance(results, Faces) else list(results)
        layout = facefit_layout(Study(next((len(face.landmarks) for each in frames for face in each.faces), 68)))
        rows = [row for frame in frames for row in layout.rows(frame)]
        numbers = np.array(rows, np.float64).reshape(-1, len(layout.columns))
        table = require("pandas", "tables").DataFrame(numbers, columns=list(layout.columns))
    for name, kind in (("frame", "int64"), ("face_id", "Int64"), ("blink", "boolean")):
        if name in table:
            table[name] = table[name].astype(kind)
    return table
