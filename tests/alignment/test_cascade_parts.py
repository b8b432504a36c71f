import numpy as np
import pytest
from support import MODEL, random_parameters

from facefit.alignment.coupled.coupling import couple, state_of, take_steps
from facefit.alignment.features.sift import describe, orientation_integral
from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("rates", [(0.05, 0.0), (0.3, 0.0), (0.0, 0.2), (0.3, 0.1)])
def test_coupling_lowers_equation_9(seed, rates):
    rng = np.random.default_rng(seed)
    parameters = random_parameters(rng)
    points = MODEL.project(parameters + rng.normal(0, 1, 41) * ([0.03] * 5 + [1] * 36))
    before = np.sum(np.abs(points - MODEL.project(parameters)) ** 2)
    couple(points, parameters, MODEL.table, *rates)
    assert np.sum(np.abs(points - MODEL.project(parameters)) ** 2) < 0.95 * before


def test_a_state_survives_the_trip_through_a_frame():
    parameters, frame = random_parameters(np.random.default_rng(0)), Similarity(90 + 80j, 70 + 30j)
    points = MODEL.project(parameters) + 1
    state = state_of(points, parameters, frame)
    back = take_steps(state, 0 * state, 68, frame, MODEL.table, 0.0, 0.0)
    np.testing.assert_allclose(np.concatenate(back), np.concatenate([points, parameters]), atol=1e-4)


@pytest.mark.parametrize("orientation", range(8))
def test_a_ramp_falls_into_its_own_orientation(orientation):
    grid = np.arange(-40, 41) + 1j * np.arange(-40, 41)[:, None]
    ramp = 128 + 2 * (grid * np.exp(-1j * np.pi / 4 * orientation)).real
    frame = Similarity(40 + 40j, 40 + 0j)
    sums = orientation_integral(Pyramid.of(np.rint(ramp).astype(np.uint8)), frame, 1.5, 40.0)
    energies = describe(sums, frame, 40.0, np.array([41.3 + 38.6j]), 0.15).reshape(16, 8) ** 2
    assert (energies[:, orientation] > 0.8 * energies.sum(1)).all()
