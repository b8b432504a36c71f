"""The step that every method shares: from a fit to a `Face`. It alone knows the camera."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.alignment.shape_model import ShapeModel
from facefit.alignment.uncertainty import NO_ESTIMATE, Qualities, expected_errors
from facefit.errors import FacefitError
from facefit.geometry.camera import Camera, FieldOfView
from facefit.geometry.rotations import angles_from_rotation, composed, rotation_towards
from facefit.geometry.similarity import Points, align, as_xy
from facefit.morphable.fitting import ShapePrior, View, fit_parameters, refine_parameters
from facefit.morphable.model import (
    WIDTH,
    ZERO_POSE,
    MorphableModel,
    along,
    deformed,
    rotation_of,
    scale_of,
    transformed,
)
from facefit.results import Face, Output, Pose
from facefit.runtime.kernel import Array, Doubles, Floats, kernel
from facefit.runtime.simd.lanes import LANES, store

_LEAST_INSIDE = 0.5  # With fewer of its points in the image than this, a fit is mostly a guess.


@dataclass(frozen=True)
class PoseSolver:
    shape: ShapeModel
    camera: Camera | FieldOfView | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.camera, Camera | FieldOfView | None):
            raise FacefitError(f"`camera` must be a Camera or a FieldOfView(degrees), not {self.camera!r}")

    def __call__(
        self,
        fit: Fit,
        size: tuple[int, int],
        face_id: int,
        outputs: tuple[Output, ...] = (),
        prior: ShapePrior | None = None,
        qualities: Qualities | None = None,
    ) -> tuple[Face, View | None]:
        """The face, with its `outputs` yet to be estimated, and the 3D fit that its pose came from.

        `size` is the image's width and height. Given a person's `prior`, the pose is fitted to the points anew.
        """
        shape, pose, in_3d, view = self.shape, None, None, None
        if model := shape.face_model:
            pose, in_3d, view = self._solve(model, fit, size, prior)
        visibility, confidence, errors = qualities or self.qualities(fit, size, view.parameters if view else None)
        return Face(
            face_id, as_xy(fit.points), visibility, confidence, pose, in_3d, shape.scheme, outputs, {}, errors
        ), view

    def qualities(self, fit: Fit, size: tuple[int, int], parameters: Doubles | None = None) -> Qualities:
        shape, points, errors = self.shape, fit.points, self.shape.errors
        visibility = shape.visibility_of(points, fit.parameters if parameters is None else parameters, fit.visibility)
        own, model = (
            NO_ESTIMATE if fit.errors is None else fit.errors,
            (shape.mean_points, errors.biases, errors.weights),
        )
        return Qualities(*_qualities(points, visibility, fit.confidence, own, *model, *size))

    def _solve(
        self, model: MorphableModel, fit: Fit, size: tuple[int, int], prior: ShapePrior | None
    ) -> tuple[Pose, Doubles, View]:
        """The pose, the landmarks in 3D, and the fit that they came from."""
        points, as_ibug, camera = fit.points, self.shape.scheme.as_ibug, self._camera_for(size)
        parameters = fit_parameters(model, as_ibug(points)) if fit.parameters is None else fit.parameters
        middle = _middle(points)
        line_of_sight, focal = _ray(camera, middle), math.sqrt(camera.fx * camera.fy)
        if self.camera is not None:
            # Seen by a camera rotated to look straight at it, the face is centred and undistorted.
            to_camera = rotation_towards(line_of_sight.real, line_of_sight.imag)
            centred = focal * _rotated_rays(_ray(camera, points), to_camera)
            parameters = transformed(parameters, align(points, centred))
            parameters = refine_parameters(model, parameters, as_ibug(centred), focal=focal, prior=prior, steps=4)
            points, middle = centred, 0j
        elif prior is not None:
            parameters = refine_parameters(model, parameters, as_ibug(points), prior=prior, steps=1)
        nearest, has_camera = self.shape.nearest_ibug, self.camera is not None
        angles, rotation, centre, landmarks_3d = _back_project(
            model.table, parameters, points, nearest, middle, line_of_sight, focal, has_camera
        )
        view = View(parameters, as_ibug(points), focal if has_camera else math.inf)
        return Pose(*angles, rotation, centre, has_camera), landmarks_3d, view

    def _camera_for(self, size: tuple[int, int]) -> Camera:
        if isinstance(self.camera, FieldOfView):
            return Camera.from_fov(self.camera.degrees, *size)
        return self.camera or Camera.assumed(*size)


def _ray(camera: Camera, pixels: Any) -> Any:
    """x + iy of the ray (x, y, 1) through a pixel, or through each of an array of them."""
    return (pixels.real - camera.cx) / camera.fx + 1j * (pixels.imag - camera.cy) / camera.fy


def _rotated_rays(rays: Points, to_camera: Doubles) -> Points:
    x, y, z = to_camera[:2].T @ as_xy(rays).T + to_camera[2, :, None]
    return np.asarray((x + 1j * y) / np.maximum(z, 0.1))


@kernel
def _middle(points: Points) -> complex:
    return complex(points.sum() * (1 / len(points)))  # NumPy's own mean costs 1% of a face.


@kernel
def _back_project(
    table: Floats,
    parameters: Doubles,
    points: Points,
    nearest: Array,
    middle: complex,
    line_of_sight: complex,
    focal: float,
    has_camera: bool,
) -> tuple[tuple[float, float, float], Doubles, Doubles, Doubles]:
    """The angles and rotation; then the centre of the points at the fitted model's depths, and those points."""
    rotation, to_camera = rotation_of(parameters), rotation_towards(line_of_sight.real, line_of_sight.imag)
    depths = np.empty(WIDTH, np.float32)
    for lane in range(0, WIDTH, LANES):
        store(depths, lane, along(deformed(table, parameters, lane)[0], rotation[2]))
    millimetres = 1 / scale_of(parameters)
    distance = focal * millimetres * (1 if has_camera else 1 / to_camera[2, 2])
    lifted, centre = np.empty((len(points), 3)), np.zeros(3)
    for index in range(len(points)):
        depth = depths[nearest[index]]
        across = (points[index] - middle) * (millimetres * (1 + has_camera * depth / distance))
        for axis in range(3):
            sideways = to_camera[axis, 0] * across.real + to_camera[axis, 1] * across.imag
            lifted[index, axis] = sideways + to_camera[axis, 2] * (distance + depth)
            centre[axis] += lifted[index, axis] / len(points)
    rotation = composed(composed(to_camera, rotation) if has_camera else rotation, ZERO_POSE)
    return angles_from_rotation(rotation), rotation, centre, lifted


@kernel
def _qualities(
    points: Points,
    visibility: Doubles,
    confidence: float,
    own_errors: Doubles,
    mean: Points,
    biases: Doubles,
    weights: Doubles,
    width: int,
    height: int,
) -> tuple[Doubles, float, Doubles]:
    """Visibility, confidence and uncertainty, given that nothing can be seen outside the image."""
    result, inside = np.zeros(len(points)), 0
    for index in range(len(points)):
        if -0.5 <= points[index].real <= width - 0.5 and -0.5 <= points[index].imag <= height - 0.5:
            result[index] = visibility[index]
            inside += 1
    confidence *= min(inside / len(points) / _LEAST_INSIDE, 1) ** 4
    size = abs(align(mean, points).axis)
    return result, confidence, expected_errors(biases, weights, size, confidence, result, own_errors)
