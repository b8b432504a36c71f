"""Labelled faces held in memory, from which any number of posed views can be drawn."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from facefit.alignment.aligner import Fit
from facefit.datasets.dataset import Dataset
from facefit.datasets.labels import LabelledFace
from facefit.geometry.schemes import IBUG_68, Scheme
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid, sample
from facefit.imaging.window import Window
from facefit.io.images import read_pyramid
from facefit.models.loading import bundled_head
from facefit.morphable.fitting import MAX_REPROJECTION_ERROR, adapt_to_labels, fit_parameters, reprojection_error
from facefit.morphable.model import PITCH, YAW, MorphableModel
from facefit.runtime.kernel import Array, Doubles, Floats
from facefit.synthesis.profiling import MeshedPhoto, Turned

_LARGEST_FACE = 200  # Pixels. No model looks closer, so larger faces are stored shrunk.
_ADAPTING_FACES = 1000
_CONTEXT = 3.0  # Face sizes kept around a face.


@dataclass(frozen=True)
class PoseRange:
    """The angles, in degrees, to which faces are turned."""

    yaw: float = 90
    pitch: float = 40

    def draw(self, rng: Generator, parameters: Doubles) -> tuple[float, float]:
        """A new pitch and yaw, in radians.

        A head is only turned further the way that it faces, which shows no skin that the photo hides.
        A steep pitch goes with a small change of yaw: the two together leave too little of the photo in view.
        """
        pitch, yaw = np.degrees(parameters[[PITCH, YAW]])
        side = np.sign(yaw) if abs(yaw) > 6 else rng.choice([-1, 1])
        new_yaw = side * rng.uniform(min(side * yaw, self.yaw), self.yaw) if abs(yaw) < self.yaw else yaw
        reach = self.pitch * (1 - 0.5 * abs(new_yaw - yaw) / 90)
        new_pitch = np.clip(
            pitch + rng.triangular(-1, 0, 1) * 1.2 * reach, -max(self.pitch, -pitch), max(self.pitch, pitch)
        )
        return float(np.radians(new_pitch)), float(np.radians(new_yaw))


@dataclass(frozen=True, eq=False)
class Subject:
    """A face, as photographed or turned, with its labels in the photo's pixels."""

    image: Pyramid
    points: Points
    scheme: Scheme
    labelled: Array
    """For each point, false if it is only a guess that stands in for a missing label."""
    box: Similarity | None = None
    parameters: Doubles | None = None
    """Of the 3D model, if it fits."""
    turned: Turned | None = None
    visibility: Doubles | None = None
    """Of each point in the photo, if that is known."""

    @classmethod
    def load(cls, face: LabelledFace, points: Points, scheme: Scheme) -> Subject:
        return cls.cut(read_pyramid(face.image), face, points, scheme)

    @classmethod
    def of_fit(cls, image: Pyramid, fit: Fit) -> Subject:
        """With a bundled model's fit in place of labels."""
        return cls(image, fit.points, IBUG_68, np.ones(IBUG_68.points, bool), parameters=fit.parameters)

    @classmethod
    def cut(cls, image: Pyramid, face: LabelledFace, points: Points, scheme: Scheme) -> Subject:
        """With no more of its photo than training can use. `points` has no NaN."""
        tight, labelled = Similarity.around(points, 0), ~np.isnan(face.points)
        box = None if face.box is None else Similarity.of_box(face.box)
        if tight.size <= _LARGEST_FACE and image.height * image.width <= (_CONTEXT * tight.size) ** 2:
            return cls(image, points, scheme, labelled, box)
        step = max(1.0, tight.size / _LARGEST_FACE)
        half = round(_CONTEXT * tight.size / step / 2)
        window = Window(Similarity(complex(np.round(tight.centre)), complex(step)), mirrored=False)
        crop = Pyramid.of(np.rint(window.render(image, 2 * half + 1)).astype(np.uint8))
        if box is not None:
            box = Similarity((box.centre - window.frame.centre) / step + half * (1 + 1j), box.axis / step)
        return cls(crop, window.points(points) + half * (1 + 1j), scheme, labelled, box)

    def posed(self, rng: Generator, poses: PoseRange) -> Subject:
        """The same face in a random pose, or unchanged unless the 3D model fits all its points."""
        if self.parameters is None or not self.scheme.is_ibug:
            return self
        turned = self.meshed.turned(*poses.draw(rng, self.parameters))
        return replace(self, points=turned.points, box=None, parameters=turned.parameters, turned=turned)

    @cached_property
    def meshed(self) -> MeshedPhoto:
        assert self.parameters is not None
        return MeshedPhoto(bundled_head(), self.points, self.parameters)

    def render(self, window: Window, side: int) -> Floats:
        if self.turned is None:
            return window.render(self.image, side)
        canvas = window.frame.moved(-(side - 1) / 2 * (1 + 1j), 1)
        view = sample(self.image, self.turned.sources(canvas, side, side), canvas.size)
        return np.ascontiguousarray(view[:, ::-1]) if window.mirrored else view


def face_model_for(dataset: Dataset) -> MorphableModel | None:
    """The bundled 3D model, adapted to where these labels put each landmark."""
    if not dataset.scheme.ibug68:
        return None
    faces = dataset.faces[:: 1 + len(dataset.faces) // _ADAPTING_FACES]
    shapes = np.array([dataset.scheme.as_ibug(face.points) for face in faces])
    return adapt_to_labels(bundled_head().model.landmarks_only(), shapes, IBUG_68.mirror)


def fitted(subject: Subject, face_model: MorphableModel | None) -> Subject:
    """With the 3D model's parameters, if it fits the labels."""
    if face_model is None:
        return subject
    points = subject.scheme.as_ibug(subject.points)
    parameters = fit_parameters(face_model, points)
    fits = reprojection_error(face_model.table, parameters, points) < MAX_REPROJECTION_ERROR
    return replace(subject, parameters=parameters) if fits else subject
