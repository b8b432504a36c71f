"""The public sets of gaze, blinks, action units and names. `training` picks the people to learn from, or the rest."""

import zlib
from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from facefit.geometry.similarity import Similarity
from facefit.io.images import read_pyramid
from facefit.io.tables.formats import read_rows
from facefit.runtime.kernel import Bytes

COLUMBIA_BOX = (70.0, 90.0, 350.0, 370.0)
"""Where the face would be in a padded strip."""


LFW_BOX = Similarity(125 + 139j, 100 + 0j)


def _is_held_out(person: int, every: int) -> bool:
    return person % every == every - 1


class ColumbiaStrip(NamedTuple):
    """Both eyes. Angles are degrees, in our signs."""

    image: Path
    pitch: float
    yaw: float
    head_yaw: float

    def padded(self) -> Bytes:
        return np.pad(read_pyramid(self.image).luma, ((60, 200), (60, 60)), constant_values=128)


def read_columbia(folder: Path, *, training: bool) -> list[ColumbiaStrip]:
    strips = []
    for path in sorted(folder.glob("*.jpg")):
        person, _, *angles = path.stem.split("_")
        head, up, right = (float(angle[:-1]) for angle in angles)
        if _is_held_out(int(person), 5) != training:
            strips.append(ColumbiaStrip(path, up, -right, -head))
    return strips


class MarkerPhoto(NamedTuple):
    """Someone with a plain face, looking at a marker."""

    image: Path
    person: int
    pitch: float
    yaw: float


def read_pointing(folder: Path, *, training: bool) -> list[MarkerPhoto]:
    rows = read_rows(folder / "directions.csv", MarkerPhoto._fields)
    photos = [
        MarkerPhoto(folder / row.text("image"), int(row.text("person")), *row.numbers(["pitch", "yaw"]).tolist())
        for row in rows
    ]
    return [each for each in photos if _is_held_out(each.person, 4) != training]


class BlinkClip(NamedTuple):
    video: Path
    blinks: list[tuple[float, float]]
    """The start and end of each, in seconds."""


def read_zju(folder: Path, *, training: bool) -> list[BlinkClip]:
    blinks = defaultdict(list)
    for row in read_rows(folder / "blinks.csv", ["video", "start", "end"]):
        start, end = row.numbers(["start", "end"]).tolist()
        blinks[row.text("video")].append((start, end))
    videos = [path for path in sorted(folder.glob("*.avi")) if _is_held_out(int(path.name[:6]), 3) != training]
    return [BlinkClip(path, blinks[path.name]) for path in videos]


def read_lfw(folder: Path, *, training: bool) -> list[list[Path]]:
    """Each person's photos."""
    people = groupby(sorted(folder.glob("*.jpg")), lambda path: path.stem.rpartition("_")[0])
    return [list(photos) for name, photos in people if _is_held_out(zlib.crc32(name.encode()), 8) != training]


class PosedExpression(NamedTuple):
    person: str
    neutral: Path
    peak: Path
    units: frozenset[str]
    """Those present at the peak. AU27 counts as AU26."""


def read_ckplus(folder: Path) -> list[PosedExpression]:
    expressions = []
    for row in read_rows(folder / "action_units.csv", ["person", "neutral", "peak"]):
        coded = (name for name in row.block.columns if name.startswith("AU") and row.text(name) == "1")
        units = frozenset(name.replace("AU27", "AU26") for name in coded)
        paths = folder / row.text("neutral"), folder / row.text("peak")
        expressions.append(PosedExpression(row.text("person"), *paths, units))
    return expressions
