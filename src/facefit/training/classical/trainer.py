"""Building a 2D cascade stage by stage."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from facefit.alignment.classical.cascade import Cascade, Stage
from facefit.geometry.point_distribution import PointDistribution
from facefit.geometry.similarity import Points, Similarity
from facefit.runtime.kernel import Floats
from facefit.synthesis.subjects import PoseRange
from facefit.synthesis.views import Augmentation
from facefit.training.examples import Example
from facefit.training.faces import TrainingFaces
from facefit.training.runs import Training
from facefit.training.stream import Sampling, TrainingStream

PLAIN_SAMPLING = Sampling(
    1.5, starts=1, synthesized_share=0.15, poses=PoseRange(45, 25), augmentation=Augmentation(0, 0.2)
)
"""For models of what faces look like, which learn from true shapes and have no room for hard pictures."""

_MOST_CHOOSING = 330  # Validation examples that a stage's noise is chosen on.


class CascadeTrainer:
    def __init__(self, kind: type[Cascade], faces: TrainingFaces, sampling: Sampling, run: Training) -> None:
        self.stream, self._description = TrainingStream(faces, sampling, run), ""
        self._shared = TrainingStream(faces, Sampling(examples_per_face=12), run)  # So that every family starts alike.
        self.model = kind(faces.shape.uncoupled(), self._shared.learn_locators(self._shared.count))

    def train[Level](
        self, levels: Sequence[Level], learn: Callable[[CascadeTrainer, Level], Stage], for_confidence: int
    ) -> Cascade:
        """Learn a stage for each level, then a confidence head from up to `for_confidence` fits."""
        for number, level in enumerate(levels, 1):
            self._description = f"Stage {number} of {len(levels)}"
            self.model = replace(self.model, stages=(*self.model.stages, learn(self, level)))

        def fit(example: Example) -> tuple[Points, Floats]:
            points = self._so_far(example)
            return points, self.model.confidence_features(example.image, points)

        head = self._shared.learn_confidence(min(self._shared.count, for_confidence), fit)
        return replace(self.model, confidence_head=head)

    def _so_far(self, example: Example) -> Points:
        return self.model.run(example.image, self.model.start(example.image, example.start), self.model.stages)

    def _in_frame(self, example: Example, points: Points) -> tuple[Example, Similarity, Points]:
        frame = self.model.shape.frame_of(points)
        return example, frame, frame.to_face(points)

    def truths(self, most: int) -> Iterator[tuple[Example, Similarity, Points]]:
        """New examples, each with its frame and its true points in that frame."""
        examples = self.stream.draw(min(self.stream.count, most), self._description)
        return (self._in_frame(example, example.points) for example in examples)

    def attempts(self, most: int) -> Iterator[tuple[Example, Similarity, Points]]:
        """The same, with the points that the finished stages give."""
        examples = self.stream.draw(min(self.stream.count, most), self._description)
        return (self._in_frame(example, self._so_far(example)) for example in examples)

    def distribution(self, most_modes: int) -> PointDistribution:
        shapes = np.array([each.points for each in islice(self.stream.examples, min(self.stream.count, 3000))])
        return PointDistribution.of(self.model.shape.mean_points, shapes, most_modes)

    def best(self, stages: Sequence[Stage]) -> Stage:
        """Go down some candidates for as long as that lowers the validation error."""
        held_out = self.stream.validation[::3][:_MOST_CHOOSING]
        attempts = [(example, self._so_far(example)) for example in held_out]
        best, least, shape = stages[0], np.inf, self.model.shape
        for stage in stages:
            error = sum(
                np.abs(stage(each.image, shape, points) - each.points)[each.labelled].mean() / each.start.size
                for each, points in attempts
            )
            if error > least:
                break
            best, least = stage, error
        return best
