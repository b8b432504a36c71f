"""PyTorch's copy of the cascade's geometry, for a batch of faces at once. A test pins it to the runtime's."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.alignment.coupled.coupling import DAMPING
from facefit.alignment.shape_model import KEPT_DEFORMATION, KEPT_DETAIL, ShapeModel
from facefit.morphable.model import LANDMARKS, MAX_YAW, PITCH, RIGID, SCALE_X


class Frames(NamedTuple):
    """A `Similarity` for each face, as two complex columns."""

    centres: Tensor
    axes: Tensor

    def to_image(self, points: Tensor) -> Tensor:
        return self.centres + self.axes * points

    def inverse(self) -> Frames:
        return Frames(-self.centres / self.axes, 1 / self.axes)


class Shapes(NamedTuple):
    points: Tensor
    """(N, points), complex."""
    parameters: Tensor
    """(N, 3D parameters), of which there may be none."""

    @classmethod
    def of_states(cls, states: Tensor, count: int) -> Shapes:
        return cls(torch.complex(states[:, : 2 * count : 2], states[:, 1 : 2 * count : 2]), states[:, 2 * count :])

    def states(self) -> Tensor:
        return torch.cat([torch.view_as_real(self.points).flatten(1), self.parameters], 1)

    def transformed(self, frames: Frames) -> Shapes:
        if not self.parameters.shape[1]:
            return Shapes(frames.to_image(self.points), self.parameters)
        scales, angles, roll, x, y, deformations = self.parameters.split(
            [2, 2, 1, 1, 1, self.parameters.shape[1] - RIGID], 1
        )
        origin = frames.to_image(torch.complex(x, y))
        roll = torch.remainder(roll + frames.axes.angle() + torch.pi, 2 * torch.pi) - torch.pi
        parameters = [scales + frames.axes.abs().log(), angles, roll, origin.real, origin.imag, deformations]
        return Shapes(frames.to_image(self.points), torch.cat(parameters, 1))


class BatchedShapeModel(nn.Module):
    def __init__(self, shape: ShapeModel) -> None:
        super().__init__()
        self.is_coupled = shape.is_coupled
        self.mean_points = nn.Buffer(torch.tensor(shape.mean_points.astype(np.complex64)), persistent=False)
        self.mean_parameters = nn.Buffer(torch.tensor(shape.mean_parameters).float(), persistent=False)
        self.table = nn.Buffer(torch.tensor(shape.table[..., :LANDMARKS]), persistent=False)

    def frames_of(self, points: Tensor) -> Frames:
        centres, mean_centre = points.mean(1, keepdim=True), self.mean_points.mean()
        own, mean = points - centres, self.mean_points - mean_centre
        axes = (own * mean.conj()).sum(1, keepdim=True).sgn() * own.norm(dim=1, keepdim=True) / mean.norm()
        return Frames(centres - axes * mean_centre, axes)

    def mean_faces(self, frames: Frames) -> Shapes:
        return Shapes(self.mean_points, self.mean_parameters.expand(len(frames.axes), -1)).transformed(frames)

    def relaxed(self, shapes: Shapes) -> Shapes:
        points, parameters = shapes
        if not self.is_coupled:
            return Shapes(
                torch.lerp(self.mean_faces(self.frames_of(points)).points, points, KEPT_DEFORMATION), parameters
            )
        scales = parameters[:, :PITCH].mean(1, keepdim=True)
        plainer = torch.cat([scales, scales, parameters[:, PITCH:RIGID], KEPT_DEFORMATION * parameters[:, RIGID:]], 1)
        return Shapes(self.project(plainer)[0] + KEPT_DETAIL * (points - self.project(parameters)[0]), plainer)

    def coupled(self, shapes: Shapes, parameter_rate: float, point_rate: float) -> Shapes:
        if not self.is_coupled:
            return shapes
        (points, parameters), (projected, jacobian) = shapes, self.project(shapes.parameters, with_jacobian=True)
        gaps, moves = points - projected, torch.view_as_real(jacobian).flatten(2)
        hessian = moves.square().sum(2) + DAMPING * torch.exp(2 * parameters[:, SCALE_X, None])
        steps = (moves @ torch.view_as_real(gaps).flatten(1)[..., None])[..., 0] / hessian
        return Shapes(points - point_rate * gaps, parameters + parameter_rate * steps)

    def project(self, parameters: Tensor, with_jacobian: bool = False) -> tuple[Tensor, Tensor]:
        """(N, landmarks) points under weak perspective, and on request their (N, parameters, landmarks) Jacobian."""
        scale_x, scale_y, pitch, yaw, roll, shift_x, shift_y = parameters[:, :RIGID].split(1, 1)
        per_radian = (len(self.table) - 1) / (2 * MAX_YAW)
        position = (yaw.clamp(-MAX_YAW, MAX_YAW)[:, 0] + MAX_YAW) * per_radian
        knots = position.long().clamp(0, len(self.table) - 2)
        slopes = self.table[knots + 1] - (before := self.table[knots])
        terms = before.addcmul(slopes, (position - knots)[:, None, None, None])
        weights = functional.pad(parameters[:, RIGID:], (1, 0), value=1.0)[..., None, None]
        head, rotation = (weights * terms).sum(1), _rotations(pitch, yaw)
        x, y, z = (rotation @ head).unbind(1)
        across, down = torch.polar(scale_x.exp(), roll), 1j * torch.polar(scale_y.exp(), roll)
        offsets = across * x + down * y
        points = offsets + torch.complex(shift_x, shift_y)
        if not with_jacobian:
            return points, torch.empty(0)
        follows = (across * rotation[:, 0] + down * rotation[:, 1])[..., None]  # A move along each of the head's axes.
        slide = (weights * slopes).sum(1) * (per_radian * (yaw.abs() < MAX_YAW))[..., None]
        turn = slide + torch.stack([head[:, 2], torch.zeros_like(x), -head[:, 0]], 1)
        ones = torch.ones_like(offsets)
        rigid = torch.stack([across * x, down * y, down * z, (follows * turn).sum(1), 1j * offsets, ones, 1j * ones], 1)
        return points, torch.cat([rigid, (follows[:, None] * terms[:, 1:]).sum(2)], 1)


def _rotations(pitch: Tensor, yaw: Tensor) -> Tensor:
    """`head_rotation` with no roll."""
    cos_x, sin_x, cos_y, sin_y = pitch.cos(), -pitch.sin(), yaw.cos(), yaw.sin()
    rows = [cos_y, 0 * yaw, sin_y], [sin_x * sin_y, cos_x, -sin_x * cos_y], [-cos_x * sin_y, sin_x, cos_x * cos_y]
    return torch.cat([entry for row in rows for entry in row], 1).reshape(-1, 3, 3)
