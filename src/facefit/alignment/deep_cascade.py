"""The coupled cascade with learned patch features, and perceptrons as R and Q."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit.alignment.aligner import Fit, probability
from facefit.alignment.coupling import advance, state_of
from facefit.compute.kernel import Array, Doubles, Floats, helper, kernel
from facefit.compute.lanes import LANES, load, store, total
from facefit.geometry.fitting import strain
from facefit.geometry.placement import Placement, Points, align
from facefit.geometry.shapes import ShapeModel
from facefit.imaging.pyramid import Pyramid, warp_into
from facefit.layers import dense, network
from facefit.layers.dense import Dense, dot, joined, multiply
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
        fits = self.landmarks.shape == self.face_sizes.shape and self.landmarks.min() >= 0
        if not (fits and 0 < self.side <= 256 and self.side**2 % LANES == 0):
            raise ValueError("a stage's sites do not match")

    def read(self, image: Pyramid, frame: Placement, points: Points) -> Floats:
        """(sites, side, side, 1) patches."""
        return _read_patches(image, frame.axis, points, self.landmarks, self.face_sizes, self.side)


@kernel
def _read_patches(
    image: Pyramid, axis: complex, points: Points, landmarks: Array, face_sizes: Doubles, side: int
) -> Floats:
    count, area = len(landmarks), side * side
    patches, means, variances = np.empty(count * area + LANES, np.float32), np.empty(count), np.empty(count)
    # Added to each patch's own contrast, so that noise on plain skin is not blown up.
    flat = 4.0
    for site in range(count):
        across = axis * (1 / face_sizes[site])
        warp_into(patches, site * area, image, points[landmarks[site]], across, 1j * across, side, side)
        sums = squares = load(patches, site * area) * 0
        for at in range(site * area, (site + 1) * area, LANES):
            sums += load(patches, at)
        means[site] = total(sums) / area
        for at in range(site * area, (site + 1) * area, LANES):
            squares += (load(patches, at) - means[site]) * (load(patches, at) - means[site])
        variances[site] = total(squares) / area
        flat += 0.25 * variances[site] / count
    for site in range(count):
        mean, gain = means[site], 1 / np.sqrt(variances[site] + flat)
        for at in range(site * area, (site + 1) * area, LANES):
            store(patches, at, (load(patches, at) - mean) * gain)
    return patches[: count * area].reshape(count, side, side, 1)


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

    @property
    def packed(self) -> "_PackedStage":
        layers = tuple(layer.packed for layer in (self.projection, self.local, *self.regressors))
        sites = self.sites.landmarks, self.sites.face_sizes, self.sites.side
        return sites, self.network.packed, layers, (float(self.parameter_rate), float(self.point_rate))


_PackedStage = tuple[tuple[Array, Doubles, int], network.Packed, tuple[dense.Packed, ...], tuple[float, float]]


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
            fits &= len(stage.local.biases) == len(sites) and len(stage.regressors) == len(self.stages[0].regressors)
        width = sum(stage.regressors[-1].input_scales.size for stage in self.stages[-STAGES_FROM_A_SHAPE:])
        fits &= self.faceness is None or self.faceness.shape == (width + 1,)
        if not fits or len(self.stages[-1].sites.landmarks) != count:
            raise ValueError("the cascade's parts do not match")

    def fit_box(self, image: Pyramid, start: Placement) -> Fit:
        return self._fit(image, *self.shape.mean_face(start), 0)[0]

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        first = len(self.stages) - STAGES_FROM_A_SHAPE
        return self._fit(image, *self.shape.relaxed(start.points, start.parameters), max(first, 0))[0]

    def read(self, image: Pyramid, start: Placement) -> tuple[Fit, Doubles]:
        """The fit from a box, and the evidence that its confidence rests on."""
        return self._fit(image, *self.shape.mean_face(start), 0)[:2]

    def hidden(self, image: Pyramid, start: Placement) -> Floats:
        """The last hidden layers of the stages that every fit runs."""
        return self._fit(image, *self.shape.mean_face(start), 0)[2]

    @cached_property
    def _packed(self) -> tuple[Points, Floats, tuple[_PackedStage, ...], Doubles, Doubles]:
        stages, faceness = tuple(stage.packed for stage in self.stages), self.faceness
        return (
            self.shape.mean_points,
            self.shape.table,
            stages,
            self.judge,
            np.empty(0) if faceness is None else faceness,
        )

    def _fit(self, image: Pyramid, points: Points, parameters: Doubles, first: int) -> tuple[Fit, Doubles, Floats]:
        points, parameters, logit, visibility, evidence, hidden = _run(image, points, parameters, first, *self._packed)
        return Fit(points, parameters if len(parameters) else None, probability(logit), visibility), evidence, hidden


@kernel
def _run(
    image: Pyramid,
    points: Points,
    parameters: Doubles,
    first: int,
    mean: Points,
    table: Floats,
    stages: tuple[_PackedStage, ...],
    judge: Doubles,
    faceness: Doubles,
) -> tuple[Points, Doubles, float, Doubles, Doubles, Floats]:
    """The stages from `first` on, and the verdict on their fit."""
    local = answer = hidden = np.empty(0, np.float32)
    for number in range(first, len(stages)):
        (landmarks, face_sizes, side), (settings, numbers, pairs), layers, (parameter_rate, point_rate) = stages[number]
        frame = align(mean, points)
        state = state_of(points, parameters, frame)
        patches = _read_patches(image, frame.axis, points, landmarks, face_sizes, side)
        maps = network.run(patches, settings, numbers, pairs)[-1]
        features = multiply(maps.reshape(maps.size), *layers[0])
        local, answer = multiply(features, *layers[1]), joined(features, state)
        for layer in range(2, len(layers)):
            if layer == len(layers) - 1 and number >= len(stages) - STAGES_FROM_A_SHAPE:
                hidden = joined(hidden, answer)
            answer = multiply(answer, *layers[layer])
        _add_offsets(answer, local, landmarks, len(state))
        points, parameters = advance(state, answer, len(points), frame, table, parameter_rate, point_rate)

    visibility, evidence = _read_verdicts(answer, local, len(points), len(parameters))
    if len(parameters):
        evidence[3] = math.log(strain(table, parameters, points))
    if len(faceness):  # Beyond a plain yes, it says nothing about the fit.
        evidence[4] = min(dot(hidden, faceness) + faceness[-1], 4)
    return points, parameters, dot(evidence, judge), visibility, evidence, hidden


@helper
def _add_offsets(answer: Floats, local: Floats, landmarks: Array, gates_at: int) -> None:
    """Each site's own offset joins the perceptron's as far as both trust it."""
    width = len(local) // len(landmarks)
    for site in range(len(landmarks)):
        trust = 1 / (1 + np.exp(-answer[gates_at + site] - local[site * width + GATE]))
        for axis in range(2):
            answer[2 * landmarks[site] + axis] += trust * local[site * width + OFFSET + axis]


@helper
def _read_verdicts(answer: Floats, local: Floats, count: int, size: int) -> tuple[Doubles, Doubles]:
    visibility, evidence = np.empty(count), np.ones(5)
    first, width, moved = 3 * count + size, len(local) // count, 1e-6
    for index in range(count):
        uncovered, facing = answer[first + index] + local[index * width + UNCOVERED], answer[first + count + index]
        visibility[index] = 1 / ((1 + np.exp(-uncovered)) * (1 + np.exp(-facing)))
        moved += np.sqrt(answer[2 * index] ** 2 + answer[2 * index + 1] ** 2) / count
    evidence[1], evidence[2] = answer[first + 2 * count], np.log(moved)
    return visibility, evidence
