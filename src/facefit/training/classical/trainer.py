"""Building a 2D cascade stage by stage."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import TypeVar

import numpy as np

from facefit.alignment.cascade import Cascade, Stage
from facefit.compute.kernel import Floats
from facefit.geometry.distribution import PointDistribution
from facefit.geometry.placement import Placement, Points
from facefit.synthesis.pictures import Hardship
from facefit.synthesis.subjects import PoseRange
from facefit.training.cascade import Diet, Lessons
from facefit.training.examples import Example
from facefit.training.faces import TrainingFaces
from facefit.training.runs import Training

Level = TypeVar("Level")

PLAIN_DIET = Diet(1.5, starts=1, synthesized_share=0.15, poses=PoseRange(45, 25), hardship=Hardship(0, 0.2))
"""For models of what faces look like, which learn from true shapes and have no room for hard pictures."""

_MOST_CHOOSING = 330  # Validation examples that a stage's noise is chosen on.


class CascadeTrainer:
    def __init__(self, kind: type[Cascade], faces: TrainingFaces, diet: Diet, run: Training) -> None:
        self.lessons, self._description = Lessons(faces, diet, run), ""
        self._shared = Lessons(faces, Diet(examples_per_face=12), run)  # So that every family starts alike.
        self.model = kind(faces.shape.uncoupled(), self._shared.learn_locators(self._shared.count))

    def train(self, levels: Sequence[Level], learn: Callable[["CascadeTrainer", Level], Stage], judged: int) -> Cascade:
        """Learn a stage for each level, then a judge from up to `judged` fits."""
        for number, level in enumerate(levels, 1):
            self._description = f"Stage {number} of {len(levels)}"
            self.model = replace(self.model, stages=(*self.model.stages, learn(self, level)))

        def fit(example: Example) -> tuple[Points, Floats]:
            points = self._so_far(example)
            return points, self.model.evidence(example.image, points)

        return replace(self.model, judge=self._shared.learn_judge(min(self._shared.count, judged), fit))

    def _so_far(self, example: Example) -> Points:
        return self.model.run(example.image, self.model.start(example.image, example.start), self.model.stages)

    def _in_frame(self, example: Example, points: Points) -> tuple[Example, Placement, Points]:
        frame = self.model.shape.frame_of(points)
        return example, frame, frame.to_face(points)

    def truths(self, most: int) -> Iterator[tuple[Example, Placement, Points]]:
        """New examples, each with its frame and its true points in that frame."""
        examples = self.lessons.draw(min(self.lessons.count, most), self._description)
        return (self._in_frame(example, example.points) for example in examples)

    def attempts(self, most: int) -> Iterator[tuple[Example, Placement, Points]]:
        """The same, with the points that the finished stages give."""
        examples = self.lessons.draw(min(self.lessons.count, most), self._description)
        return (self._in_frame(example, self._so_far(example)) for example in examples)

    def distribution(self, most_modes: int) -> PointDistribution:
        shapes = np.array([each.points for each in islice(self.lessons.examples, min(self.lessons.count, 3000))])
        return PointDistribution.of(self.model.shape.mean_points, shapes, most_modes)

    def best(self, stages: Sequence[Stage]) -> Stage:
        """Go down some candidates for as long as that lowers the validation error."""
        held_out = self.lessons.validation[::3][:_MOST_CHOOSING]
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
