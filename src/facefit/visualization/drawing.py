"""Landmarks, pose axes, gaze, the mesh and ids, drawn on a copy of an image."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np
from PIL import Image

from facefit.io.images import ImageLike, read_colours
from facefit.results import GOOD_FIT, Face, Mesh
from facefit.runtime.kernel import Array, Bytes, Doubles, kernel
from facefit.visualization.lettering import write_above
from facefit.visualization.painting import paint_strokes

_VISIBLE, _HIDDEN, _DOUBTFUL, _LINE = (70, 255, 140), (255, 150, 40), (170, 170, 170), (255, 255, 255)
_ESTIMATED, _GAZE, _MESH = (255, 60, 220), (255, 230, 0), (120, 220, 255)
_RAY_LENGTH = 0.8  # In faces.
_AXIS_SIGNS = (1, -1, -1)  # From the head's own axes to its left, up and forward.
_AXIS_COLOURS = ((255, 60, 60), (40, 200, 40), (50, 120, 255))
_NO_ROTATION, _NOSE_TIP = np.empty((0, 0)), 30


def draw(
    image: ImageLike, faces: Iterable[Face], *, bgr: bool = False, ids: bool = False, mesh: bool = False
) -> Image.Image:
    """Draw landmarks, pose axes and any gaze on a copy of an image.

    Points are green, orange where hidden, and grey in a doubtful fit. The blue axis points out of the face.
    Yellow rays follow the gaze.

    Parameters
    ----------
    image
        The image that the faces were found in, in any form that `Analyzer` takes.
    faces
        The faces to draw.
    bgr
        Whether an array's channels are in OpenCV's order.
    ids
        Whether to write each face's id above it.
    mesh
        Whether to draw the head mesh.

    Returns
    -------
    PIL.Image.Image
        A new RGB picture of the image's size.
    """
    return Image.fromarray(draw_on(np.array(read_colours(image, bgr), order="C"), faces, ids, mesh))


def preview(image: ImageLike | None, faces: Sequence[Face], bgr: bool) -> Image.Image:
    """A drawing small enough for a notebook."""
    if image is None:
        width, height = (1.1 * np.reshape([face.box[2:] for face in faces], (-1, 2))).max(0, initial=64).clip(0, 8192)
        image = np.zeros((int(height), int(width)), np.uint8)
    picture = draw(image, faces, bgr=bgr, ids=True)
    picture.thumbnail((900, 900))
    return picture


def draw_on(canvas: Bytes, faces: Iterable[Face], ids: bool, mesh: bool = False) -> Bytes:
    """Draw in place on an (H, W, 3) array."""
    for face in faces:
        points, visibility = (np.ascontiguousarray(each, np.float64) for each in (face.landmarks, face.visibility))
        rotation, origin = face.pose.rotation if face.pose else _NO_ROTATION, _NOSE_TIP if face.scheme.is_ibug else -1
        segments, is_good = _segments(face.scheme.contours), face.confidence >= GOOD_FIT
        strokes, left, top, size = _strokes(points, visibility, is_good, segments, rotation, origin)
        if size < 20 * max(canvas.shape):  # Or else nothing of it would show, and its strokes would be huge.
            if mesh and face.pose:
                paint_strokes(canvas, _mesh_strokes(face.mesh(), size))
            paint_strokes(canvas, strokes)
            if gaze := face.estimates.get("gaze"):
                ends = face.irises + _RAY_LENGTH * size * gaze.direction[:2]
                paint_strokes(canvas, _alike(face.irises, ends, max(size / 130, 0.6), _GAZE))
            for output in (each for each in face.outputs if each.kind == "points"):
                xy = np.reshape(output.numbers(face.estimates[output.name]), (-1, 2))
                paint_strokes(canvas, _alike(xy, xy, size / 90 + 0.5, _ESTIMATED))
            if ids:
                write_above(canvas, str(face.id), round(left), round(top), size / 6)
    return canvas


def _alike(starts: Doubles, ends: Doubles, radius: float, colour: tuple[int, ...]) -> Doubles:
    return np.hstack([starts, ends, np.tile((radius, *colour), (len(starts), 1))])


def _mesh_strokes(mesh: Mesh, size: float) -> Doubles:
    """The edges of the triangles that face the camera."""
    corners = mesh.pixels[mesh.triangles]
    (x1, y1), (x2, y2) = (corners[:, 1:] - corners[:, :1]).transpose(1, 2, 0)
    corners = corners[x1 * y2 > x2 * y1]
    return _alike(corners.reshape(-1, 2), np.roll(corners, 1, 1).reshape(-1, 2), min(size / 900, 0.5) - 0.15, _MESH)


@kernel
def _strokes(
    points: Doubles, visibility: Doubles, is_good: bool, segments: Array, rotation: Doubles, origin: int
) -> tuple[Doubles, float, float, float]:
    """A face's strokes, top left corner and size. The axes start at point `origin`, or else in the middle."""
    left, top, right, bottom = points[0, 0], points[0, 1], points[0, 0], points[0, 1]
    for index in range(len(points)):
        x, y = points[index]
        left, top, right, bottom = min(left, x), min(top, y), max(right, x), max(bottom, y)
    size = (right - left + bottom - top) / 2
    lines, thickness = len(segments) * (size > 60), max(size / 300, 0.4)
    strokes = np.empty((lines + len(points) + len(rotation), 8))

    def put(index: int, x0: float, y0: float, x1: float, y1: float, radius: float, colour: tuple[int, ...]) -> None:
        for at, value in enumerate((x0, y0, x1, y1, radius, 1.0 * colour[0], 1.0 * colour[1], 1.0 * colour[2])):
            strokes[index, at] = value

    for index in range(lines):
        (x0, y0), (x1, y1) = points[segments[index, 0]], points[segments[index, 1]]
        put(index, x0, y0, x1, y1, thickness, _LINE)
    for index in range(len(points)):
        (x, y), colour = points[index], _VISIBLE if visibility[index] >= 0.5 else _HIDDEN
        put(lines + index, x, y, x, y, size / 100 + 0.5, colour if is_good else _DOUBTFUL)
    x, y = (points[origin, 0], points[origin, 1]) if origin >= 0 else ((left + right) / 2, (top + bottom) / 2)
    for axis in range(len(rotation)):
        length = 0.6 * size * _AXIS_SIGNS[axis]
        end_x, end_y = x + length * rotation[0, axis], y + length * rotation[1, axis]
        put(lines + len(points) + axis, x, y, end_x, end_y, 2 * thickness, _AXIS_COLOURS[axis])
    return strokes, left, top, size


@lru_cache(maxsize=4)
def _segments(contours: tuple[tuple[int, ...], ...]) -> Array:
    return np.array([pair for contour in contours for pair in pairwise(contour)], np.int64).reshape(-1, 2)
