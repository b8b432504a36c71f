"""Upright, aligned pictures of single faces."""

from collections.abc import Iterable
from typing import Literal

import numpy as np
from PIL import Image

from facefit.compute.kernel import Bytes, Floats, kernel
from facefit.errors import FacefitError
from facefit.face import Face
from facefit.geometry.placement import Placement, Points, as_points
from facefit.geometry.schemes import IBUG_68, Scheme
from facefit.imaging.pyramid import Pyramid, warp
from facefit.io.images import ImageLike, read_colours

Template = Literal["portrait", "arcface"]

DEFAULT_SIZES = {"portrait": 256, "arcface": 112}
MAX_SIZE = 4096

# Eye centres, nose tip and mouth corners in the 112 px picture that ArcFace (Deng et al. 2019) is trained on.
_ARCFACE = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)


def crop(
    image: ImageLike,
    faces: Iterable[Face],
    template: Template = "portrait",
    size: int | None = None,
    *,
    bgr: bool = False,
) -> list[Image.Image]:
    """A square RGB picture of each face, black where it leaves the image.

    "portrait" shows the whole head, 256 px wide by default. "arcface" is the 112 px five-point
    template that recognition models expect.
    """
    faces = list(faces)
    check_crop(template, size, faces[0].scheme if faces else IBUG_68)
    side, colours = size or DEFAULT_SIZES[template], read_colours(image, bgr)
    return [_cut(colours, _frame(face, template, side), side) for face in faces]


def check_crop(template: Template, size: int | None, scheme: Scheme) -> None:
    if template not in DEFAULT_SIZES:
        raise FacefitError(f"no template '{template}'; choose from {', '.join(DEFAULT_SIZES)}")
    if size is not None and not 1 <= size <= MAX_SIZE:
        raise FacefitError(f"a crop's size must be 1 to {MAX_SIZE} pixels, not {size}")
    if template == "arcface" and not _has_five_points(scheme):
        raise FacefitError("the arcface template needs a model with iBUG's eyes, nose and mouth")


def _has_five_points(scheme: Scheme) -> bool:
    return bool(scheme.ibug68) and all(scheme.ibug68[index] >= 0 for index in (*range(36, 48), 30, 48, 54))


def _arcface_template(side: int) -> Points:
    """In a square of side 1 about its middle. As in InsightFace, multiples of 128 px get a margin."""
    has_margin = side % 128 == 0 and side % 112 != 0
    pixels = (_ARCFACE + 8) * side / 128 if has_margin else _ARCFACE * side / 112
    return (pixels - (side - 1) / 2 * (1 + 1j)) / side


def _frame(face: Face, template: Template, side: int) -> Placement:
    """From the crop, as a square of side 1 about its middle, to the image."""
    points = as_points(face.landmarks)
    if not _has_five_points(face.scheme):
        return Placement.around(points, 0).moved(-0.15j, 1.8)
    five, reference = _five_points(face.scheme.as_ibug(points)), _arcface_template(side)
    # The least-squares similarity onto the template, as recognition pipelines compute it.
    inverse = np.vdot(five - five.mean(), reference) / np.vdot(five - five.mean(), five - five.mean())
    if template == "arcface":
        return Placement(five.mean() - reference.mean() / inverse, 1 / inverse)
    return Placement.around(points, float(-np.angle(inverse))).moved(-0.15j, 1.8)


def _five_points(points: Points) -> Points:
    return np.array([points[36:42].mean(), points[42:48].mean(), points[30], points[48], points[54]])


def _cut(colours: Bytes, frame: Placement, side: int) -> Image.Image:
    (height, width, _), reach = colours.shape, 0.75 * frame.size + 2
    left, top = (int(max(middle - reach, 0)) for middle in (frame.centre.real, frame.centre.imag))
    right, bottom = min(int(frame.centre.real + reach), width), min(int(frame.centre.imag + reach), height)
    if right <= left or bottom <= top:
        return Image.new("RGB", (side, side))
    step, centre = complex(frame.axis / side), frame.centre - complex(left, top)
    bands = (Pyramid.of(colours[top:bottom, left:right, channel]) for channel in range(3))
    views = tuple(warp(band, centre, step, 1j * step, side, side) for band in bands)
    return Image.merge("RGB", [Image.fromarray(_rounded(view, frame.centre, step, width, height)) for view in views])


@kernel
def _rounded(view: Floats, centre: complex, step: complex, width: int, height: int) -> Bytes:
    """8-bit, and black where the view leaves the image."""
    result, middle = np.empty(view.shape, np.uint8), (len(view) - 1) / 2
    for row in range(len(view)):
        first = centre + step * complex(-middle, row - middle) + (0.5 + 0.5j)
        for column in range(len(view)):
            x, y = first.real + column * step.real, first.imag + column * step.imag
            is_inside = (x >= 0) & (x <= width) & (y >= 0) & (y <= height)
            result[row, column] = np.int32(view[row, column] + np.float32(0.5)) * is_inside
    return result
