"""Each family's own mathematics, on inputs whose answer is known."""

import numpy as np
import pytest
from scipy import ndimage
from support import MODEL, random_parameters

from facefit.alignment.classical.active_appearance import FITTINGS, AppearanceFit
from facefit.alignment.classical.active_shape import REACH, Gaussians, Probes, ProfileSearch, profiles
from facefit.alignment.classical.constrained_local import WINDOW, PatchSearch, mean_shifts
from facefit.alignment.classical.forests import RANK, Pixels, sum_leaves
from facefit.alignment.features.orientation_map import OrientationMap
from facefit.alignment.features.shape_indexed import ShapeIndexedPoints, square
from facefit.alignment.features.sift import DescriptorScale
from facefit.geometry.point_distribution import PointDistribution
from facefit.geometry.procrustes import mean_shape
from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.training.classical.active_appearance import FORMS, appearance_basis, holistic_template
from facefit.training.classical.binary_features import global_regressor
from facefit.training.classical.constrained_local import patch_expert
from facefit.training.classical.trees import Sample

seeds = pytest.mark.parametrize("seed", range(3))


@pytest.fixture(scope="module")
def shapes():
    rng = np.random.default_rng(0)
    return np.array([MODEL.project(random_parameters(rng)) for _ in range(150)])


@pytest.fixture(scope="module")
def distribution(shapes):
    return PointDistribution.of(mean_shape(shapes), shapes, 10)


def some_parameters(distribution, rng, spread):
    return spread * rng.normal(size=14) * np.sqrt(np.minimum(distribution.variances, 0.02))


def smooth_features(rng):
    noise = ndimage.gaussian_filter(rng.normal(size=(100, 100, 8)), (4, 4, 0))
    return OrientationMap((noise / noise.std()).astype(np.float32), 60.0)


@seeds
def test_a_distribution_holds_its_own_shapes_and_any_similarity(distribution, seed):
    rng = np.random.default_rng(seed)
    parameters = some_parameters(distribution, rng, 1)
    np.testing.assert_allclose(distribution.parameters_of(distribution.points_of(parameters)), parameters, atol=1e-9)
    moved = Similarity(complex(*rng.normal(size=2)), complex(*rng.normal(size=2))).to_image(distribution.mean)
    np.testing.assert_allclose(distribution.points_of(distribution.parameters_of(moved)), moved, atol=1e-9)


def test_a_step_shrinks_each_mode_as_bayes_says(distribution):
    seen = np.ones(14)
    found = distribution.step(0 * seen, np.eye(14), seen, noise=0.01)
    np.testing.assert_allclose(found, distribution.variances / (distribution.variances + 0.01))


@pytest.mark.parametrize("radius", [46, 50, 55])
def test_a_shape_model_finds_the_edge_of_a_disc(radius):
    def disc(radius):
        return Pyramid.of((128 + 80 * np.tanh(np.abs(square(161)) - radius)).reshape(161, 161).astype(np.uint8))

    ring, frame = 0.5 * np.exp(2j * np.pi * np.arange(12) / 12), Similarity(80 + 80j, 100 + 0j)
    probes = Probes((np.arange(12) + np.array([[0], [-1], [1]])) % 12, np.full(12, 1j))
    edge = profiles(disc(50), frame, ring, 0.02 * probes.laid_on(ring)[1], REACH)[:, REACH]
    on = Gaussians(edge, np.tile(3 * np.eye(edge.shape[1]), (12, 1, 1)))
    anywhere = Gaussians(edge, 0 * on.whiteners)
    search = ProfileSearch(PointDistribution.of(ring, ring[None], 0), 1e-4, probes, 0.02, on, anywhere)
    np.testing.assert_allclose(np.abs(search.refine(disc(radius), frame, ring + 0.02)), radius / 100, atol=0.008)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("fitting", FITTINGS)
def test_an_appearance_model_recovers_the_parameters_that_made_its_image(distribution, form, fitting):
    rng = np.random.default_rng(0)
    template, truth = (
        FORMS[form](distribution.mean, 0.03),
        distribution.points_of(some_parameters(distribution, rng, 0.4)),
    )
    usual, *others = (smooth_features(rng) for _ in range(4))
    mean, *changes = (each.at(template.sample_points(truth)).ravel() for each in (usual, *others))
    components = np.linalg.qr(np.transpose(changes))[0].T
    image = usual._replace(histograms=usual.histograms + 0.3 * others[0].histograms - 0.2 * others[2].histograms)
    level = AppearanceFit(distribution, 1e-6, DescriptorScale(60.0, 0.02), template, mean, components, fitting)
    assert np.abs(distribution.mean - truth).mean() > 0.008
    assert np.abs(level.fit(image, distribution.mean) - truth).mean() < 0.0003


def test_the_piecewise_warp_and_its_local_maps_follow_an_affine_change(distribution):
    template, mean = holistic_template(distribution.mean, 0.04), distribution.mean

    def affine(points):
        return (1.2 + 0.3j) * points + 0.2j * points.conj() + 5

    inside = template.sample_points.offsets == 0
    assert inside.mean() > 0.5
    np.testing.assert_allclose(
        template.sample_points(affine(mean))[inside], affine(template.sample_points(mean))[inside], atol=1e-4
    )
    np.testing.assert_allclose(template.stretches @ affine(mean), np.tile([[1.2 + 0.3j], [0.2j]], 68), atol=1e-6)


def test_the_appearance_basis_is_that_of_the_singular_values():
    samples = (np.random.default_rng(0).normal(size=(30, 80)) * np.geomspace(9, 0.1, 80)).astype(np.float32)
    expected = np.linalg.svd(samples - samples.mean(0))[2][:4]
    np.testing.assert_allclose(np.abs(appearance_basis(samples, 4)[1] @ expected.T), np.eye(4), atol=0.01)


def test_mean_shift_on_a_gaussian_goes_halfway_with_an_equal_kernel():
    response = np.exp(-(np.abs(square(WINDOW) - (1 - 0.5j)) ** 2) / (2 * 1.2**2)).reshape(1, WINDOW, WINDOW)
    np.testing.assert_allclose(mean_shifts(response, np.array([-1 + 0j]), 1.2), [1 - 0.25j], atol=1e-3)


@seeds
def test_regularised_mean_shift_overrules_experts_that_are_wrong(distribution, seed):
    rng, start = np.random.default_rng(seed), distribution.mean
    truth = distribution.points_of(some_parameters(distribution, rng, 0.8))
    peaks = (truth - start) / 0.03
    peaks[::9] += 3 * np.exp(2j * np.pi * rng.random(8))
    responses = np.exp(-(np.abs(square(WINDOW) - peaks[:, None]) ** 2)).reshape(68, WINDOW, WINDOW)
    search = PatchSearch(
        distribution, 1e-4, DescriptorScale(60.0, 0.06), np.zeros((68, 6, 6, 8), np.float32), np.zeros(68)
    )
    assert np.abs(search.settle(responses, start) - truth)[::9].mean() < 0.02


def test_a_patch_expert_responds_most_on_its_landmark(distribution):
    rng = np.random.default_rng(0)
    features = smooth_features(rng)
    expert, bias = patch_expert([features] * 100, np.full(100, 0.1 - 0.2j), 0.06, rng)
    search = PatchSearch(
        distribution, 1e-4, DescriptorScale(60.0, 0.06), np.tile(expert, (68, 1, 1, 1)), np.full(68, bias)
    )
    response = search.responses(features, np.full(68, 0.1 - 0.2j - 0.03 * (2 - 3j)))[-1]
    assert square(WINDOW)[response.argmax()] == 2 - 3j


def tree_sample(rng, moves_of):
    grays = rng.integers(-100, 100, (4000, 6), np.int8)
    pixels = Pixels(ShapeIndexedPoints.around(np.zeros((1, 6))), 0.01)
    moves = moves_of(grays.astype(np.float32)).astype(np.float32)
    return Sample(pixels, grays, moves, rng.uniform(0.5, 1.5, 4000).astype(np.float32), rng)


def test_boosted_trees_learn_a_function_of_pixel_differences_and_run_as_they_were_fitted():
    rng = np.random.default_rng(0)
    sample = tree_sample(rng, lambda grays: np.stack([grays[:, 0] > grays[:, 3], (grays[:, 1] - grays[:, 2]) / 99], 1))
    splits, leaves = [], np.zeros((40, 8, RANK), np.float32)
    for own in leaves:
        splits.append(sample.grow(slice(None), sample.residuals, lambda count: rng.integers(6, size=(2, count)), 3))
        sample.improve(sample.reached(splits[-1]), own, 1.0, 0.3)
    forest = sample.forest(splits, leaves)
    found = [forest.basis(sum_leaves(grays.copy(), forest.splits, forest.leaves))[:2] for grays in sample.grays.T]
    assert np.abs(found - sample.moves).mean() < 0.05
    np.testing.assert_allclose(sample.moves - found, sample.residuals @ sample.basis.T, atol=0.02)


def test_the_global_regressor_is_ridge_regression_on_the_leaves():
    rng = np.random.default_rng(0)
    sample = tree_sample(rng, lambda grays: grays[:, :2] / 50 + rng.normal(size=(4000, 2)))
    splits = [np.array([[*rng.permutation(6)[:2], 0] for _ in range(3)], np.int16) for _ in range(5)]
    binary = np.hstack([np.eye(4)[sample.reached(each)] for each in splits])
    weighted = binary.T * sample.weights
    expected = np.linalg.solve(weighted @ binary + 200 * np.eye(20), weighted @ sample.residuals)
    np.testing.assert_allclose(global_regressor(sample, splits, 200.0, range(60)).reshape(20, -1), expected, atol=1e-3)
