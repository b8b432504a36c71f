"""The coupled cascade with learned patch features, and one perceptron as R and Q."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.alignment.coupled.coupling import state_of, take_steps
from facefit.alignment.features.patches import PatchCentres, read_patches
from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.similarity import Points, Similarity, align
from facefit.imaging.pyramid import Pyramid
from facefit.morphable.fitting import reprojection_error
from facefit.runtime.kernel import Array, Doubles, Floats, helper, kernel, portable, pretyped
from facefit.runtime.layers import network
from facefit.runtime.layers.dense import Dense, PackedDense, dot, joined, multiply
from facefit.runtime.layers.network import Network, PackedNetwork
from facefit.runtime.odds import probability

STAGES_FROM_A_SHAPE = 2
PATCH_FEATURES = 32
OFFSET, GATE, UNCOVERED, LOCAL_OUTPUTS = 0, 2, 3, 4
"""A patch's outputs for each of its two landmarks: an offset, and the logits of trusting that and of being in view."""
BIAS, OWN_LOGIT, LOG_LAST_MOVE, LOG_REPROJECTION_ERROR, FACE_LOGIT, CONFIDENCE_FEATURES = range(6)
"""What the confidence head reads."""

USUAL_ERROR = 0.02
"""In faces."""

_SURE_FACE_LOGIT = 4  # Beyond a plain yes, the face classifier says nothing about the fit.


class OutputLayout(NamedTuple):
    """Where each part of a perceptron's output starts. The state's update comes first."""

    gates: int
    """A logit for each patch. Only the last stage has the parts after these."""
    uncovered: int
    """A logit for each landmark, like `facing`."""
    facing: int
    good_fit: int
    errors: int
    """The log of each landmark's, in `USUAL_ERROR`s."""
    end: int


@portable
def output_layout(points: int, state_size: int, patches: int) -> OutputLayout:
    uncovered = state_size + patches
    good_fit = uncovered + 2 * points
    return OutputLayout(state_size, uncovered, uncovered + points, good_fit, good_fit + 1, good_fit + 1 + points)


@dataclass(frozen=True, eq=False)
class DeepStage:
    patches: PatchCentres
    network: Network
    """Shared by every patch."""
    projection: Dense
    """Each patch's own map from the network's output to its features."""
    local_head: Dense
    """Each patch's outputs, from its features alone."""
    regressors: tuple[Dense, ...]
    """R and Q as one perceptron, from all features and the state to an `OutputLayout`."""
    parameter_rate: float
    point_rate: float


class _PackedStage(NamedTuple):
    served: Array
    scales: Doubles
    side: int
    network: PackedNetwork
    projection: PackedDense
    local_head: PackedDense
    regressors: tuple[PackedDense, ...]
    parameter_rate: float
    point_rate: float


class _PackedCascade(NamedTuple):
    mean: Points
    table: Floats
    stages: tuple[_PackedStage, ...]
    confidence_head: Doubles
    face_classifier: Doubles
    """Empty if there is none."""
    estimates_errors: bool


class Reading(NamedTuple):
    fit: Fit
    confidence_features: Doubles
    hidden: Floats
    """The last hidden layers of the stages that every fit runs."""


@dataclass(frozen=True, eq=False)
class DeepCascade:
    shape: ShapeModel
    stages: tuple[DeepStage, ...]
    """The first reads one patch, of the whole face. The last serves every landmark."""
    confidence_head: Doubles
    """Weights on the confidence features, which give the log odds of a good fit."""
    face_classifier: Doubles | None = None
    """Weights on the hidden layers, then a bias, which give the log odds of a face against a hard negative."""
    estimates_errors: bool = False

    def __post_init__(self) -> None:
        count, fits = self.shape.count, self.confidence_head.shape == (CONFIDENCE_FEATURES,)
        for stage in self.stages:
            served = stage.patches.served
            layout = output_layout(count, self.shape.state_size, len(served))
            end = layout.end if self.estimates_errors else layout.errors
            fits &= stage.regressors[-1].biases.size >= (end if stage is self.stages[-1] else layout.uncovered)
            fits &= served.max() < count and len(stage.local_head.biases) == len(served)
            fits &= len(stage.regressors) == len(self.stages[0].regressors)
        width = sum(stage.regressors[-1].input_scales.size for stage in self.stages[-STAGES_FROM_A_SHAPE:])
        fits &= self.face_classifier is None or self.face_classifier.shape == (width + 1,)
        if not fits or len(np.unique(self.stages[-1].patches.served)) != count:
            raise ValueError("the cascade's parts do not match")

    def fit_box(self, image: Pyramid, start: Similarity) -> Fit:
        return self._read(image, *self.shape.mean_face(start), 0)[0]

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        first = max(len(self.stages) - STAGES_FROM_A_SHAPE, 0)
        return self._read(image, *self.shape.relaxed(start.points, start.parameters), first)[0]

    def refine(self, image: Pyramid, start: Fit) -> Fit:
        """By the last stage alone."""
        return self._read(image, *self.shape.relaxed(start.points, start.parameters), len(self.stages) - 1)[0]

    def read(self, image: Pyramid, start: Similarity) -> Reading:
        return Reading(*self._read(image, *self.shape.mean_face(start), 0))

    def _read(self, image: Pyramid, points: Points, parameters: Doubles, first: int) -> tuple[Fit, Doubles, Floats]:
        results = _run(image, points, parameters, first, self._packed)
        points, parameters, logit, visibility, errors, features, hidden = results
        known = parameters if len(parameters) else None
        return Fit(points, known, probability(logit), visibility, errors if len(errors) else None), features, hidden

    @cached_property
    def _packed(self) -> _PackedCascade:
        stages = []
        for each in self.stages:
            layers = each.network.packed, each.projection.packed, each.local_head.packed
            regressors = tuple(layer.packed for layer in each.regressors)
            rates = float(each.parameter_rate), float(each.point_rate)
            patches = each.patches.served, each.patches.scales, each.patches.side
            stages.append(_PackedStage(*patches, *layers, regressors, *rates))
        classifier = np.empty(0) if self.face_classifier is None else self.face_classifier
        mean, table = self.shape.mean_points, self.shape.table
        return pretyped(
            _PackedCascade(mean, table, tuple(stages), self.confidence_head, classifier, self.estimates_errors)
        )


@kernel
def _run(
    image: Pyramid, points: Points, parameters: Doubles, first: int, cascade: _PackedCascade
) -> tuple[Points, Doubles, float, Doubles, Doubles, Doubles, Floats]:
    """Algorithm 2 from stage `first` on; and then the fit's confidence and its points' visibility and errors."""
    mean, table, stages, confidence_head, face_classifier, estimates_errors = cascade
    outputs = hidden = np.empty(0, np.float32)
    for t in range(first, len(stages)):
        # The features Φ(x, I).
        served, scales, side, encoder, projection, local_head, regressors, eta, xi = stages[t]
        frame = align(mean, points)
        maps = network.run(read_patches(image, frame.axis, points, served, scales, side), encoder)[-1]
        features, state = multiply(maps.reshape(maps.size), projection), state_of(points, parameters, frame)

        # The regressions Δx = R(Φ) and Δp = Q(Φ), and each patch's own offset.
        outputs = joined(features, state)
        for layer in range(len(regressors)):
            if layer == len(regressors) - 1 and t >= len(stages) - STAGES_FROM_A_SHAPE:
                hidden = joined(hidden, outputs)
            outputs = multiply(outputs, regressors[layer])
        local = multiply(features, local_head)
        layout = output_layout(len(points), len(state), len(served))
        _add_local_outputs(outputs, local, served, layout, t == len(stages) - 1)

        # Steps 1 to 3: update x, update p, and draw them together.
        points, parameters = take_steps(state, outputs, len(points), frame, table, eta, xi)

    visibility, errors, moved = np.empty(len(points)), np.empty(len(points) * estimates_errors), 1e-6
    for index in range(len(errors)):
        errors[index] = abs(frame.axis) * USUAL_ERROR * np.exp(outputs[layout.errors + index])
    for index in range(len(points)):
        uncovered, facing = outputs[layout.uncovered + index], outputs[layout.facing + index]
        visibility[index] = 1 / ((1 + np.exp(-uncovered)) * (1 + np.exp(-facing)))
        moved += np.sqrt(outputs[2 * index] ** 2 + outputs[2 * index + 1] ** 2) / len(points)
    found = np.ones(CONFIDENCE_FEATURES)
    found[OWN_LOGIT], found[LOG_LAST_MOVE] = outputs[layout.good_fit], np.log(moved)
    if len(parameters):
        found[LOG_REPROJECTION_ERROR] = math.log(reprojection_error(table, parameters, points))
    if len(face_classifier) > len(hidden) + 1:  # Too few stages have run to ask it.
        found[FACE_LOGIT] = _SURE_FACE_LOGIT
    elif len(face_classifier):
        found[FACE_LOGIT] = min(dot(hidden, face_classifier) + face_classifier[-1], _SURE_FACE_LOGIT)
    return points, parameters, dot(found, confidence_head), visibility, errors, found, hidden


@helper
def _add_local_outputs(outputs: Floats, local: Floats, served: Array, layout: OutputLayout, is_last: bool) -> None:
    """Each patch's own offsets join the perceptron's as far as both trust them."""
    for patch in range(len(served)):
        for slot in range(2):
            landmark, own = served[patch, slot], patch * (len(local) // len(served)) + slot * LOCAL_OUTPUTS
            trust = 1 / (1 + np.exp(-outputs[layout.gates + patch] - local[own + GATE]))
            for axis in range(2):
                outputs[2 * landmark + axis] += trust * local[own + OFFSET + axis]
            if is_last:
                outputs[layout.uncovered + landmark] += local[own + UNCOVERED]
