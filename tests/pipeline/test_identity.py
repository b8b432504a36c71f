"""Who is in a video, and in which frames."""

from itertools import groupby, islice

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import covered, head_of, scene, write_clip

import facefit
from facefit.geometry.similarity import Similarity
from facefit.io.video import read_video
from facefit.tracking import people
from facefit.tracking.identity import unit
from facefit.tracking.likeness import Likeness, Look


@pytest.fixture(scope="module")
def head(photo):
    return head_of(photo)


@pytest.fixture(scope="module")
def interviews(data):
    paths = sorted((data / "videos/interviews").glob("*.avi"))
    pictures = ((Image.fromarray(frame.colours()) for frame in islice(read_video(path), 100)) for path in paths)
    return [[np.asarray(ImageOps.pad(each, (320, 240))) for each in own] for own in pictures]


@pytest.fixture
def tracked(tmp_path):
    return lambda frames, **options: [
        each.faces for each in facefit.track(write_clip(tmp_path / "clip.mp4", frames), **options)
    ]


def runs(results):
    """Each run of frames that have the same ids, and its length."""
    return [(ids, len(list(own))) for ids, own in groupby(results, lambda faces: [face.id for face in faces])]


def resized(picture, side):
    return np.asarray(Image.fromarray(picture).resize((side, side)))


@pytest.mark.parametrize("wait", [1, 17, 115])
def test_in_a_file_a_face_is_there_from_its_first_frame(tracked, head, wait):
    assert runs(tracked([scene()] * wait + [scene((resized(head, 90), 520, 350))] * 25)) == [([], wait), ([0], 25)]


def test_someone_who_steps_out_for_ten_seconds_is_the_same_person(tracked, head):
    frames = [scene((head, 20, 20), size=(240, 420))] * 20 + [scene(size=(240, 420))] * 300
    frames += [scene((resized(head, 170), 240, 50), size=(240, 420))] * 20
    assert runs(tracked(frames)) == [([0], 20), ([], 300), ([0], 20)]


def test_live_a_face_is_looked_for_where_it_was_last_seen(head):
    tracker, frames = facefit.Tracker(), [scene((head, 400, 250))] * 3 + [scene()] * 100 + [scene((head, 405, 245))] * 2
    assert runs([tracker.update(frame, index / 30) for index, frame in enumerate(frames)]) == [
        ([0], 3),
        ([], 100),
        ([0], 2),
    ]


def test_two_faces_seen_at_once_never_share_an_id(tracked, head):
    one, both = scene((head, 0, 0)), scene((head, 0, 0), (head, 400, 250))
    assert runs(tracked([one] * 10 + [both] * 25)) == [([0], 10), ([0, 1], 25)]


def test_max_faces_keeps_the_largest_and_not_the_first(tracked, head):
    poster = resized(head, 110), 500, 10
    results = tracked([scene(poster)] * 12 + [scene(poster, (head, 150, 200))] * 30, max_faces=1)
    assert runs(results) == [([0], 12), ([1], 30)] and results[12][0].box[0] < 300


def test_max_faces_does_not_flit_between_near_equals(tracked, head):
    sides = (round(190 + 8 * np.sin(index / 5)) for index in range(60))
    assert runs(
        tracked([scene((resized(head, 190), 0, 0), (resized(head, side), 400, 200)) for side in sides], max_faces=1)
    ) == [([0], 60)]


@pytest.mark.parametrize("region", [(320, 0, 640, 480), [0.5, 0, 1, 1]])
def test_a_region_keeps_only_the_faces_in_it(tracked, head, region):
    frame = scene((head, 0, 0), (resized(head, 150), 400, 250))
    for faces in facefit.Analyzer(region=region)(frame), *tracked([frame] * 20, region=region):
        assert [face.box[0] > 400 for face in faces] == [True]
    with pytest.raises(facefit.FacefitError, match="region"):
        facefit.Analyzer(region=(5, 5, 2, 9))


@pytest.mark.parametrize("first", [0, 1])
def test_black_frames_in_between_do_not_break_a_track(tracked, head, first):
    results = tracked([scene((head, 200 + index, 100)) * np.uint8(index % 2 == first) for index in range(40)])
    assert runs(results[first::2]) == [([0], 20)] and runs(results[1 - first :: 2]) == [([], 20)]


@pytest.mark.parametrize("turns", [1, 2, 3])
def test_a_clip_stored_sideways_has_the_right_roll(tracked, head, turns):
    results = tracked([np.rot90(np.roll(head, index, 1), -turns) for index in range(12)])
    assert runs(results) == [([0], 12)]
    assert all(abs((faces[0].pose.roll - 90 * turns + 180) % 360 - 180) < 15 for faces in results)


def test_what_never_fits_as_a_face_gets_no_id(tracked, photo):
    pocket = np.ascontiguousarray(photo[300:500, 100:300])
    assert runs(tracked([pocket] * 40, detector=lambda image: [[50, 50, 150, 150]])) == [([], 40)]


@pytest.mark.parametrize("part", [slice(36, 48), slice(48, 68)])
def test_a_cover_does_not_make_someone_a_stranger(tracked, analyzer, head, part):
    results = tracked([head] * 30 + [covered(head, analyzer(head)[0], part)] * 30 + [head] * 30)
    assert {face.id for faces in results for face in faces} == {0}


def test_people_get_their_ids_back_after_cuts(tracked, interviews):
    frames = [frame for part in (slice(0, 40), slice(60, 100)) for own in interviews for frame in own[part]]
    assert runs(tracked(frames)) == [([person], 40) for person in range(7)] * 2


def test_people_keep_their_ids_when_tiles_are_swapped(tracked, interviews):
    pairs = list(zip(interviews[2], interviews[5], strict=True))
    results = tracked([np.hstack(pair[:: 1 if index < 40 else -1]) for index, pair in enumerate(pairs[:80])])
    before, after = ([face.box[0] < 320 for face in faces] for faces in results[39:41])
    assert runs(results) == [([0, 1], 80)] and before == after[::-1]


@pytest.mark.parametrize("person", [1, 3, 5])
def test_a_dissolve_is_between_two_people(tracked, interviews, person):
    one, other = interviews[person], interviews[person - 1]
    mixed = [np.uint8(one[30 + step] * (1 - step / 15) + other[step] * (step / 15)) for step in range(15)]
    results = tracked(one[:30] + mixed + other[15:60])
    largest = [[max(faces, key=lambda face: face.box[2] - face.box[0])] for faces in results[45:]]
    assert runs(results[:31]) == [([0], 31)] and runs(largest) == [([1], 45)]


def test_the_gallery_is_bounded_and_forgets_who_has_been_away_longest():
    rng, gallery, box = np.random.default_rng(0), people.Gallery(), Similarity(0j, 50 + 0j)
    looks = [Look(unit(rng.standard_normal(256, np.float32)), box, None, None, 0, 1.0, 0j) for _ in range(300)]
    everyone, likenesses = [people.Person() for _ in looks], [Likeness().with_looks([look]) for look in looks]
    for time, (person, likeness) in enumerate(zip(everyone, likenesses, strict=True)):
        gallery.add(person, likeness, people.Sighting(box, time))
    assert len(gallery) == people.MOST_PEOPLE
    assert [gallery.take(likenesses[each], people.Sighting(box, 999)) for each in (0, 200, 200)] == [
        None,
        everyone[200],
        None,
    ]
