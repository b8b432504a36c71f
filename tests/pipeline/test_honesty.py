"""What the bundled models say of their own fits: uncertainty, visibility and confidence."""

import math

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import gap, points_of

import facefit
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Similarity, as_points
from facefit.io.images import read_pyramid


@pytest.fixture(scope="module", params=["default", "accurate"])
def network(request):
    return facefit.Analyzer(request.param, threads=1)


def test_uncertainty_is_in_pixels_and_largest_along_the_jaw(each_analyzer, photo):
    (face,), (doubled,) = each_analyzer(photo), each_analyzer(np.kron(photo, np.ones((2, 2, 1), np.uint8)))
    assert face.uncertainty.shape == (68,) and 0.3 < face.uncertainty[36:48].mean() < face.uncertainty[:17].mean() < 6
    assert 1.4 < doubled.uncertainty.mean() / face.uncertainty.mean() < 2.8


def test_eyes_behind_dark_lenses_are_hidden_and_have_no_openness(analyzer, photo, face):
    picture = Image.fromarray(photo)
    for x, y in face.group("right_eye").mean(0), face.group("left_eye").mean(0):
        ImageDraw.Draw(picture).rounded_rectangle((x - 18, y - 11, x + 18, y + 15), 10, (18, 16, 20))
    (found,) = analyzer(picture)
    assert found.visibility[36:48].max() < 0.5 < found.visibility[48:].min()
    assert math.isnan(found.openness.eyes) and found.openness.mouth == pytest.approx(face.openness.mouth, abs=0.05)


def test_a_mirrored_photo_gets_the_mirrored_points(network, photo):
    (face,), (mirrored,) = network(photo), network(photo[:, ::-1])
    unmirrored = mirrored.landmarks[list(IBUG_68.mirror)] * (-1, 1) + (photo.shape[1] - 1, 0)
    assert gap(unmirrored, face.landmarks) < 0.006 * gap(face.landmarks[36], face.landmarks[45])


@pytest.mark.parametrize("pivot", [slice(None)])
def test_a_fit_that_is_half_a_turn_out_is_doubted(each_analyzer, photo, face, pivot):
    aligner, points = each_analyzer.finder.aligner, points_of(face)
    box = aligner.shape.tight_frame_of(points)
    fit = aligner.fit_box(read_pyramid(photo), Similarity(2 * points[pivot].mean() - box.centre, -box.axis))
    assert fit.confidence < 0.5 or np.abs(fit.points - as_points(face.landmarks)).mean() < 3
