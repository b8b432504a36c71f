"""Upright, aligned pictures of single faces."""

from collections.abc import Iterable
from functools import cache
from typing import Literal

import numpy as np
from PIL import Image

from facefit.errors import FacefitError
from facefit.geometry.schemes import IBUG_68, PARTS, Scheme
from facefit.geometry.similarity import Points, Similarity, as_points
from facefit.imaging.crops import aligned_crop
from facefit.io.images import ImageLike, read_colours
from facefit.results import Face

Template = Literal["portrait", "arcface"]

DEFAULT_SIZES = {"portrait": 256, "arcface": 112}
MAX_SIZE = 4096

_NOSE_TIP_AND_MOUTH_CORNERS = [30, 48, 54]
_PORTRAIT_SHIFT, _PORTRAIT_SCALE = -0.15j, 1.8  # From the landmarks' box to the whole head.

# Eye centres, nose tip and mouth corners in the 112 px picture that ArcFace (Deng et al. 2019) is trained on.
_ARCFACE = np.array(
    [38.2946 + 51.6963j, 73.5318 + 51.5014j, 56.0252 + 71.7366j, 41.5493 + 92.3655j, 70.7299 + 92.2041j]
)


def crop_faces(
    image: ImageLike,
    faces: Iterable[Face],
    template: Template = "portrait",
    size: int | None = None,
    *,
    bgr: bool = False,
) -> list[Image.Image]:
    """Cut an upright, square picture of each face out of an image.

    Parameters
    ----------
    image
        The image that the faces were found in, in any form that `Analyzer` takes.
    faces
        The faces to cut out.
    template
        "portrait" shows the whole head. "arcface" is the five-point template that recognition models expect.
    size
        The side in pixels; by default 256 for a portrait and 112 for ArcFace.
    bgr
        Whether an array's channels are in OpenCV's order.

    Returns
    -------
    list of PIL.Image.Image
        An RGB picture for each face, black where it leaves the image.
    """
    faces = list(faces)
    check_crop(template, size, faces[0].scheme if faces else IBUG_68)
    side, colours = size or DEFAULT_SIZES[template], read_colours(image, bgr)
    return [aligned_crop(colours, _frame(face, template, side), side) for face in faces]


def check_crop(template: Template, size: int | None, scheme: Scheme) -> None:
    if template not in DEFAULT_SIZES:
        raise FacefitError(f"no template '{template}'; choose from {', '.join(DEFAULT_SIZES)}")
    if size is not None and not 1 <= size <= MAX_SIZE:
        raise FacefitError(f"a crop's size must be 1 to {MAX_SIZE} pixels, not {size}")
    if template == "arcface" and not _has_five_points(scheme):
        raise FacefitError("the arcface template needs a model with iBUG's eyes, nose and mouth")


def _has_five_points(scheme: Scheme) -> bool:
    needed = *PARTS["eyes"], *_NOSE_TIP_AND_MOUTH_CORNERS
    return bool(scheme.ibug68) and all(scheme.ibug68[index] >= 0 for index in needed)


@cache
def _arcface_template(side: int) -> Points:
    """In a square of side 1 about its middle. As in InsightFace, multiples of 128 px get a margin."""
    has_margin = side % 128 == 0 and side % 112 != 0
    pixels = (_ARCFACE + 8) * side / 128 if has_margin else _ARCFACE * side / 112
    return (pixels - (side - 1) / 2 * (1 + 1j)) / side


def _frame(face: Face, template: Template, side: int) -> Similarity:
    """From the crop, as a square of side 1 about its middle, to the image."""
    points = as_points(face.landmarks)
    if not _has_five_points(face.scheme):
        return Similarity.around(points, 0).moved(_PORTRAIT_SHIFT, _PORTRAIT_SCALE)
    five, reference = _five_points(face.scheme.as_ibug(points)), _arcface_template(side)
    # The least-squares similarity onto the template, as recognition pipelines compute it.
    inverse = complex(np.vdot(five - five.mean(), reference) / np.vdot(five - five.mean(), five - five.mean()))
    if template == "arcface":
        return Similarity(five.mean() - reference.mean() / inverse, 1 / inverse)
    return Similarity.around(points, float(-np.angle(inverse))).moved(_PORTRAIT_SHIFT, _PORTRAIT_SCALE)


def _five_points(points: Points) -> Points:
    return np.append(points.take([IBUG_68.right_eye, IBUG_68.left_eye]).mean(1), points[_NOSE_TIP_AND_MOUTH_CORNERS])
