import io
import weakref
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support import gap

import facefit
from facefit.geometry.similarity import as_points
from facefit.visualization.painting import paint_strokes


def test_drawing_leaves_its_input_alone_and_agrees_with_the_pose(analyzer, photo):
    picture = Image.fromarray(photo).rotate(-25)
    before, (face,) = np.array(picture), analyzer(picture)
    drawn = facefit.draw(picture, [face])
    assert np.array_equal(picture, before) and not np.array_equal(drawn, before)
    along_red_axis = face.landmarks[30] + 52 * face.pose.rotation[:2, 0]
    x, y = along_red_axis.round().astype(int)
    assert (np.asarray(drawn)[y - 1 : y + 2, x - 1 : x + 2] == (255, 60, 60)).all(2).any()
    assert y > face.landmarks[30, 1] + 15  # Clockwise.


def test_results_show_in_a_notebook_without_keeping_the_image(analyzer, photo):
    image = photo.copy()
    faces, watcher = analyzer(image), weakref.ref(image)
    assert np.asarray(Image.open(io.BytesIO(faces._repr_png_()))).mean() > 80
    del image
    assert watcher() is None
    assert 0 < np.asarray(Image.open(io.BytesIO(faces._repr_png_()))).mean() < 20


def test_groups(face):
    assert face.group("left_eye")[:, 0].min() > face.group("right_eye")[:, 0].max()  # The subject's left.
    with pytest.raises(facefit.FacefitError, match="left_eye"):
        face.group("ear")


@pytest.mark.parametrize("size", [512, 2048])
def test_an_arcface_crop_puts_the_five_points_on_the_template(analyzer, photo, size):
    tilted = Image.fromarray(photo).rotate(20, Image.BICUBIC).resize((size, size))
    (cut,) = facefit.crop(tilted, analyzer(tilted), "arcface")
    face = analyzer(cut)[0]
    five = [face.group("right_eye").mean(0), face.group("left_eye").mean(0), *face.landmarks[[30, 48, 54]]]
    template = [(38.3, 51.7), (73.5, 51.5), (56.0, 71.7), (41.5, 92.4), (70.7, 92.2)]
    assert cut.size == (112, 112) and gap(five, template) < 5 and abs(face.pose.roll) < 3
    np.testing.assert_allclose(np.mean(five, axis=0), np.mean(template, axis=0), atol=0.7)


def test_results_become_a_pandas_table(analyzer, photo):
    pytest.importorskip("pandas")
    faces = analyzer(photo)
    table = facefit.to_dataframe([facefit.Frame(0, 0.0, faces), facefit.Frame(1, 0.5, facefit.Faces())])
    assert table.x_30[0] == faces[0].landmarks[30, 0] and table.face_id.isna().tolist() == [False, True]
    assert facefit.to_dataframe(faces).yaw.tolist() == [faces[0].pose.yaw]


def test_a_crop_keeps_its_colours_and_is_black_beyond_the_image(face):
    (cut,) = facefit.crop(np.full((150, 512, 3), (200, 100, 7), np.uint8), [face])
    pixels = np.asarray(cut)
    assert (pixels[:150] == (200, 100, 7)).all() and not pixels[-60:].any()


@pytest.mark.parametrize("seed", range(6))
def test_a_stroke_covers_the_pixels_within_its_radius(seed):
    rng, canvas = np.random.default_rng(seed), np.zeros((30, 40, 3), np.uint8)
    (start, end), radius = as_points(rng.uniform(-10, 45, (2, 2))), rng.uniform(0.4, 4)
    end = (end, start, start + 20)[seed % 3]
    paint_strokes(canvas, np.array([[start.real, start.imag, end.real, end.imag, radius, 200, 0, 0], [np.nan] * 8]))
    pixels = np.arange(40) + 1j * np.arange(30)[:, None]
    distances = np.abs(pixels[..., None] - np.linspace(start, end, 4000)).min(2)
    np.testing.assert_allclose(canvas[..., 0], 200 * (radius + 0.5 - distances).clip(0, 1), atol=2)


@pytest.mark.parametrize(("size", "scale", "margin"), [(112, 1, 0), (128, 1, 8), (224, 2, 0), (256, 2, 16)])
def test_arcface_crops_are_framed_as_in_insightface(face, size, scale, margin):
    template = np.array(
        [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
    )
    landmarks = np.zeros((68, 2))
    for points, place in zip(
        (slice(36, 42), slice(42, 48), 30, 48, 54), template * scale + np.array([margin, 0]), strict=True
    ):
        landmarks[points] = place + np.array([20, 30])
    picture = np.random.default_rng(0).integers(0, 256, (300, 300, 3), np.uint8)
    (cut,) = facefit.crop(picture, [replace(face, landmarks=landmarks)], "arcface", size)
    assert np.abs(np.asarray(cut, int) - picture[30 : 30 + size, 20 : 20 + size]).max() <= 1


@pytest.mark.parametrize("field", ["landmarks", "visibility", "landmarks_3d"])
def test_a_face_checks_its_shapes(face, field):
    with pytest.raises(facefit.FacefitError, match="shape"):
        replace(face, **{field: getattr(face, field)[:5]})
