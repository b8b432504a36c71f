"""The step that every method shares: from a fit to a `Face`. It alone knows the camera."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.compute.kernel import Array, Doubles, Floats, kernel
from facefit.faces import Face, Pose
from facefit.geometry import morphable
from facefit.geometry.camera import Camera, FieldOfView
from facefit.geometry.fitting import ShapePrior, fit_parameters, refit
from facefit.geometry.morphable import NOD, RIGID, SCALE_X, SCALE_Y, TURN, MorphableModel, between_turns
from facefit.geometry.placement import Points, align, as_xy
from facefit.geometry.rotations import angles_from_rotation, head_rotation, rotation_from_angles, rotation_towards
from facefit.geometry.shapes import ShapeModel

ZERO_POSE = rotation_from_angles(pitch=1.0, yaw=0, roll=0)
"""From the 3D model's neutral head to AFLW2000's zero. This one constant is calibrated on AFLW2000."""

_LEAST_INSIDE = 0.5  # With fewer of its points in the image than this, a fit is mostly a guess.


class _Head(NamedTuple):
    pose: Pose
    landmarks_3d: Doubles
    parameters: Doubles


@dataclass(frozen=True)
class Poser:
    shape: ShapeModel
    camera: Camera | FieldOfView | None = None

    def __call__(
        self, fit: Fit, size: tuple[int, int], face_id: int, prior: ShapePrior | None = None
    ) -> tuple[Face, Doubles | None]:
        """The face, and the 3D parameters that its pose came from. `size` is the image's width and height.

        Given a person's `prior`, the pose is fitted to the points anew.
        """
        fit = fit._replace(points=fit.points + self.shape.label_shift * self.shape.frame_of(fit.points).axis)
        model, visibility = self.shape.face_model, fit.visibility
        pose, landmarks_3d, parameters = self._head(model, fit, size, prior) if model else (None, None, None)
        if visibility is None:
            visibility = np.ones(len(fit.points))
            if model and parameters is not None:
                visibility = model.visibility(parameters[TURN])[self.shape.nearest_ibug]
        visibility, inside = _within_image(fit.points, visibility, *size)
        confidence = fit.confidence * min(inside / _LEAST_INSIDE, 1) ** 4
        face = Face(face_id, as_xy(fit.points), visibility, confidence, pose, landmarks_3d, self.shape.scheme)
        return face, parameters

    def _head(self, model: MorphableModel, fit: Fit, size: tuple[int, int], prior: ShapePrior | None) -> _Head:
        as_ibug, camera = self.shape.scheme.as_ibug, self._camera_for(size)
        parameters = fit_parameters(model, as_ibug(fit.points)) if fit.parameters is None else fit.parameters
        middle = complex(fit.points.sum()) / len(fit.points)
        sight, focal = _ray(camera, middle), math.sqrt(camera.fx * camera.fy)
        to_camera = rotation_towards(sight.real, sight.imag)
        if self.camera is None:
            if prior is not None:
                parameters = refit(model, parameters, as_ibug(fit.points), prior=prior, steps=1)
            points, rotation = fit.points - middle, morphable.rotation_of(parameters)
            distance, nearness = focal / morphable.scale_of(parameters) * math.hypot(abs(sight), 1), 0.0
        else:
            # Seen by a camera turned to look straight at it, the face is centred and undistorted.
            points = focal * _turned_rays(_ray(camera, fit.points), to_camera)
            parameters = morphable.placed(parameters, align(fit.points, points))
            parameters = refit(model, parameters, as_ibug(points), focal=focal, prior=prior, steps=4)
            distance, rotation = focal / morphable.scale_of(parameters), to_camera @ morphable.rotation_of(parameters)
            nearness = 1 / distance
        lifted, centre = _lift(model.table, parameters, points, self.shape.nearest_ibug, nearness, distance, to_camera)
        rotation = rotation @ ZERO_POSE
        return _Head(Pose(*angles_from_rotation(rotation), rotation, centre), lifted, parameters)

    def _camera_for(self, size: tuple[int, int]) -> Camera:
        if isinstance(self.camera, FieldOfView):
            return Camera.from_fov(self.camera.degrees, *size)
        return self.camera or Camera.assumed(*size)


def _ray(camera: Camera, pixels: Any) -> Any:
    """x + iy of the ray (x, y, 1) through a pixel, or through each of an array of them."""
    return (pixels.real - camera.cx) / camera.fx + 1j * (pixels.imag - camera.cy) / camera.fy


def _turned_rays(rays: Points, to_camera: Doubles) -> Points:
    x, y, z = to_camera[:2].T @ as_xy(rays).T + to_camera[2, :, None]
    return np.asarray((x + 1j * y) / np.maximum(z, 0.1))


@kernel
def _lift(
    table: Floats,
    parameters: Doubles,
    points: Points,
    nearest: Array,
    nearness: float,
    distance: float,
    to_camera: Doubles,
) -> tuple[Doubles, Doubles]:
    """The points at the fitted model's depths, in the camera's frame, and their centre."""
    knot, share = between_turns(len(table), parameters[TURN])
    forward, depths = head_rotation(parameters[NOD], parameters[TURN], 0.0)[2], np.zeros(table.shape[3], np.float32)
    for term in range(table.shape[1]):
        for axis in range(3):
            weight = forward[axis] * (parameters[RIGID + term - 1] if term else 1.0)
            before, after = np.float32(weight * (1 - share)), np.float32(weight * share)
            for index in range(len(depths)):
                depths[index] += before * table[knot, term, axis, index] + after * table[knot + 1, term, axis, index]
    millimetres = math.exp(-(parameters[SCALE_X] + parameters[SCALE_Y]) / 2)
    lifted, centre = np.empty((len(points), 3)), np.zeros(3)
    for index in range(len(points)):
        depth = depths[nearest[index]]
        across = points[index] * (millimetres * (1 + nearness * depth))
        for axis in range(3):
            row = to_camera[axis]
            lifted[index, axis] = row[0] * across.real + row[1] * across.imag + row[2] * (distance + depth)
            centre[axis] += lifted[index, axis] / len(points)
    return lifted, centre


@kernel
def _within_image(points: Points, visibility: Doubles, width: int, height: int) -> tuple[Doubles, float]:
    """Visibility with points outside the image at 0, and the share that are inside."""
    result, inside = np.zeros(len(points)), 0
    for index in range(len(points)):
        if -0.5 <= points[index].real <= width - 0.5 and -0.5 <= points[index].imag <= height - 0.5:
            result[index] = visibility[index]
            inside += 1
    return result, inside / len(points)
