"""The bundled head mesh, reduced from the ICT Face Model."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from facefit.compute.kernel import Array, Doubles, Floats
from facefit.geometry.morphable import MorphableModel
from facefit.io.model_files import BUNDLED, read_model
from facefit.synthesis.raster import rasterise


@dataclass(frozen=True, eq=False)
class HeadMesh:
    """The face from the hairline to under the chin, closed over the eyes and mouth."""

    model: MorphableModel
    triangles: Array
    flip: Array
    """For each component, 1 if it is the same in a mirror and -1 if it is reversed."""
    constancy: Doubles
    """For each component, the share of its variance that is due to identity and not to expression."""


@cache
def bundled_head() -> HeadMesh:
    return read_model(BUNDLED / "head.facefit", {"head": HeadMesh})[0]


def empty_canvas(height: int, width: int, channels: int = 1) -> Floats:
    return np.full((height, width, channels), np.inf, np.float32)


def depth_behind(depths: Floats, points: Doubles) -> Doubles:
    """How far (N, 3) points lie behind the farthest surface in the 2x2 pixels around each."""
    columns = np.floor(points[:, 0, None] + (0, 1, 0, 1)).astype(int).clip(0, depths.shape[1] - 1)
    rows = np.floor(points[:, 1, None] + (0, 0, 1, 1)).astype(int).clip(0, depths.shape[0] - 1)
    return np.asarray(points[:, 2] - depths[rows, columns].max(1))


def exposure(vertices: Doubles, triangles: Array, points: Doubles) -> Doubles:
    """1 for points on the visible surface of a mesh in millimetres, falling to 0 as they go behind it."""
    corner = np.append(vertices[:, :2].min(0), 0)
    width, height = np.ptp(vertices[:, :2], axis=0).astype(int) // 2 + 2
    canvas = empty_canvas(height, width)
    rasterise((vertices - corner) * (0.5, 0.5, 1), triangles, canvas)
    return np.clip(1.5 - depth_behind(canvas[..., 0], (points - corner) * (0.5, 0.5, 1)) / 6, 0, 1)
