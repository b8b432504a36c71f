"""What the bundled detector finds under default settings."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import gap, head_of, points_of, scene

import facefit
from facefit.alignment.aligner import Fit
from facefit.datasets.dataset import is_validation
from facefit.detection.detector import Detection
from facefit.geometry.similarity import Similarity, as_xy
from facefit.io.images import read_pyramid
from facefit.models.loading import bundled_detector, load_aligner
from facefit.pipeline.finder import FaceFinder


def turned(picture, points, degrees):
    """Clockwise about the middle."""
    middle = (complex(*picture.size) - 1 - 1j) / 2
    return picture.rotate(-degrees, Image.BICUBIC), middle + (points - middle) * np.exp(1j * np.radians(degrees))


@pytest.fixture(scope="module")
def head(photo, face):
    return Image.fromarray(head_of(photo)), points_of(face) - (125 + 20j)


@pytest.mark.parametrize("degrees", [60, 90, 135, 180, -90, -150])
def test_a_face_at_any_roll_is_one_face_with_that_roll(each_analyzer, head, face, degrees):
    picture, points = turned(*head, degrees)
    (found,) = each_analyzer(picture)
    assert gap(found.landmarks, as_xy(points)) < 3 and found.confidence > 0.5
    assert abs((found.pose.roll - face.pose.roll - degrees + 180) % 360 - 180) < 8


def test_someone_lying_down_is_found_beside_someone_upright(analyzer, photo):
    faces = analyzer(scene((head_of(photo), 30, 100), (np.rot90(head_of(photo)), 330, 200)))
    assert sorted(round(face.pose.roll / 90) for face in faces) == [-1, 0]


def test_small_faces_in_a_large_photo_are_found(analyzer, head):
    small, places = np.asarray(head[0].resize((106, 106), Image.LANCZOS)), [(10, 15), (1947, 1500), (3880, 2880)]
    faces = analyzer(scene(*((small, *place) for place in places), size=(3000, 4000)))
    corners = sorted(face.box[:2].tolist() for face in faces)
    np.testing.assert_allclose(corners, np.add(places, (29, 36)), atol=4)


def test_a_dark_face_before_a_white_window_is_found_and_fitted(each_analyzer, head):
    picture, points = head
    outline = Image.new("L", picture.size)
    ImageDraw.Draw(outline).ellipse((42, 25, 160, 175), 255)
    backlit = Image.composite(
        picture.convert("L").point(lambda gray: gray // 7), Image.new("L", (200, 200), 255), outline
    )
    (found,) = each_analyzer(backlit)
    assert gap(found.landmarks, as_xy(points)) < 4


def test_a_black_mask_and_half_a_face_are_found(analyzer, head):
    picture, points = head
    masked, edge = picture.copy(), round(points[30].real)
    ImageDraw.Draw(masked).polygon(as_xy(points[[*range(1, 16), 28]]).ravel().tolist(), (12, 12, 12))
    for hard in masked, picture.crop((0, 0, edge, 200)):
        (found,) = analyzer(hard)
        assert gap(found.group("right_eye"), as_xy(points[36:42])) < 3


def test_a_face_that_cannot_be_fitted_comes_back_with_low_confidence(analyzer, photo, face):
    class RunsAway:
        shape = analyzer.finder.aligner.shape

        def fit_box(self, image, start):
            fit = analyzer.finder.aligner.fit_box(image, start)
            return fit._replace(points=fit.points + 200, parameters=None, confidence=0.01)

    lost = facefit.Analyzer()
    lost.finder = type(lost.finder)(lost.finder.detector, RunsAway())
    (found,) = lost(photo)
    assert found.confidence < 0.05 and np.abs(found.box - face.box).max() < 15


def test_held_out_photos_with_no_face_give_next_to_none(analyzer, data):
    photos = [path for path in sorted((data / "scenes/no-face").glob("*.jpg")) if is_validation(path)]
    assert len(photos) > 20 and sum(len(analyzer(path)) for path in photos) <= 2


def test_news_photos(data):
    (result,) = facefit.evaluate(data / "scenes/test.csv").values()
    assert result.recall.value > 0.93 and result.false_per_photo.value < 0.16


@pytest.mark.parametrize(("logit", "is_mended"), [(8.0, True), (1.0, False)])
def test_a_sure_face_is_fitted_again_from_a_tighter_box(photo, logit, is_mended):
    class NeedsATightBox:
        shape = load_aligner("ccr").shape

        def fit_box(self, image, start):
            return Fit(start.to_image(self.shape.mean_points), confidence=0.9 if start.size < 110 else 0.1)

    loose = Detection(Similarity(225 + 125j, 125 + 0j), logit)
    fit = FaceFinder(bundled_detector(), NeedsATightBox()).fit(read_pyramid(photo), loose)
    assert (fit.confidence > 0.5) == is_mended
