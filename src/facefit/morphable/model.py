"""The 3D morphable face model (equation 5 of Gou and Ji) and its projection (equation 6)."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from facefit.geometry.rotations import head_rotation, rotation_from_angles
from facefit.geometry.similarity import Points, Similarity
from facefit.runtime.kernel import Array, Doubles, Floats, helper, kernel, portable
from facefit.runtime.simd.lanes import LANES, aligned, load, maximum, padded, store, total

# A face's parameters p, in order: the logs of two scales in pixels per millimetre, three angles in
# radians as for `head_rotation`, a translation in pixels, and deformations in standard deviations.
SCALE_X, SCALE_Y, PITCH, YAW, ROLL, SHIFT_X, SHIFT_Y, RIGID = range(8)

FACE_MILLIMETRES = 145
"""The width of the mean face's landmarks."""
LANDMARKS = 68
COMPONENTS = 34
"""Of deformation, as in the paper. All models share them, so that a person's shape means the same to each."""
WIDTH = padded(LANDMARKS)
"""Kernels keep a number for each landmark in a row this long, which ends in zeros."""
_MOVE = 2 * WIDTH
_ONES = (np.arange(WIDTH) < LANDMARKS).astype(np.float32)

ZERO_POSE = rotation_from_angles(pitch=1.0, yaw=0, roll=0)
"""From the 3D model's neutral head to AFLW2000's zero. This one constant is calibrated on AFLW2000."""

MAX_YAW = math.pi / 2
"""The outline is tabulated at even steps between this yaw and its negative."""


@dataclass(frozen=True, eq=False)
class MorphableModel:
    """Vertices in millimetres, in camera axes for a head that faces the camera. Landmarks come first."""

    mean: Array
    """(V, 3)"""
    basis: Array
    """(components, V, 3), each of one standard deviation."""
    outline: Array
    """(yaws, landmarks): the vertex under each landmark. The far jaw slides with the visible outline."""
    visibilities: Array
    """(yaws, landmarks): how visible each landmark is on a bare head, 0 to 1."""

    def __post_init__(self) -> None:
        fits = self.mean.shape[1:] == (3,) and self.basis.shape == (COMPONENTS, *self.mean.shape)
        fits &= self.outline.shape == self.visibilities.shape and self.outline.shape[1:] == (LANDMARKS,)
        if not (fits and len(self.outline) >= 2):
            raise ValueError("the 3D model's arrays do not match")
        if not 0 <= self.outline.min() <= self.outline.max() < len(self.mean):
            raise ValueError("the 3D model's outline names vertices that it lacks")

    @property
    def parameter_count(self) -> int:
        return RIGID + len(self.basis)

    @cached_property
    def table(self) -> Floats:
        """(yaws, 1 + components, 3, WIDTH): mean and basis at each yaw, as `project` reads them."""
        stacked = np.concatenate([self.mean[None], self.basis])
        table = stacked[:, self.outline].transpose(1, 0, 3, 2).astype(np.float32)
        return aligned(np.pad(table, [(0, 0), (0, 0), (0, 0), (0, WIDTH - LANDMARKS)]))

    @cached_property
    def _flat_basis(self) -> Floats:
        return self.basis.reshape(len(self.basis), -1).astype(np.float32)

    def vertices(self, parameters: Doubles) -> Floats:
        """(V, 3), deformed but not moved."""
        offsets = parameters[RIGID:].astype(np.float32) @ self._flat_basis
        return np.asarray(self.mean + offsets.reshape(-1, 3))

    def landmarks_only(self) -> MorphableModel:
        """Without the vertices that no landmark ever lies on."""
        count = self.outline.max() + 1
        return replace(self, mean=self.mean[:count], basis=self.basis[:, :count])

    def on_outline(self, vertices: Array, yaw: float) -> Array:
        """The landmarks among (V, ...) vertices, at a `yaw` in radians."""
        knot, share = yaw_interval(len(self.outline), yaw)
        return np.asarray((1 - share) * vertices[self.outline[knot]] + share * vertices[self.outline[knot + 1]])

    def visibility(self, yaw: float) -> Doubles:
        return _at_yaw(self._wide_visibilities, yaw)

    @cached_property
    def _wide_visibilities(self) -> Doubles:
        return self.visibilities.astype(np.float64)

    def project(self, parameters: Doubles) -> Points:
        """g(p): the landmarks under weak perspective."""
        return project(self.table, parameters, 0.0, False)[0]


@portable
def rotation_of(parameters: Doubles) -> Doubles:
    return head_rotation(parameters[PITCH], parameters[YAW], parameters[ROLL])


@portable
def scale_of(parameters: Doubles) -> float:
    """Pixels per millimetre."""
    return math.exp((parameters[SCALE_X] + parameters[SCALE_Y]) / 2)


def parameter_units(count: int) -> Floats:
    """What a network's output of 1 stands for in each 3D parameter, in face coordinates."""
    return np.array([0.1, 0.1, 0.3, 0.6, 0.2, 0.1, 0.1] + [1.0] * COMPONENTS, np.float32)[:count]


def change_between(start: Doubles, end: Doubles) -> Doubles:
    """From some parameters to others, with each angle turning the shorter way."""
    change = end - start
    change[PITCH:SHIFT_X] = (change[PITCH:SHIFT_X] + np.pi) % (2 * np.pi) - np.pi
    return change


def translation_of(parameters: Doubles) -> complex:
    return complex(parameters[SHIFT_X], parameters[SHIFT_Y])


@kernel
def transformed(parameters: Doubles, transform: Similarity) -> Doubles:
    """The parameters whose projection is that of `parameters`, carried by a transform."""
    result = parameters.copy()
    origin = transform.centre + transform.axis * complex(parameters[SHIFT_X], parameters[SHIFT_Y])
    result[SHIFT_X], result[SHIFT_Y] = origin.real, origin.imag
    result[SCALE_X] += math.log(abs(transform.axis))
    result[SCALE_Y] += math.log(abs(transform.axis))
    roll = parameters[ROLL] + math.atan2(transform.axis.imag, transform.axis.real)
    result[ROLL] = math.atan2(math.sin(roll), math.cos(roll))
    return result


def mirrored_parameters(parameters: Doubles, symmetry: Doubles) -> Doubles:
    """The parameters of the face with x negated. `symmetry` is 1 for symmetric components, else -1."""
    return np.asarray(parameters * np.concatenate([[1, 1, 1, -1, -1, -1, 1], symmetry]))


@portable
def yaw_interval(knots: int, yaw: float) -> tuple[int, float]:
    """The table row before `yaw`, and how far `yaw` is towards the next."""
    position = (yaw + MAX_YAW) / (2 * MAX_YAW) * (knots - 1)
    position = min(position, knots - 1.0) if position > 0 else 0.0
    knot = min(int(position), knots - 2)
    return knot, position - knot


@kernel
def _at_yaw(rows: Doubles, yaw: float) -> Doubles:
    (knot, share), result = yaw_interval(len(rows), yaw), np.empty(LANDMARKS)
    for index in range(LANDMARKS):
        result[index] = (1 - share) * rows[knot, index] + share * rows[knot + 1, index]
    return result


@helper
def deformed(table: Floats, parameters: Doubles, lane: int) -> Any:
    """x, y and z in the head's own axes of 16 landmarks from `lane` on; then their derivatives by yaw."""
    knots, size = len(table), table.shape[1] * 3 * WIDTH
    knot, share = yaw_interval(knots, parameters[YAW])
    x = y = z = next_x = next_y = next_z = load(table, 0) * 0
    for term in range(table.shape[1]):
        at, weight = knot * size + term * 3 * WIDTH + lane, parameters[RIGID + term - 1] if term else 1.0
        x, next_x = x + load(table, at) * weight, next_x + load(table, at + size) * weight
        y, next_y = y + load(table, at + WIDTH) * weight, next_y + load(table, at + size + WIDTH) * weight
        z, next_z = z + load(table, at + 2 * WIDTH) * weight, next_z + load(table, at + size + 2 * WIDTH) * weight
    dx, dy, dz = next_x - x, next_y - y, next_z - z
    per_radian = (knots - 1) / (2 * MAX_YAW) if abs(parameters[YAW]) < MAX_YAW else 0.0
    return (x + dx * share, y + dy * share, z + dz * share), (dx * per_radian, dy * per_radian, dz * per_radian)


@helper
def along(vectors: Any, direction: Any) -> Any:
    """The dot product of two triples."""
    return vectors[0] * direction[0] + vectors[1] * direction[1] + vectors[2] * direction[2]


@kernel
def project(table: Floats, parameters: Doubles, inverse_depth: float, with_jacobian: bool) -> tuple[Points, Floats]:
    """The projected landmarks, and a (parameters, 2, WIDTH) array that holds their Jacobian if it is asked for.

    `inverse_depth` is one over the distance to the head in millimetres: 0 gives weak perspective.
    """
    terms, (knot, share) = table.shape[1], yaw_interval(len(table), parameters[YAW])
    rotation, size = head_rotation(parameters[PITCH], parameters[YAW], 0.0), terms * 3 * WIDTH
    roll = complex(math.cos(parameters[ROLL]), math.sin(parameters[ROLL]))
    across, down = roll * math.exp(parameters[SCALE_X]), 1j * roll * math.exp(parameters[SCALE_Y])
    offsets, jacobian = np.empty((2, WIDTH), np.float32), np.empty((RIGID + terms - 1, 2, WIDTH), np.float32)
    for lane in range(0, WIDTH, LANES):
        head, slide = deformed(table, parameters, lane)
        x, y, z = along(head, rotation[0]), along(head, rotation[1]), along(head, rotation[2])
        shrink = 1 / maximum(1 + z * inverse_depth, 0.1)
        for side in range(2):
            by_x, by_y = shrink * (across.imag if side else across.real), shrink * (down.imag if side else down.real)
            offset, own = by_x * x + by_y * y, side * WIDTH + lane
            store(offsets, own, offset)
            if not with_jacobian:
                continue
            by = by_x, by_y, offset * shrink * -inverse_depth
            # How each point follows a move along each of the head's own axes.
            follows = along(by, rotation[:, 0]), along(by, rotation[:, 1]), along(by, rotation[:, 2])
            store(jacobian, SCALE_X * _MOVE + own, by_x * x)
            store(jacobian, SCALE_Y * _MOVE + own, by_y * y)
            store(jacobian, PITCH * _MOVE + own, by_y * z - by[2] * y)
            store(jacobian, YAW * _MOVE + own, along(follows, (slide[0] + head[2], slide[1], slide[2] - head[0])))
            store(jacobian, ROLL * _MOVE + (1 - side) * WIDTH + lane, offset * (1 - 2 * side))
            store(jacobian, SHIFT_X * _MOVE + own, load(_ONES, lane) * (1 - side))
            store(jacobian, SHIFT_Y * _MOVE + own, load(_ONES, lane) * side)
            for term in range(1, terms):
                at = knot * size + term * 3 * WIDTH + lane
                before, after = along(follows, _triple(table, at)), along(follows, _triple(table, at + size))
                store(jacobian, (RIGID + term - 1) * _MOVE + own, before + (after - before) * share)
    points = np.empty(LANDMARKS, np.complex128)
    for index in range(LANDMARKS):
        points[index] = complex(parameters[SHIFT_X] + offsets[0, index], parameters[SHIFT_Y] + offsets[1, index])
    return points, jacobian


@helper
def _triple(table: Floats, at: int) -> Any:
    return load(table, at), load(table, at + WIDTH), load(table, at + 2 * WIDTH)


@helper
def inner_product(one: Floats, index: int, other: Floats, other_index: int) -> float:
    """The dot product of two (2, WIDTH) moves of the landmarks, each one of an array of them."""
    even = odd = load(_ONES, 0) * 0
    for at in range(0, WIDTH, LANES):
        even += load(one, index * _MOVE + at) * load(other, other_index * _MOVE + at)
        odd += load(one, index * _MOVE + WIDTH + at) * load(other, other_index * _MOVE + WIDTH + at)
    return total(even + odd)
