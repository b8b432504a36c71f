"""The 3D morphable face model (equation 5 of Gou and Ji) and its projection (equation 6)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from facefit.compute.kernel import Array, Doubles, Floats, kernel
from facefit.geometry.placement import Placement, Points
from facefit.geometry.rotations import head_rotation

# A face's parameters p, in order: the logs of two scales in pixels per millimetre, three angles in
# radians as for `head_rotation`, a translation in pixels, and deformations in standard deviations.
SCALE_X, SCALE_Y, NOD, TURN, TILT, SHIFT_X, SHIFT_Y, RIGID = range(8)

FULL_TURN = math.pi / 2
"""The outline is tabulated at even steps from this turn one way to this turn the other."""


@dataclass(frozen=True, eq=False)
class MorphableModel:
    """Vertices in millimetres, in camera axes for a head that faces the camera. Landmarks come first."""

    mean: Array
    """(V, 3)"""
    basis: Array
    """(components, V, 3), each of one standard deviation."""
    outline: Array
    """(turns, landmarks): the vertex under each landmark. The far jaw slides with the visible outline."""
    exposure: Array
    """(turns, landmarks): how visible each landmark is on a bare head, 0 to 1."""

    def __post_init__(self) -> None:
        fits = self.mean.shape[1:] == (3,) and self.basis.shape[1:] == self.mean.shape
        if not (fits and self.outline.shape == self.exposure.shape and len(self.outline) >= 2):
            raise ValueError("the 3D model's arrays do not match")
        if not 0 <= self.outline.min() <= self.outline.max() < len(self.mean):
            raise ValueError("the 3D model's outline names vertices that it lacks")

    @property
    def landmark_count(self) -> int:
        return int(self.outline.shape[1])

    @property
    def parameter_count(self) -> int:
        return RIGID + len(self.basis)

    @cached_property
    def table(self) -> Floats:
        """(turns, 1 + components, 3, landmarks): mean and basis at each turn, as `project` reads them."""
        stacked = np.concatenate([self.mean[None], self.basis])
        return np.ascontiguousarray(stacked[:, self.outline].transpose(1, 0, 3, 2), np.float32)

    @cached_property
    def _flat_basis(self) -> Floats:
        return self.basis.reshape(len(self.basis), -1).astype(np.float32)

    def vertices(self, parameters: Doubles) -> Floats:
        """(V, 3), deformed but not moved."""
        offsets = parameters[RIGID:].astype(np.float32) @ self._flat_basis
        return np.asarray(self.mean + offsets.reshape(-1, 3))

    def landmarks_only(self) -> "MorphableModel":
        """Without the vertices that no landmark ever lies on."""
        count = self.outline.max() + 1
        return replace(self, mean=self.mean[:count], basis=self.basis[:, :count])

    def on_outline(self, vertices: Array, turn: float) -> Array:
        """The landmarks among (V, ...) vertices, for a head turned by `turn` radians."""
        knot, share = between_turns(len(self.outline), turn)
        return np.asarray((1 - share) * vertices[self.outline[knot]] + share * vertices[self.outline[knot + 1]])

    def visibility(self, turn: float) -> Doubles:
        knot, share = between_turns(len(self.exposure), turn)
        return np.asarray((1 - share) * self.exposure[knot] + share * self.exposure[knot + 1], np.float64)

    def project(self, parameters: Doubles) -> Points:
        """g(p): the landmarks under weak perspective."""
        return project(self.table, parameters, 0.0)[0]


def rotation_of(parameters: Doubles) -> Doubles:
    return head_rotation(parameters[NOD], parameters[TURN], parameters[TILT])


def scale_of(parameters: Doubles) -> float:
    """Pixels per millimetre."""
    return math.exp((parameters[SCALE_X] + parameters[SCALE_Y]) / 2)


def origin_of(parameters: Doubles) -> complex:
    return complex(parameters[SHIFT_X], parameters[SHIFT_Y])


@kernel
def placed(parameters: Doubles, placement: Placement) -> Doubles:
    """The parameters whose projection is that of `parameters`, carried by a placement."""
    result = parameters.copy()
    origin = placement.centre + placement.axis * complex(parameters[SHIFT_X], parameters[SHIFT_Y])
    result[SHIFT_X], result[SHIFT_Y] = origin.real, origin.imag
    result[SCALE_X] += math.log(abs(placement.axis))
    result[SCALE_Y] += math.log(abs(placement.axis))
    tilt = parameters[TILT] + math.atan2(placement.axis.imag, placement.axis.real)
    result[TILT] = math.atan2(math.sin(tilt), math.cos(tilt))
    return result


def mirrored(parameters: Doubles, flip: Doubles) -> Doubles:
    """The parameters of the face with x negated. `flip` is 1 for symmetric components, else -1."""
    return np.asarray(parameters * np.concatenate([[1, 1, 1, -1, -1, -1, 1], flip]))


@kernel
def between_turns(knots: int, turn: float) -> tuple[int, float]:
    """The table row before `turn`, and how far `turn` is towards the next."""
    position = (turn + FULL_TURN) / (2 * FULL_TURN) * (knots - 1)
    position = min(position, knots - 1.0) if position > 0 else 0.0
    knot = min(int(position), knots - 2)
    return knot, position - knot


@kernel
def project(table: Floats, parameters: Doubles, nearness: float) -> tuple[Points, Floats]:
    """The projected landmarks, and their (parameters, 2, landmarks) Jacobian.

    `nearness` is one over the distance to the head in millimetres: 0 gives weak perspective.
    """
    knots, terms, _, count = table.shape
    knot, share = between_turns(knots, parameters[TURN])
    slide_rate = (knots - 1) / (2 * FULL_TURN) if abs(parameters[TURN]) < FULL_TURN else 0.0
    before, after = table[knot].reshape(terms, 3 * count), table[knot + 1].reshape(terms, 3 * count)
    basis = np.empty((terms, 3 * count), np.float32)
    shape, slide = np.zeros(3 * count, np.float32), np.zeros(3 * count, np.float32)
    for term in range(terms):
        weight = np.float32(parameters[RIGID + term - 1] if term else 1.0)
        for at in range(3 * count):
            change = after[term, at] - before[term, at]
            basis[term, at] = before[term, at] + np.float32(share) * change
            shape[at] += weight * basis[term, at]
            slide[at] += weight * change

    rotation = head_rotation(parameters[NOD], parameters[TURN], 0.0)
    tilt = complex(math.cos(parameters[TILT]), math.sin(parameters[TILT]))
    across, down = tilt * math.exp(parameters[SCALE_X]), 1j * tilt * math.exp(parameters[SCALE_Y])
    points = np.empty(count, np.complex128)
    jacobian = np.empty((RIGID + terms - 1, 2, count), np.float32)
    pull = np.empty((2, 3, count), np.float32)  # How each point follows a move in the head's own axes.
    for index in range(count):
        sx, sy, sz = shape[index], shape[count + index], shape[2 * count + index]
        x = rotation[0, 0] * sx + rotation[0, 1] * sy + rotation[0, 2] * sz
        y = rotation[1, 0] * sx + rotation[1, 1] * sy + rotation[1, 2] * sz
        z = rotation[2, 0] * sx + rotation[2, 1] * sy + rotation[2, 2] * sz
        shrink = 1 / max(1 + nearness * z, 0.1)
        by_x, by_y = across * shrink, down * shrink
        offset = by_x * x + by_y * y
        by_z = offset * (-nearness * shrink)
        points[index] = offset + complex(parameters[SHIFT_X], parameters[SHIFT_Y])
        by_turn = 0j
        for axis, swing in enumerate((sz, np.float32(0), -sx)):
            follows = by_x * rotation[0, axis] + by_y * rotation[1, axis] + by_z * rotation[2, axis]
            pull[0, axis, index], pull[1, axis, index] = follows.real, follows.imag
            by_turn += follows * (swing + slide_rate * slide[axis * count + index])
        for row, rate in enumerate((by_x * x, by_y * y, by_y * z - by_z * y, by_turn, 1j * offset, 1 + 0j, 1j)):
            jacobian[row, 0, index], jacobian[row, 1, index] = rate.real, rate.imag
    for term in range(1, terms):
        for side in range(2):
            for index in range(count):
                jacobian[RIGID + term - 1, side, index] = (
                    pull[side, 0, index] * basis[term, index]
                    + pull[side, 1, index] * basis[term, count + index]
                    + pull[side, 2, index] * basis[term, 2 * count + index]
                )
    return points, jacobian
