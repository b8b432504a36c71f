"""What can label faces for distillation: a facefit model, or any PyTorch module."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from PIL import Image

from facefit.alignment.aligner import Aligner, Fit
from facefit.errors import FacefitError
from facefit.geometry.procrustes import filled_in
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Points
from facefit.imaging.picture import Picture
from facefit.io.images import read_picture
from facefit.io.media import digest_of
from facefit.models.loading import load_aligner, model_path
from facefit.training.confidence import chance_of_good_fit
lazy from facefit.training.networks.module_teacher import ModuleFitter


@dataclass(frozen=True, eq=False)
class Teacher:
    fit: Callable[[Picture, Points], Fit]
    """iBUG's 68 points, from ones that are nearly right."""
    aligner: Aligner
    """What finds the faces in unlabelled photos for it."""
    digest: str
    """Of its weights."""

    def label(self, crop: Image.Image, near: Points) -> Fit:
        """The mean of the fits to a face and to its mirror image. Where they disagree, its confidence is low."""

        def mirrored(points: Points) -> Points:
            return crop.width - 1 - points[list(IBUG_68.mirror)].conj()

        near = filled_in(near, self.aligner.shape.mean_points)
        direct = self.fit(read_picture(crop), near)
        other = self.fit(read_picture(crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT)), mirrored(near))
        confidence = min(direct.confidence, other.confidence, chance_of_good_fit(direct.points, mirrored(other.points)))
        return Fit((direct.points + mirrored(other.points)) / 2, confidence=confidence)


def is_model(teacher: Any) -> bool:
    """Whether a teacher is a facefit model, and not a PyTorch module or the `package.module:name` of one."""
    is_text = isinstance(teacher, str | os.PathLike)
    return is_text and (Path(teacher).exists() or not re.fullmatch(r"[\w.]+:\w+", str(teacher)))


def load_teacher(teacher: Any, device: str) -> Teacher:
    if not is_model(teacher):
        fitter = ModuleFitter(teacher, device)
        return Teacher(fitter, load_aligner("default"), fitter.digest)
    model = load_aligner(teacher)
    if not model.shape.scheme.is_ibug:
        raise FacefitError("`teacher` needs a model with iBUG's 68 points")
    digest = digest_of(model_path(teacher))
    return Teacher(lambda picture, near: model.fit_shape(picture.pyramid, Fit(near)), model, digest)
