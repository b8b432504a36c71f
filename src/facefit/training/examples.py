"""An endless stream of augmented faces with a start each, for models that warp the image themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from facefit.alignment.shape_model import transform_face
from facefit.geometry.schemes import PARTS
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.glare import without_glare
from facefit.imaging.pyramid import Pyramid
from facefit.imaging.window import Window
from facefit.morphable.fitting import refine_parameters
from facefit.morphable.model import RIGID, transformed
from facefit.runtime.kernel import Array, Doubles
from facefit.synthesis.augmentation import jittered, shrunk, small_face
from facefit.synthesis.eyes import shut_eyes
from facefit.synthesis.subjects import PoseRange, Subject
from facefit.synthesis.views import Augmentation, View, augmented_view
from facefit.training.faces import TrainingFaces, random_start

_SPAN = 1.9  # The side of a view, in faces.
_FACE_SIZES = 75, 130  # In a view, unless the photo's own is smaller.
LARGEST_SIDE = round(_SPAN * _FACE_SIZES[1])


@dataclass(frozen=True, eq=False)
class Example:
    image: Pyramid
    points: Points
    labelled: Array
    parameters: Doubles
    uncovered: Doubles
    facing: Doubles
    start: Similarity
    is_negative: bool = False
    """If so, it has no face to find from its start, and teaches only confidence."""


@dataclass(frozen=True, eq=False)
class Examples:
    """Nothing is stored: each view is made, used for a few starts, and dropped."""

    faces: TrainingFaces
    synthesized_share: float
    poses: PoseRange
    augmentation: Augmentation
    mirrored_share: float = 0.5
    blinking_share: float = 0.0
    small_share: float = 0.0

    def stream(self, subjects: Sequence[Subject], rng: Generator, starts: int = 3) -> Iterator[Example]:
        while True:
            for index in rng.permutation(len(subjects)):
                yield (example := self.of(subjects[index], rng))
                for _ in range(starts - 1):
                    yield self.restarted(example, rng)

    def restarted(self, example: Example, rng: Generator) -> Example:
        return replace(example, start=random_start(rng, example.points, self.faces.shape))

    def of(self, subject: Subject, rng: Generator) -> Example:
        if rng.random() < self.synthesized_share:
            subject = subject.posed(rng, self.poses)
        tight = Similarity.around(subject.points, 0)
        size = min(tight.size, rng.uniform(*_FACE_SIZES))
        mirrored = rng.random() < self.mirrored_share and bool(subject.scheme.mirror)
        window = Window(Similarity(tight.centre, complex(tight.size / size)), mirrored)
        side = round(_SPAN * size)
        view = augmented_view(subject, window, side, rng, self.augmentation, self.faces.textures)
        middle = Similarity((side - 1) / 2 * (1 + 1j), 1 + 0j)
        points = middle.to_image(view.points)
        known = None if view.parameters is None else transformed(view.parameters, middle)
        parameters = self.faces.shape.parameters_for(points, known)
        if self.blinking_share and rng.random() < self.blinking_share:
            points, parameters = self._blinking(view, points, parameters, min(rng.uniform(0.6, 2), 1))
        if subject.box is not None and rng.random() < 0.6:  # The dataset's own kind of box.
            centre = middle.centre + complex(window.points(np.array(subject.box.centre)))
            start = jittered(Similarity(centre, subject.box.axis / window.frame.axis), rng, 0.04, 0.06, 8)
        else:
            start = random_start(rng, points, self.faces.shape)
        image = Pyramid.of(np.rint(view.pixels).astype(np.uint8))
        image = without_glare(image, self.faces.shape.frame_of(points)) if self.augmentation.hard else image
        example = Example(image, points, view.labelled, parameters, view.uncovered, view.facing, start)
        if self.small_share and rng.random() < self.small_share:
            return made_small(example, max(size / small_face(rng), 1), rng)
        return example

    def _blinking(self, view: View, points: Points, parameters: Doubles, amount: float) -> tuple[Points, Doubles]:
        """Shut the view's eyes, if both are in plain view."""
        model = self.faces.shape.face_model
        if not (
            self.faces.shape.is_coupled and model and (view.uncovered * view.facing).take(PARTS["eyes"]).min() > 0.5
        ):
            return points, parameters
        points = shut_eyes(view.pixels, points, amount)
        return points, np.append(parameters[:RIGID], refine_parameters(model, parameters, points, steps=1)[RIGID:])


def made_small(example: Example, factor: float, rng: Generator) -> Example:
    side = round(example.image.width / factor)
    image = shrunk(example.image, side, rng)
    step = example.image.width / side
    to_sharp = Similarity((step - 1) / 2 * (1 + 1j), complex(step))
    points, parameters = transform_face(example.points, example.parameters, to_sharp.inverse())
    start = to_sharp.inverse().moved(*example.start)
    return replace(example, image=image, points=points, parameters=parameters, start=start)
