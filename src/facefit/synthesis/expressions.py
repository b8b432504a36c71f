"""Warping a photo by one of the rig's blendshapes. The skin moves, but gains no wrinkles."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw

from facefit.geometry.schemes import GROUPS
from facefit.geometry.similarity import Similarity, as_xy
from facefit.imaging.pyramid import Pyramid, sample
from facefit.models.loading import bundled_rig
from facefit.morphable.model import PITCH, YAW
from facefit.morphable.rig import BLENDSHAPES
from facefit.synthesis.subjects import Subject

_LIPS_OPENING = ("jawOpen", "mouthLowerDown", "mouthUpperUp", "noseSneer")
_INSIDE_THE_MOUTH = 25  # A gray level.


def expressed(subject: Subject, blendshape: str, weight: float) -> Subject:
    """A face that the 3D model fits, with a blendshape added on both sides. Its `parameters` stay the old ones."""
    assert subject.parameters is not None
    moves = weight * bundled_rig().blendshapes[[name.startswith(blendshape) for name in BLENDSHAPES]].sum(0)
    moved, image = subject.meshed.turned(subject.parameters[PITCH], subject.parameters[YAW], moves), subject.image
    pixels = sample(image, moved.sources(Similarity(0j, 1 + 0j), image.height, image.width), 1.0)
    picture = Image.fromarray(np.rint(pixels).astype(np.uint8))
    if blendshape in _LIPS_OPENING:
        ImageDraw.Draw(picture).polygon(
            as_xy(moved.points[list(GROUPS["inner_lips"])]).ravel().tolist(), _INSIDE_THE_MOUTH
        )
    return replace(subject, image=Pyramid.of(np.asarray(picture)), points=moved.points)
