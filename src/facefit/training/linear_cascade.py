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
from facefit.alignment.coupling import advance, state_of
from facefit.alignment.linear_cascade import LinearCascade, Locator, Sampling, Stage
from facefit.compute.kernel import Array, Doubles, Floats
from facefit.evaluation.metrics import rotation_gap
from facefit.geometry.fitting import fit_parameters
from facefit.geometry.morphable import rotation_of
from facefit.geometry.placement import Placement, align
from facefit.layers.dense import Dense
from facefit.synthesis.pictures import Hardship
from facefit.synthesis.subjects import PoseRange
from facefit.training.confidence import chance_of_good_fit, spoiled
from facefit.training.examples import Example, Examples
from facefit.training.faces import TrainingFaces
from facefit.training.progress import Progress, silent
from facefit.training.regression import LeastSquares, chunks, logistic_regression, principal_components

LinearMethod = Literal["ccr", "sdm", "cr-3dmp"]

_PENALTIES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0)  # Times the mean variance of the features.
_PARAMETER_RATES = (0.0, 0.05, 0.1, 0.2, 0.3, 0.45, 0.6)
_POINT_RATES = (0.0, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5)


@dataclass(frozen=True)
class LinearRecipe:
    method: LinearMethod = "ccr"
    """`sdm` has no Q and no coupling. `cr-3dmp` has no R: its points are the 3D model's."""
    synthesized_share: float = 0.3
    poses: PoseRange = PoseRange(yaw=55, pitch=30)
    examples_per_face: int = 24
    """For each stage."""
    hardship: Hardship = Hardship(occluded=0.2, degraded=0.6)
    robust: float = 1.0
    components: int = 32
    locators: tuple[Sampling, ...] = (Sampling(20.0, 0.17, 2.2), Sampling(24.0, 0.14, 1.9))
    stages: tuple[Sampling, ...] = (
        Sampling(32.0, 0.12, 1.7),
        Sampling(44.0, 0.09, 1.55),
        Sampling(62.0, 0.07, 1.5),
        Sampling(0.0, 0.055),
        Sampling(86.0, 0.042, 1.35),
        Sampling(0.0, 0.032),
    )
    seed: int = 0


def train_linear_cascade(faces: TrainingFaces, recipe: LinearRecipe, progress: Progress = silent) -> LinearCascade:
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
        self.count = max(recipe.examples_per_face * len(faces.training), 300)
        held_out = replace(examples, hardship=Hardship(0, 0)).stream(faces.validation, self.rng)
        self.validation = list(islice(held_out, min(max(9 * len(faces.validation), 90), 1800)))

        mean_points, parameters = faces.mean_points, np.empty(0)
        if recipe.method != "sdm":
            parameters = fit_parameters(faces.face_model, mean_points)
            mean_points = faces.face_model.project(parameters)
        self.cascade = LinearCascade(mean_points, parameters, faces.face_model)

    def _draw(self, count: int, description: str) -> Iterator[Example]:
        return (next(self.examples) for _ in self.progress(range(count), description))

    def add_locator(self, sampling: Sampling, description: str) -> None:
        def sample(example: Example) -> tuple[Floats, Doubles, float]:
            frame, truth = self.cascade.locate(example.image, example.start), self._frame_of(example)
            shift, stretch = (truth.centre - frame.centre) / frame.axis, cmath.log(truth.axis / frame.axis)
            target = np.array([shift.real, shift.imag, stretch.real, stretch.imag])
            return Locator.features(sampling, example.image, frame), target, 1.0

        problem = LeastSquares(map(sample, self._draw(self.count // 2, description)))
        inputs, targets, _ = next(chunks(map(sample, self.validation)))
        regressor = _best_ridge(problem, problem.variances.mean(), inputs, targets, np.ones(4))
        self.cascade = replace(self.cascade, locators=(*self.cascade.locators, Locator(sampling, regressor)))

    def _frame_of(self, example: Example) -> Placement:
        return align(self.cascade.mean_points, example.points)

    def _observe(self, example: Example, sampling: Sampling) -> tuple[Floats, Floats, Floats]:
        """The descriptors and state that the next stage will see, and the update that it should answer."""
        cascade = self.cascade
        step = cascade.run(example.image, cascade.start(example.image, example.start), cascade.stages)
        gradients, descriptors, state = cascade.observe(example.image, step, sampling)
        truth = state_of(example.points, example.parameters[: len(step.parameters)], gradients.frame)
        return descriptors, state, truth - state

    def add_stage(self, sampling: Sampling, description: str) -> None:
        first = islice(self.examples, min(self.count, 2400))
        descriptors = np.array([self._observe(example, sampling)[0] for example in first])
        grouped = descriptors.reshape(len(descriptors), -1, sift.LENGTH)
        reduction = Dense.quantised(*principal_components(grouped, self.recipe.components))
        features, coordinates = reduction.biases.size, 2 * len(self.cascade.mean_points)

        def sample(example: Example) -> tuple[Floats, Floats, float]:
            descriptors, state, target = self._observe(example, sampling)
            # Squared error would let a few lost faces outweigh the rest; this makes it the mean distance.
            weight = 1 / (np.abs(target[:coordinates]).mean() + 0.01) ** self.recipe.robust
            return np.concatenate([reduction(descriptors), state]), target, weight

        problem = LeastSquares(map(sample, self._draw(self.count, description)))
        inputs, targets, _ = next(chunks(map(sample, self.validation)))
        # The state's units are mixed, and what it says is not noisy, so its penalty is its own and light.
        units = 0.01 * problem.variances + 1e-6
        units[:features] = problem.variances[:features].mean()
        regressors = _best_ridge(problem, units, inputs, targets, np.arange(targets.shape[1]) < coordinates)
        rates = {"sdm": (0.0, 0.0), "cr-3dmp": (0.0, 1.0)}.get(self.recipe.method)
        rates = rates or self._best_rates(inputs[:, features:], [regressors(each) for each in inputs], targets)
        stage = Stage(sampling, reduction, regressors, *rates)
        self.cascade = replace(self.cascade, stages=(*self.cascade.stages, stage))

    def _best_rates(self, states: Floats, updates: list[Floats], targets: Floats) -> tuple[float, float]:
        """Eta by the rotation's error on validation faces, and xi by the points'."""
        table, unmoved = self.cascade.face_model.table, Placement(0j, 1 + 0j)
        states = np.ascontiguousarray(states)
        truths = [advance(*pair, unmoved, table, 0.0, 0.0) for pair in zip(states, targets, strict=True)]

        def errors(*rates: float) -> Doubles:
            rows = []
            for state, update, (true_points, true_parameters) in zip(states, updates, truths, strict=True):
                points, parameters = advance(state, update, unmoved, table, *rates)
                turn = rotation_gap(rotation_of(parameters), rotation_of(true_parameters))
                rows.append((turn, np.abs(points - true_points).mean()))
            return np.asarray(np.mean(rows, axis=0))

        parameter_rate = min(_PARAMETER_RATES, key=lambda rate: errors(rate, 0.0)[0])
        return parameter_rate, min(_POINT_RATES, key=lambda rate: errors(0.0, rate)[1])

    def add_judge(self) -> None:
        cascade, evidence, chances = self.cascade, [], []
        for example in self._draw(self.count // 2, "Confidence"):
            if self.rng.random() < 0.4:
                example = spoiled(example, self.rng)
            step = cascade.run(example.image, cascade.start(example.image, example.start), cascade.stages)
            evidence.append(cascade.evidence(step))
            chances.append(chance_of_good_fit(step.points, example.points))
            if len(evidence) == 40_000:
                break
        weights = logistic_regression(np.array(evidence), np.array(chances), penalty=0.003)
        self.cascade = replace(cascade, judge=Dense.quantised(*weights))


def _best_ridge(problem: LeastSquares, units: Array | float, inputs: Floats, targets: Array, counted: Array) -> Dense:
    """Raise the penalty for as long as that lowers the validation error of the `counted` outputs."""
    best, least = None, np.inf
    for penalty in _PENALTIES:
        weights, biases = problem.solve(penalty * units)
        error = np.mean(np.abs(inputs @ weights + biases - targets) * counted)
        if error > least:
            break
        best, least = (weights, biases), error
    assert best is not None
    return Dense.quantised(*best)
