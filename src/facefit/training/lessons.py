"""The faces that a teacher is asked about: labelled ones, boxed ones, and those found in unlabelled photos."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from facefit.alignment.aligner import Aligner, fit_with_restarts
from facefit.datasets.labels import LabelledFace
from facefit.geometry.similarity import Points, Similarity, as_points, bounds
from facefit.imaging.crops import plain_crop
from facefit.io.images import read_colours, read_picture
from facefit.models.loading import bundled_detector
from facefit.pipeline.finder import FaceFinder
from facefit.runtime.kernel import Array, Bytes, Doubles
from facefit.training.label import Label

SOFTENED, PSEUDO_LABELLED = "softened", "pseudo-labelled"

_SURE, _FITTED = 0.5, 0.2
_MIN_FACE = 36
_TRUST_IN_TEACHER = 0.6  # On labelled faces. The teacher has averaged away much of the labellers' noise.
_AGREEMENT = 0.06  # The mean distance, in faces, within which the teacher confirms labels of another scheme.
_MARGIN, _LARGEST_FACE = 0.8, 300  # Of a saved crop: face sizes on each side, and pixels.


def _if_sure(label: Label) -> Label | None:
    return label if label.confidence > _SURE else None


class Question(NamedTuple):
    """Positions are in the crop."""

    crop: Image.Image
    near: Points
    keep: Callable[[Label], Label | None] = _if_sure
    """From the teacher's answer, to the label that is learned."""
    kind: str = PSEUDO_LABELLED
    box: Doubles | None = None


Lesson = Callable[[Aligner], Iterable[Question]]
"""What is asked about one photo, which is read only then."""


def softened(face: LabelledFace) -> Lesson:
    """Its labels, moved part of the way to the teacher's points."""

    def lesson(aligner: Aligner) -> Iterator[Question]:
        crop, to_crop = _cut(read_colours(face.image), face.points)
        points = to_crop.to_image(face.points)
        box = None if face.box is None else bounds(to_crop.to_image(as_points(face.box.reshape(2, 2))))

        def keep(label: Label) -> Label:
            return label._replace(points=points + _TRUST_IN_TEACHER * label.confidence * (label.points - points))

        yield Question(crop, points, keep, SOFTENED, box)

    return lesson


def relabelled(image: Path, points: Points, visibility: Array | None = None) -> Lesson:
    """A face with iBUG's points as another dataset places them, if the teacher agrees. A known `visibility` stays."""

    def lesson(aligner: Aligner) -> Iterator[Question]:
        crop, to_crop = _cut(read_colours(image), points)
        theirs = to_crop.to_image(points)

        def keep(label: Label) -> Label | None:
            gap = np.nanmean(np.abs(label.points - theirs)) / Similarity.around(label.points, 0).size
            if gap > _AGREEMENT or label.confidence < _FITTED:
                return None
            return label if visibility is None else label._replace(visibility=visibility)

        yield Question(crop, theirs, keep)

    return lesson


def boxed(photo: Path, boxes: Sequence[Similarity]) -> Lesson:
    """Those of the faces in some boxes that the teacher is sure of."""

    def lesson(aligner: Aligner) -> Iterator[Question]:
        image = read_picture(colours := read_colours(photo)).pyramid
        for box in boxes:
            fit, mean = fit_with_restarts(aligner, image, box), box.to_image(aligner.shape.mean_points)
            crop, to_crop = _cut(colours, mean)
            yield Question(crop, to_crop.to_image(fit.points if fit.confidence > _FITTED else mean))

    return lesson


def discovered(photo: Path) -> Lesson:
    """The faces in an unlabelled photo that the teacher is sure of."""

    def lesson(aligner: Aligner) -> Iterator[Question]:
        colours = read_colours(photo)
        for found in FaceFinder(bundled_detector(), aligner, _MIN_FACE).find(read_picture(colours)):
            if found.confidence > _FITTED:
                crop, to_crop = _cut(colours, found.points)
                yield Question(crop, to_crop.to_image(found.points))

    return lesson


def _cut(colours: Bytes, points: Points) -> tuple[Image.Image, Similarity]:
    """A crop around some points, and the transform from the image to it."""
    crop, corner = plain_crop(colours, points, _MARGIN)
    step = 1 + int(Similarity.around(points[~np.isnan(points)], 0).size // _LARGEST_FACE)
    return crop.reduce(step), Similarity(corner + (step - 1) / 2 * (1 + 1j), complex(step)).inverse()
