import gc
import tracemalloc
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import MODEL, gap, head_of, random_parameters, scene, write_clip

import facefit
from facefit.detection.detector import Thresholds
from facefit.geometry.similarity import as_points
from facefit.io.video import read_video
from facefit.models.loading import bundled_detector, bundled_head
from facefit.morphable.fitting import View, fit_parameters, refine_parameters
from facefit.morphable.model import PITCH, SCALE_X, YAW
from facefit.pipeline.strategies import STRATEGIES
from facefit.tracking import smoothing
from facefit.tracking.adaptation import PersonShape


@pytest.fixture(scope="module")
def head(photo):
    return head_of(photo)


@pytest.fixture(scope="module")
def stranger(data):
    """Another person's head, of the same size."""
    picture = Image.fromarray(next(read_video(data / "videos/talking_face.mp4")).colours())
    return np.asarray(facefit.crop(picture, facefit.Analyzer()(picture), size=180)[0])


def follow(frames, **options):
    tracker = facefit.Tracker(**options)
    return [tracker.update(frame, index / 30) for index, frame in enumerate(frames)]


def ids(results):
    return [[face.id for face in faces] for faces in results]


@pytest.mark.parametrize(
    ("model", "strategy"),
    [*(("default", each) for each in STRATEGIES), ("ccr", "landmarks"), ("accurate", "landmarks")],
)
def test_a_moving_face_is_followed_without_lag(head, model, strategy):
    places = [(round(220 + 150 * np.sin(index / 10)), 100 + 2 * index) for index in range(25)]
    results = follow((scene((head, *place)) for place in places), model=model, strategy=strategy)
    assert ids(results) == [[0]] * 25
    for faces, place in zip(results, places, strict=True):
        assert gap(faces[0].landmarks - place, results[0][0].landmarks - places[0]) < (
            2.5 if strategy == "pose" else 1.5
        )


@pytest.mark.parametrize("count", [1, 3])
def test_still_faces_under_noise_do_not_jitter(head, count):
    rng = np.random.default_rng(0)
    results = follow(scene(*((head, 210 * each, 100) for each in range(count)), noise=3, rng=rng) for _ in range(50))
    points = np.array([[face.landmarks for face in faces] for faces in results[10:]])
    assert points.shape[1] == count
    assert gap(points[1:], points[:-1]) < 0.0005 * np.linalg.norm(points[0, 0, 36] - points[0, 0, 45])


@pytest.mark.parametrize("live", [True, False])
def test_a_rocking_of_half_a_degree_is_kept(head, tmp_path, live):
    wave = 0.5 * np.sin(2 * np.pi * 2.5 * np.arange(60) / 30)
    frames = [np.asarray(Image.fromarray(head).rotate(-angle, Image.BICUBIC)) for angle in wave]
    results = follow(frames) if live else [each.faces for each in facefit.track(write_clip(tmp_path / "a.mp4", frames))]
    assert 0.8 < np.polyfit(wave, [faces[0].pose.roll for faces in results], 1)[0] < 1.4


def test_dim_light_does_not_make_a_head_seem_faster(data, tmp_path):
    def speed(frames):
        poses = [each.faces[0].pose for each in facefit.track(write_clip(tmp_path / "clip.mp4", frames))]
        return np.abs(np.diff([(pose.pitch, pose.yaw, pose.roll) for pose in poses], axis=0)).mean()

    frames, rng = (
        [each.colours() for each in islice(read_video(data / "videos/talking_face.mp4"), 200)],
        np.random.default_rng(0),
    )
    dim = [
        np.rint(frame / 10 + rng.normal(0, 5, (*frame.shape[:2], 1))).clip(0, 255).astype(np.uint8) for frame in frames
    ]
    assert 0.6 < speed(dim) / speed(frames) < 1.5


@pytest.mark.parametrize(("x", "y"), [(0, 0), (430, 290), (230, 20), (10, 280)])
@pytest.mark.parametrize("wait", [3, 22])
def test_a_newcomer_is_found_within_half_a_second(head, x, y, wait):
    small = np.asarray(Image.fromarray(head).resize((80, 80)))
    alone, joined = scene((head, 220, 150)), scene((head, 220, 150), (small, x, y))
    assert ids(follow([alone] * wait + [joined] * 15))[-1] == [0, 1]


@pytest.mark.parametrize(("stay", "last_seen"), [(14, []), (32, [0])])
def test_a_doubtful_newcomer_is_reported_only_if_it_lasts(head, stay, last_seen):
    never_sure = replace(bundled_detector(), thresholds=Thresholds(sure=np.inf))
    seen = ids(follow([scene(), *[scene((head, 200, 100))] * stay, scene()], detector=never_sure))
    assert seen[:15] == [[]] * 15 and seen[-2:] == [last_seen, []]


def test_one_person_talking_is_never_two(data):
    frames = islice(read_video(data / "videos/talking_face.mp4"), 400)
    pictures = (ImageOps.fit(Image.fromarray(frame.colours()), (640, 480), Image.BILINEAR) for frame in frames)
    assert ids(follow(pictures)) == [[0]] * 400


@pytest.mark.parametrize("swapped", [False, True])
def test_ids_survive_a_crossing(head, stranger, swapped):
    behind, in_front = (stranger, head) if swapped else (head, stranger)
    results = follow(scene((behind, 6 * step, 140), (in_front, 440 - 6 * step, 150)) for step in range(74))
    first, last = ({face.id: face.box[0] < 300 for face in faces} for faces in (results[0], results[-1]))
    assert len(first) == 2 and last == {face_id: not is_left for face_id, is_left in first.items()}


@pytest.mark.parametrize("gap_frames", [0, 10])
def test_an_id_does_not_pass_to_a_stranger_in_the_same_place(head, stranger, gap_frames):
    one, other = scene((head, 200, 100)), scene((stranger, 210, 100))
    seen = ids(follow([one] * 10 + [scene()] * gap_frames + [other] * 16 + [one] * 2))
    assert [0] not in seen[10:-2] and seen[-3:] == [[1], [0], [0]]


def test_reset_and_a_change_of_size_search_afresh(head):
    tracker = facefit.Tracker()
    tracker.update(scene((head, 0, 0), (head, 300, 200)), 0)
    tracker.reset()
    assert ids([tracker.update(scene((head, 300, 200)), 0), tracker.update(head, -5)]) == [[0], [0]]
    with pytest.raises(facefit.FacefitError, match="time"):
        tracker.update(head, np.nan)


def test_max_faces(head):
    assert ids(follow([scene((head, 0, 0), (head, 300, 200))] * 20, max_faces=1)) == [[0]] * 20


def test_the_backward_pass_has_no_lag(analyzer):
    shape, drift = analyzer.pose_solver.shape, np.clip(np.arange(120) - 40, 0, 40) * 0.004
    channels, rng = smoothing.Channels(shape), np.random.default_rng(0)
    update = smoothing.LandmarkFilter(channels)
    noisy = (100 * shape.mean_points + each + as_points(rng.normal(0, 0.05, (68, 2))) for each in drift)
    states = [update(points, np.full(68, 2.0), np.ones(68), 1 / 30) for points in noisy]
    causal, both_ways = (
        np.mean([channels.points_of(state) - 100 * shape.mean_points for state in each], 1).real - drift
        for each in (states, smoothing.smooth_backwards(states))
    )
    assert abs(both_ways[50:70].mean()) < 0.3 * abs(causal[50:70].mean())


def test_blinks_keep_their_depth_and_the_nose_stays_still(data):
    def series(smooth):
        video = islice(read_video(data / "videos/talking_face.mp4"), 400)
        return [frame.faces[0] for frame in facefit.Tracker(smooth=smooth).track_frames(video)]

    raw, smoothed = series(False), series(True)
    eyes = np.array([[face.openness.eyes for face in faces] for faces in (raw, smoothed)])
    deepest = eyes[0].argmin()
    assert eyes[1, deepest] < 0.4 * np.median(eyes[1]) and eyes[1, deepest] - eyes[0, deepest] < 0.02
    assert smoothed[deepest].blink and 0 < np.mean([face.blink for face in smoothed]) < 0.15
    noses = [face.landmarks[27:36] - face.group("jaw").mean(0) for face in smoothed[deepest - 4 : deepest + 1 : 4]]
    assert gap(*noses) < 0.03 * np.linalg.norm(raw[0].landmarks[36] - raw[0].landmarks[45])


def test_memory_stays_flat(head, tmp_path):
    path = write_clip(tmp_path / "long.mp4", [np.roll(head, index % 9, 0) for index in range(1000)])
    used = []
    assert sum(1 for _ in facefit.track(path, threads=1)) == 1000  # Loads whatever is loaded only once.
    tracemalloc.start()
    for frame in facefit.track(path, threads=1):
        if frame.index in (200, 800):
            gc.collect()
            used.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert used[1] - used[0] < 100_000


def test_options_beside_an_analyzer_are_applied(analyzer, head):
    frame, camera = scene((head, 0, 0), (head, 430, 270)), facefit.FieldOfView(90)
    for options in ({"camera": camera}, {"max_faces": 1}, {"min_face": 300}):
        plain, shared = (facefit.Tracker(analyzer, **each).update(frame, 0) for each in ({}, options))
        assert repr(plain) != repr(shared) == repr(facefit.Tracker(**options).update(frame, 0))


@pytest.mark.parametrize("options", [{"camera": 60}, {"smoothing": False}, {"max_faces": "2"}, {"threads": 0}])
def test_bad_options_get_our_own_error(options):
    with pytest.raises(facefit.FacefitError, match=next(iter(options))):
        facefit.track("clip.mp4", **options)


def test_with_a_camera_a_head_that_keeps_facing_it_turns_as_it_crosses_the_frame(head):
    frames = [scene((head, 20 + 10 * step, 140)) for step in range(41)]
    without, given = (follow(frames, camera=camera) for camera in (None, facefit.FieldOfView(30)))
    first, last = (
        np.degrees(np.arctan((faces[0].landmarks[:, 0].mean() - 319.5) / 1194)) for faces in (given[0], given[-1])
    )
    assert abs(without[-1][0].pose.yaw - without[0][0].pose.yaw) < 1.5
    assert given[-1][0].pose.yaw - given[0][0].pose.yaw == pytest.approx(last - first, abs=1.5) and last - first > 15


def test_adaptation_learns_a_persons_shape_and_so_fits_their_pose_better():
    rng, errors = np.random.default_rng(0), []
    for _ in range(10):
        person, own = (
            PersonShape(MODEL, bundled_head().identity_share),
            rng.normal(0, 1.3, 34) * bundled_head().identity_share,
        )
        views = [np.append(random_parameters(rng, 0.9)[:7], own) for _ in range(60)]
        seen = [MODEL.project(view) + as_points(rng.normal(0, 0.8, (68, 2))) for view in views]
        anyone = [fit_parameters(MODEL, points) for points in seen]
        for parameters, points in zip(anyone, seen, strict=True):
            person.learn(View(parameters, points, np.inf), np.ones(68), 100)
        adapted = [refine_parameters(MODEL, *pair, prior=person.prior) for pair in zip(anyone, seen, strict=True)]
        errors.append([(np.array(fits) - views)[:, [SCALE_X, PITCH, YAW]].std(0) for fits in (anyone, adapted)])
    before, after = np.mean(errors, axis=0)
    assert (after < 0.95 * before).all()


def test_a_part_of_a_file_with_its_pictures_and_a_field_of_view(head, tmp_path):
    path = write_clip(tmp_path / "clip.mp4", [np.roll(head, 3 * index, 1) for index in range(9)])
    frames = list(facefit.track(path, start=0.1, end=0.2, fov=60, pictures=True))
    plain = list(facefit.track(path, camera=facefit.FieldOfView(60), start=0.1, end=0.2))
    assert [frame.index for frame in frames] == [3, 4, 5] and plain[0].picture is None
    for frame, other in zip(frames, plain, strict=True):
        assert np.abs(frame.picture - np.roll(head, 3 * frame.index, 1).astype(int)).mean() < 4
        assert frame.faces[0].pose.yaw == other.faces[0].pose.yaw
