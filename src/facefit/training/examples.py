"""An endless stream of altered faces with a start each, for models that warp the image themselves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from facefit.compute.kernel import Array, Doubles
from facefit.geometry.fitting import refit
from facefit.geometry.morphable import RIGID, placed
from facefit.geometry.placement import Placement, Points
from facefit.imaging.pyramid import Pyramid
from facefit.imaging.window import Window
from facefit.synthesis.augmentation import jittered
from facefit.synthesis.eyelids import shut_eyes
from facefit.synthesis.pictures import Hardship, Picture, take_picture
from facefit.synthesis.subjects import PoseRange, Subject
from facefit.training.faces import TrainingFaces, random_start

_SPAN = 1.9  # The side of a picture, in faces.


@dataclass(frozen=True, eq=False)
class Example:
    image: Pyramid
    points: Points
    labelled: Array
    parameters: Doubles
    uncovered: Doubles
    facing: Doubles
    start: Placement


@dataclass(frozen=True, eq=False)
class Examples:
    """Nothing is stored: each picture is made, used for a few starts, and dropped."""

    faces: TrainingFaces
    synthesized_share: float
    poses: PoseRange
    hardship: Hardship
    mirrored_share: float = 0.5
    blinking_share: float = 0.0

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
        tight = Placement.around(subject.points, 0)
        size = min(tight.size, rng.uniform(75, 130))
        mirrored = rng.random() < self.mirrored_share and bool(subject.scheme.mirror)
        window = Window(Placement(tight.centre, complex(tight.size / size)), mirrored)
        side = round(_SPAN * size)
        picture = take_picture(subject, window, side, rng, self.hardship, self.faces.textures)
        middle = Placement((side - 1) / 2 * (1 + 1j), 1 + 0j)
        points = middle.to_image(picture.points)
        known = None if picture.parameters is None else placed(picture.parameters, middle)
        parameters = self.faces.shape.parameters_for(points, known)
        if self.blinking_share and rng.random() < self.blinking_share:
            points, parameters = self._blinking(picture, points, parameters, min(rng.uniform(0.6, 2), 1))
        if subject.box is not None and rng.random() < 0.6:  # The dataset's own kind of box.
            centre = middle.centre + complex(window.points(np.array(subject.box.centre)))
            start = jittered(Placement(centre, subject.box.axis / window.frame.axis), rng, 0.04, 0.06, 8)
        else:
            start = random_start(rng, points, self.faces.shape)
        image = Pyramid.of(np.rint(picture.view).astype(np.uint8))
        return Example(image, points, picture.labelled, parameters, picture.uncovered, picture.facing, start)

    def _blinking(self, picture: Picture, points: Points, parameters: Doubles, amount: float) -> tuple[Points, Doubles]:
        """Shut the picture's eyes, if both are in plain view."""
        model = self.faces.shape.face_model
        if not (self.faces.shape.is_coupled and model and (picture.uncovered * picture.facing)[36:48].min() > 0.5):
            return points, parameters
        points = shut_eyes(picture.view, points, amount)
        return points, np.append(parameters[:RIGID], refit(model, parameters, points, steps=1)[RIGID:])
