"""What training any cascade of fixed features takes: a stream of examples, the locators, and a confidence head.

Each stage learns from newly drawn examples that the finished stages have just been run on. So it
meets the errors that they really leave, and no picture needs to be kept.
"""

import cmath
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from facefit.alignment.features.sift import DescriptorScale
from facefit.alignment.locator import Locator, PackedLocators, locate
from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Array, Doubles, Floats
from facefit.runtime.layers.dense import Dense
from facefit.runtime.progress import progress
from facefit.synthesis.subjects import PoseRange
from facefit.synthesis.views import Augmentation
from facefit.training.confidence import as_negative, train_confidence
from facefit.training.examples import Example, Examples
from facefit.training.faces import TrainingFaces
from facefit.training.regression import LeastSquares, chunks
from facefit.training.runs import Training

_LOCATORS = (DescriptorScale(18.0, 0.16, 2.2), DescriptorScale(24.0, 0.12, 1.9))
_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # Times the mean variance of the features.
_MOST_FOR_CONFIDENCE = 40_000
_LEAST_NEW_SHARE = 0.03


@dataclass(frozen=True)
class Sampling:
    """The examples that a method learns from."""

    examples_per_face: float = 24
    """For each stage."""
    starts: int = 3
    """For each picture. A further start costs far less than a further picture."""
    kept_pictures: int = 0
    """So many recent ones go on to get new starts. With few faces, the next stage then needs few new pictures."""
    synthesized_share: float = 0.3
    poses: PoseRange = PoseRange(yaw=55, pitch=30)
    augmentation: Augmentation = Augmentation(occluded=0.2, degraded=0.6)


class TrainingStream:
    def __init__(self, faces: TrainingFaces, sampling: Sampling, run: Training) -> None:
        self.faces, self.rng, self._last_choice = faces, np.random.default_rng(run.seed), 0
        share = run.synthesized_share(sampling.synthesized_share)
        self.source = Examples(faces, share, sampling.poses, sampling.augmentation)
        self.count = max(round(run.effort * sampling.examples_per_face * len(faces.training)), 300)
        self.examples = (
            self._reusing(sampling)
            if sampling.kept_pictures
            else self.source.stream(faces.training, self.rng, sampling.starts)
        )
        held_out = replace(self.source, augmentation=Augmentation(0, 0)).stream(faces.validation, self.rng)
        self.validation = list(islice(held_out, min(max(9 * len(faces.validation), 90), 1800)))

    def _reusing(self, sampling: Sampling) -> Iterator[Example]:
        """A stage sees as many different pictures as if all were new."""
        pictures, usual = self.source.stream(self.faces.training, self.rng, starts=1), 1 / sampling.starts
        kept = deque[Example](maxlen=min(sampling.kept_pictures, round(usual * self.count)))
        new_share = max(usual - sampling.kept_pictures / self.count, _LEAST_NEW_SHARE)
        while True:
            if not kept or self.rng.random() < (new_share if len(kept) == kept.maxlen else 2 * usual):
                kept.append(next(pictures))
                yield kept[-1]
            else:
                yield self.source.restarted(kept[self.rng.integers(len(kept))], self.rng)

    def draw(self, count: int, description: str) -> Iterator[Example]:
        return (next(self.examples) for _ in progress(range(count), description))

    def learn_locators(self, count: int) -> tuple[Locator, ...]:
        locators: list[Locator] = []
        for number, scale in enumerate(_LOCATORS, 1):
            packed = PackedLocators.of(locators)

            def sample(
                example: Example, scale: DescriptorScale = scale, earlier: PackedLocators = packed
            ) -> tuple[Floats, Doubles, float]:
                frame, truth = locate(example.image, example.start, earlier), self.faces.shape.frame_of(example.points)
                shift, stretch = (truth.centre - frame.centre) / frame.axis, cmath.log(truth.axis / frame.axis)
                target = np.array([shift.real, shift.imag, stretch.real, stretch.imag])
                return Locator.features(scale, example.image, frame), target, 1.0

            problem = LeastSquares(map(sample, self.draw(count, f"Locator {number} of {len(_LOCATORS)}")))
            inputs, targets, _ = next(chunks(map(sample, self.validation)))
            regressor = self.best_ridge(problem, problem.variances.mean(), inputs, targets, np.ones(4))
            locators.append(Locator(scale, regressor))
        return tuple(locators)

    def best_ridge(
        self, problem: LeastSquares, units: Array | float, inputs: Floats, targets: Array, counted: Array
    ) -> Dense:
        """Raise the penalty for as long as that lowers the validation error of the `counted` outputs.

        Each solution is costly and neighbouring stages choose alike, so the search starts just under the last choice.
        """
        best, least = None, np.inf
        for index in range(max(self._last_choice - 1, 0), len(_PENALTIES)):
            weights, biases = problem.solve(_PENALTIES[index] * units)
            error = np.nanmean(np.abs(inputs @ weights + biases - targets) * counted)
            if error > least:
                break
            best, least, self._last_choice = (weights, biases), error, index
        assert best is not None
        return Dense.quantised(*best, typical=inputs.mean(0))

    def learn_confidence(self, count: int, read: Callable[[Example], tuple[Points, Floats]]) -> Dense:
        """The log odds of a good fit, from the features that `read` gives with its points."""
        # It must also know the poses that the stages have not learned, so as to doubt them.
        self.examples = replace(self.source, poses=PoseRange()).stream(self.faces.training, self.rng)
        drawn, backgrounds = self.draw(min(count, _MOST_FOR_CONFIDENCE), "Confidence"), self.faces.backgrounds
        examples = (as_negative(each, self.rng, backgrounds) if self.rng.random() < 0.4 else each for each in drawn)
        weights, bias, mean = train_confidence(read, examples, penalty=0.003)
        return Dense.quantised(weights, bias, typical=mean)


def robust_weight(moves: Array) -> float:
    """Squared error would let a few lost faces outweigh the rest. Weighted by this, it is the mean distance."""
    return 1 / (np.abs(moves[~np.isnan(moves)]).mean() + 0.02)
