"""The head mesh with its identity and its named blendshapes apart, and fitting both to landmarks."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facefit.geometry.schemes import per_point
from facefit.morphable.model import LANDMARKS
from facefit.runtime.kernel import Array, Doubles, Floats, kernel

_WITHOUT_SIDES = "browInnerUp cheekPuff jawForward jawLeft jawOpen jawRight mouthClose mouthFunnel mouthLeft"
_WITHOUT_SIDES += " mouthPucker mouthRight mouthRollLower mouthRollUpper mouthShrugLower mouthShrugUpper"
_WITH_SIDES = "browDown browOuterUp cheekSquint eyeBlink eyeLookDown eyeLookIn eyeLookOut eyeLookUp eyeSquint eyeWide"
_WITH_SIDES += " mouthDimple mouthFrown mouthLowerDown mouthPress mouthSmile mouthStretch mouthUpperUp noseSneer"
BLENDSHAPES = tuple(
    sorted([*_WITHOUT_SIDES.split(), *(stem + side for stem in _WITH_SIDES.split() for side in ("Left", "Right"))])
)
"""ARKit's, but for the tongue. Left and right are the subject's."""

_NOISE = np.outer(per_point(jaw=2.5, brows=1.2, nose=1.0, eyes=0.6, mouth=0.8), [1, 1, 3]).ravel()
"""Millimetres along each of the head's axes. Depth is inferred, not seen."""
_RIGID_SPREAD = 10.0  # Of an error in the pose, which the fit absorbs.
_SPREAD, _SIDES_SPREAD = 0.45, 0.25  # Of a weight, and of the difference between its left and its right.
_SPARSITY = 3.0  # The cost of each unit of weight: most muscles are at rest.
_SWEEPS = 12


class RigFit(NamedTuple):
    weights: Doubles
    """Of the blendshapes, from 0 to 1."""
    identity: Doubles
    """What the landmarks add to the identity that was expected, in standard deviations."""


@dataclass(frozen=True, eq=False)
class Rig:
    """Offsets in millimetres from the neutral head, on the vertices of the `HeadMesh`."""

    blendshapes: Array
    """(`BLENDSHAPES`, V, 3)"""
    identity: Array
    """(components, V, 3), each of one standard deviation."""
    neutral: Floats
    """(68, 3): the mean head's landmarks."""

    def fit(self, offsets: Doubles, identity: Doubles, targets: Doubles, precisions: Doubles) -> RigFit:
        """To (68, 3) offsets of the landmarks, given the `identity` expected, and other evidence of each weight."""
        return RigFit(*_fit(offsets.ravel(), identity, targets, precisions, *self._system))

    def offsets(self, fit: RigFit) -> Floats:
        """(V, 3)"""
        return np.asarray(np.tensordot(np.concatenate(fit).astype(np.float32), self._bases, 1))

    @cached_property
    def _bases(self) -> Floats:
        return np.concatenate([self.blendshapes, self.identity], dtype=np.float32)

    @cached_property
    def _system(self) -> tuple[Doubles, Doubles, Doubles]:
        """Identity and pose are marginalised: they count as noise that moves the landmarks together."""
        bases = self._bases[:, :LANDMARKS].reshape(len(self._bases), -1).astype(np.float64)
        shifts = np.tile(np.eye(3), LANDMARKS)
        turns = [np.cross(axis, self.neutral).ravel() / 100 for axis in np.eye(3)]
        rigid = _RIGID_SPREAD * np.array([*shifts, *turns, self.neutral.ravel() / 100])
        nuisance = np.concatenate([rigid, bases[len(BLENDSHAPES) :]])
        whitened = np.linalg.solve(nuisance.T @ nuisance + np.diag(_NOISE**2), bases.T).T
        unit = dict(zip(BLENDSHAPES, np.eye(len(BLENDSHAPES)), strict=True))
        sides = np.array(
            [unit[f"{stem}Left"] - unit[f"{stem}Right"] for stem in _WITH_SIDES.split() if "eye" not in stem]
        )
        prior = np.eye(len(unit)) / _SPREAD**2 + sides.T @ sides / _SIDES_SPREAD**2
        return np.ascontiguousarray(whitened), whitened @ bases.T, prior


@kernel
def _fit(
    offsets: Doubles,
    identity: Doubles,
    targets: Doubles,
    precisions: Doubles,
    whitened: Doubles,
    products: Doubles,
    prior: Doubles,
) -> tuple[Doubles, Doubles]:
    """Coordinate descent, which keeps each weight within its bounds. `descent` is minus the cost's gradient."""
    count, descent = len(targets), np.zeros(len(products))
    for row in range(len(products)):
        total = 0.0
        for column in range(len(offsets)):
            total += whitened[row, column] * offsets[column]
        for column in range(len(identity)):
            total -= products[row, count + column] * identity[column]
        descent[row] = total
    weights = np.zeros(count)
    for _ in range(_SWEEPS):
        for row in range(count):
            slope = descent[row] + precisions[row] * (targets[row] - weights[row]) - _SPARSITY
            step = slope / (products[row, row] + prior[row, row] + precisions[row])
            step = min(max(step, -weights[row]), 1 - weights[row])
            if step:
                weights[row] += step
                for column in range(len(products)):
                    descent[column] -= step * products[row, column]
                for column in range(count):
                    descent[column] -= step * prior[row, column]
    return weights, descent[count:]
