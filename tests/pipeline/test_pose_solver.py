import numpy as np
import pytest
from support import MODEL, angles

from facefit import Camera, FacefitError, FieldOfView
from facefit.alignment.aligner import Fit
from facefit.alignment.shape_model import ShapeModel
from facefit.evaluation.metrics import geodesic_error
from facefit.geometry.rotations import rotation_from_angles, rotation_towards
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import as_points
from facefit.morphable.model import ZERO_POSE
from facefit.pipeline.pose_solver import PoseSolver

CAMERA, SIZE = Camera(600, 620, 330, 230), (640, 480)
SHAPE = ShapeModel(IBUG_68, as_points(MODEL.mean[:68, :2]), np.empty(0), MODEL)


def rendered(rotation, position, camera=CAMERA):
    """The fit that a perfect method would give, and the true 3D points."""
    own = rotation @ ZERO_POSE.T
    seen = rotation_towards(*np.divide(position[:2], position[2])).T @ own
    points = MODEL.on_outline(MODEL.mean, np.arctan2(seen[0, 2], np.hypot(*seen[1:, 2]))) @ own.T + position
    return Fit(as_points(points[:, :2] / points[:, 2:] * (camera.fx, camera.fy) + (camera.cx, camera.cy))), points


@pytest.mark.parametrize("truth", [(0, 0, 0), (20, 0, 0), (0, 30, 0), (0, 0, 40), (-15, -35, 20), (10, 65, -10)])
def test_known_angles_come_back_with_their_signs(truth):
    far = Camera(60_000, 60_000, 320, 240)
    face = PoseSolver(SHAPE)(rendered(rotation_from_angles(*truth), (0, 0, 60_000), far)[0], SIZE, 0)[0]
    np.testing.assert_allclose(angles(face), truth, atol=2)
    np.testing.assert_allclose(rotation_from_angles(*angles(face)), face.pose.rotation, atol=1e-9)


@pytest.mark.parametrize("position", [(-180, 40, 500), (0, 0, 500), (180, -60, 500), (0, 0, 280), (300, 0, 1500)])
def test_with_a_camera_the_rotation_is_the_same_anywhere_in_the_frame(position):
    rotation = rotation_from_angles(10, 20, -5)
    fit, points = rendered(rotation, position)
    face = PoseSolver(SHAPE, CAMERA)(fit, SIZE, 0)[0]
    assert geodesic_error(face.pose.rotation, rotation) < 1
    np.testing.assert_allclose(face.pose.translation, points.mean(0), atol=0.015 * position[2])
    projected = face.landmarks_3d[:, :2] / face.landmarks_3d[:, 2:] * (600, 620) + (330, 230)
    np.testing.assert_allclose(projected, face.landmarks, atol=1e-6)


def test_without_a_camera_cropping_changes_no_angle():
    fit = rendered(rotation_from_angles(5, 25, 0), (0, 0, 1200))[0]
    whole, cropped = (
        PoseSolver(SHAPE)(fit, SIZE, 0)[0],
        PoseSolver(SHAPE)(Fit(fit.points - 250 - 150j), (400, 300), 0)[0],
    )
    np.testing.assert_allclose(angles(whole), angles(cropped), atol=1e-3)


def test_a_field_of_view_is_a_centred_camera():
    fit = rendered(np.eye(3), (100, 0, 600))[0]
    by_angle = PoseSolver(SHAPE, FieldOfView(90))(fit, SIZE, 0)[0]
    by_numbers = PoseSolver(SHAPE, Camera(320, 320, 319.5, 239.5))(fit, SIZE, 0)[0]
    np.testing.assert_allclose(by_angle.landmarks_3d, by_numbers.landmarks_3d, atol=1e-3)


@pytest.mark.parametrize(
    "make", [lambda: Camera(0, 1, 0, 0), lambda: Camera(1, 1, np.nan, 0), lambda: FieldOfView(180)]
)
def test_impossible_cameras_are_refused(make):
    with pytest.raises(FacefitError):
        make()
