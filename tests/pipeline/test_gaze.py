import pickle

import numpy as np
import pytest
from PIL import Image
from support import covered, gap, head_of, points_of, scene, with_shut_eyes

import facefit
from facefit.geometry import directions
from facefit.geometry.rotations import rotation_towards
from facefit.synthesis.eyes import move_irises


@pytest.fixture(scope="module")
def gazer():
    return facefit.Analyzer(threads=1, estimate=["gaze"])


def with_irises_moved(photo, face, pixels):
    gray = np.asarray(Image.fromarray(photo).convert("L"), np.float32)
    move_irises(gray, points_of(face), pixels)
    return gray


def test_directions_convert_both_ways():
    for pitch, yaw in np.random.default_rng(0).uniform(-85, 85, (50, 2)):
        direction = directions.direction_from_angles(pitch, yaw)
        np.testing.assert_allclose(directions.angles_of(direction), (pitch, yaw))
        np.testing.assert_allclose(directions.direction_of(directions.bearing_of(direction)), direction, atol=1e-9)
    np.testing.assert_allclose(directions.direction_of(0j), (0, 0, -1), atol=1e-9)


@pytest.mark.parametrize("model", ["default", "accurate", "ccr"])
def test_every_model_finds_the_irises_of_someone_looking_at_the_camera(model, photo):
    (face,) = facefit.Analyzer(model, estimate=["gaze"])(photo)
    assert gap(face.irises, [face.group("right_eye").mean(0), face.group("left_eye").mean(0)]) < 2
    assert max(abs(face.gaze.pitch), abs(face.gaze.yaw)) < 9 and face.eyes_shut.max() < 0.1
    assert np.linalg.norm(face.gaze.direction) == pytest.approx(1)
    assert repr(pickle.loads(pickle.dumps(face)).gaze) == repr(face.gaze)


def test_the_gaze_follows_the_irises_and_not_only_the_head(gazer, photo, face):
    left, right = (gazer(with_irises_moved(photo, face, pixels))[0] for pixels in (-3, 3))
    assert left.gaze.yaw - right.gaze.yaw > 20 > 5 > abs(left.pose.yaw - right.pose.yaw)
    assert left.gaze.direction[0] < 0 < right.gaze.direction[0]
    assert (right.irises - left.irises)[:, 0].min() > 3


def test_the_gaze_turns_with_the_picture_and_is_mirrored_with_it(gazer, photo, face):
    picture = with_irises_moved(photo, face, -3)
    plain, mirrored, turned = (gazer(each)[0].gaze for each in (picture, picture[:, ::-1], np.rot90(picture, -1)))
    assert (mirrored.pitch, -mirrored.yaw) == pytest.approx(tuple(plain), abs=2.5)
    x, y, z = plain.direction
    np.testing.assert_allclose(turned.direction, (-y, x, z), atol=0.05)


def test_with_a_camera_the_gaze_is_in_its_frame(gazer, photo):
    frame = scene((head_of(photo), 420, 20))
    (plain,), (placed,) = gazer(frame), facefit.Analyzer(camera=facefit.FieldOfView(70), estimate=["gaze"])(frame)
    x, y, z = placed.pose.translation
    np.testing.assert_allclose(placed.gaze.direction, rotation_towards(x / z, y / z) @ plain.gaze.direction, atol=1e-6)
    assert placed.gaze.yaw - plain.gaze.yaw > 15


def test_there_is_no_gaze_behind_lids_or_a_cover(gazer, photo, face):
    (shut,) = gazer(with_shut_eyes(photo, face))
    assert shut.gaze is None and shut.eyes_shut.min() > 0.5
    (hidden,) = gazer(covered(photo, face, slice(36, 48)), [face.box])
    assert hidden.gaze is None and np.isnan(hidden.irises).all() and np.isnan(hidden.eyes_shut).all()
    (one_eyed,) = gazer(covered(photo, face, slice(36, 42), 9), [face.box])
    assert np.isnan(one_eyed.irises[:, 0]).tolist() == [True, False] and abs(one_eyed.gaze.yaw) < 12
    (tiny,) = gazer(Image.fromarray(photo).reduce(5), [face.box / 5])
    assert tiny.gaze is None


@pytest.mark.parametrize("model", ["default", "ccr"])
def test_a_blink_lasts_while_the_eyes_are_shut_and_is_empty_while_they_are_covered(model, analyzer, photo):
    head = head_of(photo)
    (face,), tracker = analyzer(head), facefit.Tracker(model)
    shut, hidden = with_shut_eyes(head, face), covered(head, face, slice(36, 48))
    frames = [shut] * 150 + [head] * 3 + [hidden] * 3  # The first 150 are a second apart.
    seen = [tracker.update(frame, min(index, 150) + index / 30) for index, frame in enumerate(frames)]
    assert [faces[0].blink for faces in seen[:153]] == [True] * 150 + [False] * 3
    assert all(faces[0].blink is None for faces in seen[153:] if faces)


def test_a_laugh_and_a_glance_down_are_no_blinks(data):
    frames = list(facefit.track(data / "videos/talking_face.mp4", end=12))
    blinks = np.flatnonzero([frame.faces[0].blink for frame in frames])
    assert 165 in blinks and not any(40 < index < 100 or 235 < index < 260 for index in blinks)
