"""Training the linear cascade, and the paper's baselines, which are the same with a part switched off.

`sdm` has no Q and no coupling. `cr-3dmp` has no R: its points are the 3D model's.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice, starmap

import numpy as np

from facefit.alignment.coupled.coupling import state_of
from facefit.alignment.coupled.linear import LinearCascade, Stage, Step
from facefit.alignment.features import sift
from facefit.alignment.features.sift import DescriptorScale
from facefit.errors import DatasetError
from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Floats
from facefit.runtime.layers.dense import Dense
from facefit.training.coupling_rates import best_coupling_rates
from facefit.training.examples import Example
from facefit.training.faces import TrainingFaces
from facefit.training.regression import LeastSquares, chunks, principal_components
from facefit.training.runs import Training
from facefit.training.stream import Sampling, TrainingStream, robust_weight

STAGES = (
    DescriptorScale(36.0, 0.115, 1.7),
    DescriptorScale(48.0, 0.08, 1.55),
    DescriptorScale(62.0, 0.06, 1.45),
    DescriptorScale(0.0, 0.046),
    DescriptorScale(84.0, 0.036, 1.3),
    DescriptorScale(0.0, 0.027),
)
_COMPONENTS, _FOR_COMPONENTS = 32, 2400


def train(faces: TrainingFaces, run: Training, stages: Sequence[DescriptorScale] = STAGES) -> LinearCascade:
    if run.method == "cr-3dmp" and not faces.shape.is_coupled:
        raise DatasetError("cr-3dmp regresses only the 3D model, so it needs iBUG's 68 points")
    stream = TrainingStream(faces, Sampling(kept_pictures=2700), run)
    shape = faces.shape.uncoupled() if run.method == "sdm" else faces.shape
    cascade = LinearCascade(shape, stream.learn_locators(stream.count // 2))
    for number, scale in enumerate(stages, 1):
        stage = _next_stage(cascade, scale, stream, run.method, f"Stage {number} of {len(stages)}")
        cascade = replace(cascade, stages=(*cascade.stages, stage))

    def fit(example: Example) -> tuple[Points, Floats]:
        step = _so_far(cascade, example)
        return step.points, step.confidence_features

    return replace(cascade, confidence_head=stream.learn_confidence(stream.count // 2, fit))


def _so_far(cascade: LinearCascade, example: Example) -> Step:
    return cascade.run(example.image, cascade.start(example.image, example.start))


def _observe(cascade: LinearCascade, example: Example, scale: DescriptorScale) -> tuple[Floats, Floats, Floats]:
    """The descriptors and state that the next stage will see, and the update that it should predict."""
    step = _so_far(cascade, example)
    frame = cascade.shape.frame_of(step.points)
    if not scale.face_size and step.frame:
        view = next(stage.scale for stage in reversed(cascade.stages) if stage.scale.face_size)
        frame, scale = step.frame, replace(view, cell=scale.cell)
    descriptors = scale.describe(example.image, frame, step.points)
    state = state_of(step.points, step.parameters, frame)
    truth = state_of(example.points, example.parameters[: len(step.parameters)], frame)
    truth[: 2 * len(step.points)][~example.labelled.repeat(2)] = np.nan
    return descriptors, state, truth - state


def _next_stage(
    cascade: LinearCascade, scale: DescriptorScale, stream: TrainingStream, method: str, description: str
) -> Stage:
    observed = (_observe(cascade, example, scale) for example in stream.draw(stream.count, description))
    first = list(islice(observed, _FOR_COMPONENTS))
    grouped = np.array([descriptors for descriptors, *_ in first]).reshape(len(first), -1, sift.LENGTH)
    reduction = Dense.quantised(*principal_components(grouped, _COMPONENTS))
    features, coordinates = reduction.biases.size, 2 * cascade.shape.count

    def sample(descriptors: Floats, state: Floats, target: Floats) -> tuple[Floats, Floats, float]:
        return np.concatenate([reduction(descriptors), state]), target, robust_weight(target[:coordinates])

    problem = LeastSquares(starmap(sample, chain(first, observed)))
    inputs, targets, _ = next(chunks(sample(*_observe(cascade, each, scale)) for each in stream.validation))
    # The state's units are mixed, and what it says is not noisy, so its penalty is its own and light.
    units = 0.01 * problem.variances + 1e-6
    units[:features] = problem.variances[:features].mean()
    regressors = stream.best_ridge(problem, units, inputs, targets, np.arange(targets.shape[1]) < coordinates)
    rates = (0.0, 1.0) if method == "cr-3dmp" else (0.0, 0.0)
    if method == "ccr" and cascade.shape.is_coupled:
        rates = best_coupling_rates(cascade.shape, inputs[:, features:], [regressors(each) for each in inputs], targets)
    return Stage(scale, reduction, regressors, *rates)
