"""The coupled cascade with learned patch features, and perceptrons as R and Q."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit, probability
from facefit.alignment.coupling import advance, state_of
from facefit.compute.kernel import Array, Doubles, Floats, kernel
from facefit.geometry.fitting import misfit
from facefit.geometry.placement import Placement, Points
from facefit.geometry.shapes import ShapeModel
from facefit.imaging.pyramid import Pyramid, warp
from facefit.layers.dense import Dense
from facefit.layers.network import Network

STAGES_FROM_A_SHAPE = 2
SITE_FEATURES = 32
OFFSET, GATE, UNCOVERED = 0, 2, 3
"""Where a site's own answers stand: its offset (two numbers), the trust in it, and whether it is in view."""


@dataclass(frozen=True, eq=False)
class Sites:
    """The landmarks at which a stage reads upright patches."""

    landmarks: Array
    face_sizes: Doubles
    """For each, the pixels across the whole face at its patch's scale."""
    side: int

    def __post_init__(self) -> None:
        if self.landmarks.shape != self.face_sizes.shape or self.landmarks.min() < 0 or not 0 < self.side <= 256:
            raise ValueError("a stage's sites do not match")

    def read(self, image: Pyramid, frame: Placement, points: Points) -> Floats:
        """(sites, side, side, 1) patches."""
        return _read_patches(image, frame.axis, points, self.landmarks, self.face_sizes, self.side)


@kernel
def _read_patches(
    image: Pyramid, axis: complex, points: Points, landmarks: Array, face_sizes: Doubles, side: int
) -> Floats:
    count, area = len(landmarks), side * side
    patches, variances = np.empty((count, area), np.float32), np.empty(count)
    # Added to each patch's own contrast, so that noise on plain skin is not blown up.
    flat = 4.0
    for site in range(count):
        across = axis * (1 / face_sizes[site])
        pixels = warp(image, points[landmarks[site]], across, 1j * across, side, side).reshape(area)
        total, squares = np.float32(0), np.float32(0)
        for at in range(area):
            total += pixels[at]
        for at in range(area):
            patches[site, at] = pixels[at] - total / np.float32(area)
            squares += patches[site, at] * patches[site, at]
        variances[site] = squares / area
        flat += 0.25 * variances[site] / count
    for site in range(count):
        gain = np.float32(1 / np.sqrt(variances[site] + flat))
        for at in range(area):
            patches[site, at] *= gain
    return patches.reshape(count, side, side, 1)


@dataclass(frozen=True, eq=False)
class DeepStage:
    sites: Sites
    network: Network
    """Shared by every patch."""
    projection: Dense
    """Each site's own map from the network's output to its features."""
    local: Dense
    """Each site's answers from its features alone."""
    regressors: tuple[Dense, ...]
    """R and Q as one perceptron, from all features and the state. It answers with the state's update,
    a gate for each site, and in the last stage which landmarks are uncovered, which face the camera,
    and whether the fit is good."""
    parameter_rate: float
    point_rate: float


class _Step(NamedTuple):
    points: Points
    parameters: Doubles
    local: Floats
    answer: Floats
    hidden: Floats
    """The last hidden layers of the stages that every fit runs."""


@kernel
def _add_offsets(answer: Floats, local: Floats, landmarks: Array, gates_at: int) -> None:
    """Each site's own offset joins the perceptron's as far as both trust it."""
    width = len(local) // len(landmarks)
    for site in range(len(landmarks)):
        trust = 1 / (1 + np.exp(-answer[gates_at + site] - local[site * width + GATE]))
        for axis in range(2):
            answer[2 * landmarks[site] + axis] += trust * local[site * width + OFFSET + axis]


@dataclass(frozen=True, eq=False)
class DeepCascade:
    shape: ShapeModel
    stages: tuple[DeepStage, ...]
    """The first reads one patch, of the whole face. The last reads every landmark, in order."""
    judge: Doubles
    """Weights on the evidence that give the log odds of a good fit."""
    faceness: Doubles | None = None
    """Weights on the hidden layers, then a bias, that give the log odds of a face against a look-alike."""

    def __post_init__(self) -> None:
        count, fits = self.shape.count, self.judge.shape == (5,)
        for stage in self.stages:
            sites = stage.sites.landmarks
            answers = self.shape.state_size + len(sites) + (2 * count + 1) * (stage is self.stages[-1])
            fits &= sites.max() < count and stage.regressors[-1].biases.size >= answers
            fits &= len(stage.local.biases) == len(sites)
        width = sum(stage.regressors[-1].input_scales.size for stage in self.stages[-STAGES_FROM_A_SHAPE:])
        fits &= self.faceness is None or self.faceness.shape == (width + 1,)
        if not fits or len(self.stages[-1].sites.landmarks) != count:
            raise ValueError("the cascade's parts do not match")

    def fit_box(self, image: Pyramid, start: Placement) -> Fit:
        return self.read(image, start)[0]

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        points, parameters = self.shape.relaxed(start.points, start.parameters)
        return self._judged(self._run(image, points, parameters, self.stages[-STAGES_FROM_A_SHAPE:]))[0]

    def read(self, image: Pyramid, start: Placement) -> tuple[Fit, Doubles]:
        """The fit from a box, and the evidence that its confidence rests on."""
        return self._judged(self._run(image, *self.shape.mean_face(start), self.stages))

    def hidden(self, image: Pyramid, start: Placement) -> Floats:
        return self._run(image, *self.shape.mean_face(start), self.stages).hidden

    def _run(self, image: Pyramid, points: Points, parameters: Doubles, stages: Sequence[DeepStage]) -> _Step:
        hidden = []
        for stage in stages:
            frame = self.shape.frame_of(points)
            state = state_of(points, parameters, frame)
            features = stage.projection(stage.network(stage.sites.read(image, frame, points))[0])
            local, answer = stage.local(features), np.concatenate((features, state))
            for layer in stage.regressors[:-1]:
                answer = layer(answer)
            hidden.append(answer)
            answer = stage.regressors[-1](answer)
            _add_offsets(answer, local, stage.sites.landmarks, len(state))
            rates = stage.parameter_rate, stage.point_rate
            points, parameters = advance(state, answer, len(points), frame, self.shape.table, *rates)
        return _Step(points, parameters, local, answer, np.concatenate(hidden[-STAGES_FROM_A_SHAPE:]))

    def _judged(self, step: _Step) -> tuple[Fit, Doubles]:
        visibility, evidence = _read_verdicts(step.answer, step.local, len(step.points), len(step.parameters))
        parameters = step.parameters if self.shape.is_coupled else None
        if self.shape.face_model and parameters is not None:
            evidence[3] = math.log(misfit(self.shape.face_model, parameters, step.points))
        if self.faceness is not None:  # Beyond a plain yes, it says nothing about the fit.
            evidence[4] = min(step.hidden @ self.faceness[:-1] + self.faceness[-1], 4)
        return Fit(step.points, parameters, probability(float(self.judge @ evidence)), visibility), evidence


@kernel
def _read_verdicts(answer: Floats, local: Floats, count: int, size: int) -> tuple[Doubles, Doubles]:
    visibility, evidence = np.empty(count), np.ones(5)
    first, width, moved = 3 * count + size, len(local) // count, 1e-6
    for index in range(count):
        uncovered, facing = answer[first + index] + local[index * width + UNCOVERED], answer[first + count + index]
        visibility[index] = 1 / ((1 + np.exp(-uncovered)) * (1 + np.exp(-facing)))
        moved += np.sqrt(answer[2 * index] ** 2 + answer[2 * index + 1] ** 2) / count
    evidence[1], evidence[2] = answer[first + 2 * count], np.log(moved)
    return visibility, evidence
