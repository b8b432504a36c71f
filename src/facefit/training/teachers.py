"""What can label faces for distillation: a facefit model, or any PyTorch module."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from facefit.alignment.aligner import Aligner, Fit
from facefit.errors import FacefitError
from facefit.geometry.procrustes import filled_in
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Points, Similarity, mean_distance
from facefit.io.images import read_picture
from facefit.io.media import digest_of
from facefit.models.loading import load_aligner, model_path
from facefit.training.label import Label
lazy from facefit.training.networks.module_teacher import ModuleFitter

_MIRROR = list(IBUG_68.mirror)
_AGREEMENT = 0.02  # The mean distance between two views' points, in faces, at which they are as likely wrong as right.
_SETTLED = 0.9


@dataclass(frozen=True, eq=False)
class Teacher:
    look: Callable[[Sequence[Image.Image], Sequence[Points]], list[Label]]
    """For each of some crops, iBUG's 68 points, from ones that are nearly right."""
    aligner: Aligner
    """What finds the faces in unlabelled photos for it."""
    digest: str
    """Of its weights."""

    def label(self, crops: Sequence[Image.Image], near: Sequence[Points]) -> list[Label]:
        """The mean of its views of each face and of its mirror image. Where they disagree, its confidence is low."""
        labels = self._both_ways(crops, [filled_in(each, self.aligner.shape.mean_points) for each in near])
        if unsure := [index for index, each in enumerate(labels) if each.confidence < _SETTLED]:  # Maybe badly framed.
            again = self._both_ways([crops[index] for index in unsure], [labels[index].points for index in unsure])
            for index, label in zip(unsure, again, strict=True):
                labels[index] = label
        return labels

    def _both_ways(self, crops: Sequence[Image.Image], near: Sequence[Points]) -> list[Label]:
        direct = self.look(crops, near)
        starts = [_mirrored(each, crop).points for each, crop in zip(direct, crops, strict=True)]
        others = self.look([crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) for crop in crops], starts)
        return list(map(_mean, direct, map(_mirrored, others, crops, strict=True), strict=True))


def _mirrored(label: Label, crop: Image.Image) -> Label:
    points, confidence, visibility, angles = label
    return Label(crop.width - 1 - points[_MIRROR].conj(), confidence, visibility[_MIRROR], angles * (1, -1, -1))


def _mean(one: Label, other: Label) -> Label:
    gap = mean_distance(one.points, other.points) / Similarity.around(one.points, 0).size
    return Label(
        (one.points + other.points) / 2,
        min(one.confidence, other.confidence, 1 / (1 + (gap / _AGREEMENT) ** 6)),
        (one.visibility + other.visibility) / 2,
        one.angles + np.sin(other.angles - one.angles) / 2,
    )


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

    def look(crop: Image.Image, near: Points) -> Label:
        return Label.of(model.fit_shape(read_picture(crop).pyramid, Fit(near)))

    return Teacher(lambda crops, near: list(map(look, crops, near, strict=True)), model, digest_of(model_path(teacher)))
