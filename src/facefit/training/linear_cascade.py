"""Training the linear cascade, and the paper's baselines, which are the same with a part switched off.

Each stage learns from newly drawn examples that the finished stages have just been run on. So it
meets the errors that they really leave, and no example needs to be kept.
"""

import cmath
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal

import numpy as np

from facefit.alignment import sift
from facefit.alignment.coupling import state_of
from facefit.alignment.linear_cascade import LinearCascade, Locator, Sampling, Stage
from facefit.compute.kernel import Array, Doubles, Floats
from facefit.errors import DatasetError
from facefit.layers.dense import Dense
from facefit.synthesis.pictures import Hardship
from facefit.synthesis.subjects import PoseRange
from facefit.training.confidence import chance_of_good_fit, spoiled
from facefit.training.coupling_rates import best_rates
from facefit.training.examples import Example, Examples
from facefit.training.faces import TrainingFaces
from facefit.training.progress import Progress, silent
from facefit.training.regression import LeastSquares, chunks, logistic_regression, principal_components

LinearMethod = Literal["ccr", "sdm", "cr-3dmp"]

_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # Times the mean variance of the features.


@dataclass(frozen=True)
class LinearRecipe:
    method: LinearMethod = "ccr"
    """`sdm` has no Q and no coupling. `cr-3dmp` has no R: its points are the 3D model's."""
    synthesized_share: float = 0.3
    poses: PoseRange = PoseRange(yaw=55, pitch=30)
    examples_per_face: float = 24
    """For each stage."""
    hardship: Hardship = Hardship(occluded=0.2, degraded=0.6)
    components: int = 32
    locators: tuple[Sampling, ...] = (Sampling(18.0, 0.16, 2.2), Sampling(24.0, 0.12, 1.9))
    stages: tuple[Sampling, ...] = (
        Sampling(36.0, 0.115, 1.7),
        Sampling(48.0, 0.08, 1.55),
        Sampling(62.0, 0.06, 1.45),
        Sampling(0.0, 0.046),
        Sampling(84.0, 0.036, 1.3),
        Sampling(0.0, 0.027),
    )
    seed: int = 0


def train_linear_cascade(faces: TrainingFaces, recipe: LinearRecipe, progress: Progress = silent) -> LinearCascade:
    if recipe.method == "cr-3dmp" and not faces.shape.is_coupled:
        raise DatasetError("cr-3dmp regresses only the 3D model, so it needs iBUG's 68 points")
    trainer = _Trainer(faces, recipe, progress)
    for number, sampling in enumerate(recipe.locators, 1):
        trainer.add_locator(sampling, f"Locator {number} of {len(recipe.locators)}")
    for number, sampling in enumerate(recipe.stages, 1):
        trainer.add_stage(sampling, f"Stage {number} of {len(recipe.stages)}")
    trainer.add_judge()
    return trainer.cascade


class _Trainer:
    def __init__(self, faces: TrainingFaces, recipe: LinearRecipe, progress: Progress) -> None:
        self.recipe, self.progress, self.rng = recipe, progress, np.random.default_rng(recipe.seed)
        examples = Examples(faces, recipe.synthesized_share, recipe.poses, recipe.hardship)
        self.examples = examples.stream(faces.training, self.rng)
        self.count = max(round(recipe.examples_per_face * len(faces.training)), 300)
        held_out = replace(examples, hardship=Hardship(0, 0)).stream(faces.validation, self.rng)
        self.validation = list(islice(held_out, min(max(9 * len(faces.validation), 90), 1800)))

        shape = replace(faces.shape, mean_parameters=np.empty(0)) if recipe.method == "sdm" else faces.shape
        self.cascade, self.shape, self.source = LinearCascade(shape), shape, examples

    def _draw(self, count: int, description: str) -> Iterator[Example]:
        return (next(self.examples) for _ in self.progress(range(count), description))

    def add_locator(self, sampling: Sampling, description: str) -> None:
        def sample(example: Example) -> tuple[Floats, Doubles, float]:
            frame, truth = self.cascade.locate(example.image, example.start), self.shape.frame_of(example.points)
            shift, stretch = (truth.centre - frame.centre) / frame.axis, cmath.log(truth.axis / frame.axis)
            target = np.array([shift.real, shift.imag, stretch.real, stretch.imag])
            return Locator.features(sampling, example.image, frame), target, 1.0

        problem = LeastSquares(map(sample, self._draw(self.count // 2, description)))
        inputs, targets, _ = next(chunks(map(sample, self.validation)))
        regressor = _best_ridge(problem, problem.variances.mean(), inputs, targets, np.ones(4))
        self.cascade = replace(self.cascade, locators=(*self.cascade.locators, Locator(sampling, regressor)))

    def _observe(self, example: Example, sampling: Sampling) -> tuple[Floats, Floats, Floats]:
        """The descriptors and state that the next stage will see, and the update that it should answer."""
        cascade = self.cascade
        step = cascade.run(example.image, cascade.start(example.image, example.start), cascade.stages)
        gradients, descriptors, state = cascade.observe(example.image, step, sampling)
        truth = state_of(example.points, example.parameters[: len(step.parameters)], gradients.frame)
        truth[: 2 * len(step.points)][~example.labelled.repeat(2)] = np.nan
        return descriptors, state, truth - state

    def add_stage(self, sampling: Sampling, description: str) -> None:
        first = islice(self.examples, min(self.count, 2400))
        descriptors = np.array([self._observe(example, sampling)[0] for example in first])
        grouped = descriptors.reshape(len(descriptors), -1, sift.LENGTH)
        reduction = Dense.quantised(*principal_components(grouped, self.recipe.components))
        features, coordinates = reduction.biases.size, 2 * self.shape.count

        def sample(example: Example) -> tuple[Floats, Floats, float]:
            descriptors, state, target = self._observe(example, sampling)
            # Squared error would let a few lost faces outweigh the rest; this makes it the mean distance.
            weight = 1 / (np.nanmean(np.abs(target[:coordinates])) + 0.02)
            return np.concatenate([reduction(descriptors), state]), target, weight

        problem = LeastSquares(map(sample, self._draw(self.count, description)))
        inputs, targets, _ = next(chunks(map(sample, self.validation)))
        # The state's units are mixed, and what it says is not noisy, so its penalty is its own and light.
        units = 0.01 * problem.variances + 1e-6
        units[:features] = problem.variances[:features].mean()
        regressors = _best_ridge(problem, units, inputs, targets, np.arange(targets.shape[1]) < coordinates)
        rates = (0.0, 1.0) if self.recipe.method == "cr-3dmp" else (0.0, 0.0)
        if self.recipe.method == "ccr" and self.shape.is_coupled:
            rates = best_rates(self.shape, inputs[:, features:], [regressors(each) for each in inputs], targets)
        stage = Stage(sampling, reduction, regressors, *rates)
        self.cascade = replace(self.cascade, stages=(*self.cascade.stages, stage))

    def add_judge(self) -> None:
        cascade, evidence, chances = self.cascade, [], []
        # It must also know the poses that the stages were not taught, so as to doubt them.
        self.examples = replace(self.source, poses=PoseRange()).stream(self.source.faces.training, self.rng)
        for example in self._draw(self.count // 2, "Confidence"):
            if self.rng.random() < 0.4:
                example = spoiled(example, self.rng, self.source.faces.backgrounds)
            step = cascade.run(example.image, cascade.start(example.image, example.start), cascade.stages)
            evidence.append(cascade.evidence(step))
            chances.append(chance_of_good_fit(step.points, example.points))
            if len(evidence) == 40_000:
                break
        inputs = np.array(evidence)
        typical = inputs.mean(0)
        weights = logistic_regression(inputs, np.array(chances), penalty=0.003)
        self.cascade = replace(cascade, judge=Dense.quantised(*weights, typical=typical))


def _best_ridge(problem: LeastSquares, units: Array | float, inputs: Floats, targets: Array, counted: Array) -> Dense:
    """Raise the penalty for as long as that lowers the validation error of the `counted` outputs."""
    best, least = None, np.inf
    for penalty in _PENALTIES:
        weights, biases = problem.solve(penalty * units)
        error = np.nanmean(np.abs(inputs @ weights + biases - targets) * counted)
        if error > least:
            break
        best, least = (weights, biases), error
    assert best is not None
    return Dense.quantised(*best, typical=inputs.mean(0))
