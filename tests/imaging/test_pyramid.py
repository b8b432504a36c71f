import numpy as np
import pytest
from scipy import ndimage

from facefit.imaging.contrast import local_contrast
from facefit.imaging.pyramid import Pyramid, warp


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("shape", [(9, 21), (1, 1), (70, 3), (41, 33), (2, 600)])
def test_a_warp_is_bilinear_with_repeated_borders(seed, shape):
    rng = np.random.default_rng(seed)
    luma = rng.integers(0, 256, rng.integers(1, 40, 2), np.uint8)
    centre, across = complex(*rng.uniform(0, 30, 2)), np.exp(1j * rng.uniform(0, 7))
    rows, columns = shape
    grid = centre + across * (np.arange(columns) - (columns - 1) / 2 + 1j * (np.arange(rows) - (rows - 1) / 2)[:, None])
    expected = ndimage.map_coordinates(luma.astype(float), [grid.imag, grid.real], order=1, mode="nearest")
    np.testing.assert_allclose(warp(Pyramid.of(luma), centre, across, 1j * across, *shape), expected, atol=0.01)


@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (3, 131), (131, 3), (64, 64), (77, 201)])
def test_each_level_holds_the_rounded_means_of_the_one_before(shape):
    levels = [np.random.default_rng(0).integers(0, 256, shape)]
    while min(levels[-1].shape) >= 2:
        rows, columns = np.array(levels[-1].shape) // 2
        levels.append((levels[-1][: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).sum((1, 3)) + 2) // 4)
    expected = np.concatenate([level.ravel() for level in levels])
    assert (Pyramid.of(levels[0]).pixels[: len(expected)] == expected).all()


def test_shrinking_does_not_alias_or_shift():
    stripes = np.tile(np.arange(400) % 2 * 40 + np.arange(400) // 2, (400, 1)).astype(np.uint8)
    view = warp(Pyramid.of(stripes), 200 + 200j, 9 + 0j, 9j, 5, 21)
    np.testing.assert_allclose(view[2], (200 + 9 * (np.arange(21) - 10)) / 2 + 20, atol=1)


@pytest.mark.parametrize("wild", [np.nan, np.inf, -1e30])
def test_no_position_reads_outside_the_image(wild):
    image = Pyramid.of(np.full((5, 7), 9, np.uint8))
    assert (warp(image, complex(wild, wild), complex(wild), 1j, 4, 4) == 9).all()


def test_local_contrast_is_each_pixel_against_the_mean_around_it():
    view = np.random.default_rng(0).uniform(0, 255, (37, 48)).astype(np.float32)
    mean = ndimage.uniform_filter(view, 15, mode="nearest")
    expected = 3 * (view - mean) / (np.abs(view - mean) + 0.35 * mean + 3)
    np.testing.assert_allclose(local_contrast(view), expected, atol=1e-3)
