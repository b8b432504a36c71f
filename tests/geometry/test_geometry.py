import numpy as np
import pytest
from support import MODEL, random_parameters

from facefit.evaluation.metrics import geodesic_error
from facefit.geometry.rotations import angles_from_rotation, rotation_from_angles, rotation_towards
from facefit.geometry.schemes import IBUG_68, WFLW_98, Scheme
from facefit.geometry.similarity import Similarity, align
from facefit.models.loading import bundled_head
from facefit.morphable.fitting import MAX_REPROJECTION_ERROR, fit_parameters, reprojection_error
from facefit.morphable.model import mirrored_parameters, project, rotation_of, transformed

seeds = pytest.mark.parametrize("seed", range(8))


@seeds
@pytest.mark.parametrize("inverse_depth", [0.0, 1 / 400])
def test_the_jacobian_matches_finite_differences(seed, inverse_depth):
    parameters = random_parameters(np.random.default_rng(seed), turn=1.4)
    jacobian = project(MODEL.table, parameters, inverse_depth, True)[1][..., :68]
    for step, rates in zip(2e-3 * np.eye(len(parameters)), jacobian, strict=True):
        after, before = (project(MODEL.table, parameters + each, inverse_depth, False)[0] for each in (step, -step))
        np.testing.assert_allclose(rates[0] + 1j * rates[1], (after - before) / 4e-3, atol=0.03)


@seeds
def test_placing_parameters_places_their_projection(seed):
    rng = np.random.default_rng(seed)
    parameters, placement = random_parameters(rng), Similarity(*(rng.normal(0, 3, (2, 2)) @ (1, 1j)))
    moved = MODEL.project(transformed(parameters, placement))
    np.testing.assert_allclose(moved, placement.to_image(MODEL.project(parameters)), atol=1e-6)


@seeds
def test_mirroring_parameters_mirrors_their_projection(seed):
    parameters = random_parameters(np.random.default_rng(seed), turn=1.4)
    mirrored = MODEL.project(mirrored_parameters(parameters, bundled_head().symmetry))
    np.testing.assert_allclose(mirrored, -MODEL.project(parameters)[list(IBUG_68.mirror)].conj(), atol=0.3)


@seeds
@pytest.mark.parametrize("missing", [0, 30])
def test_a_fit_recovers_the_rotation(seed, missing):
    rng = np.random.default_rng(seed)
    parameters = random_parameters(rng, turn=1.3)
    points = MODEL.project(parameters)
    points[rng.permutation(68)[:missing]] = np.nan
    fitted = fit_parameters(MODEL, points)
    assert geodesic_error(rotation_of(fitted), rotation_of(parameters)) < 4
    assert reprojection_error(MODEL.table, fitted, points) < 0.5


def test_shuffled_points_do_not_fit():
    rng = np.random.default_rng(0)
    points = rng.permutation(MODEL.project(random_parameters(rng)))
    assert not reprojection_error(MODEL.table, fit_parameters(MODEL, points), points) < MAX_REPROJECTION_ERROR


@pytest.mark.parametrize(("name", "upper", "lower"), [("eyeBlink_L", 43, 47), ("jawOpen", 62, 66)])
def test_blinks_and_an_open_jaw_survive_the_34_components(data, name, upper, lower):
    with np.load(data / "ict-facekit/face_model.npz") as ict:
        offset = ict["expression"][ict["expression_names"].tolist().index(name), ict["landmarks68"]] * (10, -10, -10)
    basis = MODEL.basis[:, :68].reshape(34, -1).astype(float)
    kept = (np.linalg.lstsq(basis.T, offset.ravel(), rcond=None)[0] @ basis).reshape(68, 3)
    assert kept[lower, 1] - kept[upper, 1] == pytest.approx(offset[lower, 1] - offset[upper, 1], rel=0.15)


@seeds
def test_angles_survive_the_trip_through_a_matrix(seed):
    angles = np.random.default_rng(seed).uniform(-1, 1, 3) * (85, 120, 179)
    np.testing.assert_allclose(angles_from_rotation(rotation_from_angles(*angles)), angles, atol=1e-6)


def test_the_signs_of_the_angles():
    nose, crown = np.array([0, 0, -1]), np.array([0, -1, 0])
    assert (rotation_from_angles(20, 0, 0) @ nose)[1] < 0  # Up.
    assert (rotation_from_angles(0, 20, 0) @ nose)[0] < 0  # Image left.
    assert (rotation_from_angles(0, 0, 20) @ crown)[0] > 0  # Clockwise.


@seeds
def test_rotation_towards_a_ray(seed):
    x, y = np.random.default_rng(seed).normal(0, 1, 2)
    rotation = rotation_towards(x, y)
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(3), atol=1e-12)
    np.testing.assert_allclose(rotation[:, 2] / rotation[2, 2], (x, y, 1))


@seeds
def test_align_recovers_a_similarity(seed):
    numbers = np.random.default_rng(seed).normal(0, 5, (12, 2)) @ (1, 1j)
    placement = Similarity(*numbers[:2])
    np.testing.assert_allclose(align(numbers[2:], placement.to_image(numbers[2:])), placement)


def test_the_two_built_in_schemes_mirror_alike():
    assert [WFLW_98.mirror[point] for point in WFLW_98.ibug68] == [WFLW_98.ibug68[twin] for twin in IBUG_68.mirror]


@pytest.mark.parametrize(
    "fields", [{"mirror": (1, 2, 0)}, {"left_eye": (0,)}, {"contours": ((0, 3),)}, {"ibug68": (0,)}]
)
def test_a_scheme_checks_itself(fields):
    with pytest.raises(ValueError):
        Scheme(3, **fields)
