"""Landmarks, pose axes and ids, drawn on a copy of an image."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from facefit.alignment.aligner import GOOD_FIT
from facefit.faces import Face
from facefit.io.images import ImageLike, read_picture

_VISIBLE, _HIDDEN, _DOUBTFUL, _LINE = (70, 255, 140), (255, 150, 40), (170, 170, 170), (255, 255, 255)
# The head's own left, up and forward directions, with their colours.
_AXES = (((1, 0, 0), (255, 60, 60)), ((0, -1, 0), (40, 200, 40)), ((0, 0, -1), (50, 120, 255)))


def draw(image: ImageLike, faces: Iterable[Face], *, bgr: bool = False, ids: bool = False) -> Image.Image:
    """A new RGB picture with the faces drawn on it. `bgr` says that `image` is an OpenCV array.

    Points are green, orange where hidden, and grey in a doubtful fit. The blue axis points out of the face.
    """
    return draw_on(read_picture(image, bgr), faces, ids)


def preview(image: ImageLike | None, faces: Sequence[Face], bgr: bool) -> Image.Image:
    """A drawing small enough for a notebook."""
    if image is None:
        width, height = (
            np.max([np.full(2, 64.0), *(1.1 * face.box[2:] for face in faces)], axis=0).clip(0, 8192).astype(int)
        )
        image = np.zeros((height, width), np.uint8)
    picture = draw(image, faces, bgr=bgr, ids=True)
    picture.thumbnail((900, 900))
    return picture


def draw_on(picture: Image.Image, faces: Iterable[Face], ids: bool) -> Image.Image:
    pen = ImageDraw.Draw(picture)
    for face in faces:
        x0, y0, x1, y1 = face.box.tolist()
        size = (x1 - x0 + y1 - y0) / 2
        if size > 20 * max(picture.size):  # Nothing of it would show, and its strokes would be huge.
            continue
        width, points = max(round(size / 150), 1), np.rint(face.landmarks)
        if size > 60:
            for contour in face.scheme.contours:
                pen.line(points[list(contour)].ravel().tolist(), _LINE, width)
        radius = round(size / 90) or 0.5
        for (x, y), visibility in zip(points.tolist(), face.visibility.tolist(), strict=True):
            colour = _DOUBTFUL if face.confidence < GOOD_FIT else _VISIBLE if visibility >= 0.5 else _HIDDEN
            pen.ellipse((x - radius, y - radius, x + radius, y + radius), colour)
        if face.pose:
            origin = face.landmarks[30] if face.scheme.is_ibug else face.landmarks.mean(0)
            for direction, colour in _AXES:
                end = origin + 0.6 * size * (face.pose.rotation @ direction)[:2]
                pen.line([*origin, *end], colour, 2 * width)
        if ids:
            font = _font(12 * math.ceil(size / 90))
            pen.text((x0, y0 - 4), str(face.id), _LINE, font, anchor="ld", stroke_width=1, stroke_fill=(0, 0, 0))
    return picture


@lru_cache(maxsize=16)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
