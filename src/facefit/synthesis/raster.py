"""Drawing triangles with a depth buffer, and asking it what is hidden."""

import math

import numpy as np

from facefit.runtime.kernel import Array, Doubles, Floats, kernel


@kernel
def rasterise(corners: Doubles, triangles: Array, canvas: Floats) -> None:
    """Draw into an (H, W, K) canvas whose first channel is depth, keeping what is nearest.

    `corners` is (V, 2 + K): x, y, depth, and any other values to interpolate.
    """
    height, width, channels = canvas.shape
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        x, y = corners[a, 0], corners[a, 1]
        bx, by, cx, cy = corners[b, 0] - x, corners[b, 1] - y, corners[c, 0] - x, corners[c, 1] - y
        area = bx * cy - by * cx
        if not abs(area) > 1e-9:
            continue
        left, right = math.ceil(x + min(0.0, bx, cx) - 1e-6), math.floor(x + max(0.0, bx, cx) + 1e-6)
        top, bottom = math.ceil(y + min(0.0, by, cy) - 1e-6), math.floor(y + max(0.0, by, cy) + 1e-6)
        bx, by, cx, cy = bx / area, by / area, cx / area, cy / area
        for row in range(max(top, 0), min(bottom + 1, height)):
            for column in range(max(left, 0), min(right + 1, width)):
                of_b = (column - x) * cy - (row - y) * cx
                of_c = (row - y) * bx - (column - x) * by
                of_a = 1 - of_b - of_c
                if min(of_a, of_b, of_c) < -1e-6:
                    continue
                if of_a * corners[a, 2] + of_b * corners[b, 2] + of_c * corners[c, 2] < canvas[row, column, 0]:
                    for at in range(2, 2 + channels):
                        value = of_a * corners[a, at] + of_b * corners[b, at] + of_c * corners[c, at]
                        canvas[row, column, at - 2] = value


def empty_canvas(height: int, width: int, channels: int = 1) -> Floats:
    return np.full((height, width, channels), np.inf, np.float32)


def depth_behind(depths: Floats, points: Doubles) -> Doubles:
    """How far (N, 3) points lie behind the farthest surface in the 2x2 pixels around each."""
    columns = np.floor(points[:, 0, None] + (0, 1, 0, 1)).astype(int).clip(0, depths.shape[1] - 1)
    rows = np.floor(points[:, 1, None] + (0, 0, 1, 1)).astype(int).clip(0, depths.shape[0] - 1)
    return np.asarray(points[:, 2] - depths[rows, columns].max(1))


def surface_visibility(vertices: Doubles, triangles: Array, points: Doubles) -> Doubles:
    """1 for points on the visible surface of a mesh in millimetres, falling to 0 as they go behind it."""
    corner = np.append(vertices[:, :2].min(0), 0)
    width, height = np.ptp(vertices[:, :2], axis=0).astype(int) // 2 + 2
    canvas = empty_canvas(height, width)
    rasterise((vertices - corner) * (0.5, 0.5, 1), triangles, canvas)
    return np.clip(1.5 - depth_behind(canvas[..., 0], (points - corner) * (0.5, 0.5, 1)) / 6, 0, 1)
