import multiprocessing
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageDraw
from support import ASTRONAUT, angles, gap, head_of, points_of, scene, write_clip

import facefit
from facefit.alignment.coupled.linear import LinearCascade
from facefit.datasets.dataset import BOX_COLUMNS
from facefit.detection.detector import Detection
from facefit.geometry.similarity import Similarity, as_xy
from facefit.io.images import read_pyramid
from facefit.io.tables.formats import read_rows


def eye_distance(face):
    return np.linalg.norm(face.landmarks[36] - face.landmarks[45])


def test_the_astronaut(each_analyzer, photo):
    (face,) = each_analyzer(photo)
    assert gap([face.group("right_eye").mean(0), face.group("left_eye").mean(0)], [(203.5, 101), (247, 103.5)]) < 1.5
    assert face.id == 0 and face.confidence > 0.8 and face.visibility.min() > 0.5 and face.blink is None
    assert abs(face.pose.yaw) < 6 and 0 < face.pose.roll < 7
    assert 80 < np.linalg.norm(face.landmarks_3d[36] - face.landmarks_3d[45]) < 105
    assert 0.2 < face.openness.eyes < 0.45 and 0.08 < face.openness.mouth < 0.3


@pytest.mark.parametrize("shape", [(1, 1), (1, 500), (30, 30), (480, 640)])
def test_no_face_is_an_empty_result(analyzer, shape):
    faces = analyzer(np.random.default_rng(0).integers(0, 256, shape, np.uint8))
    assert len(faces) == 0 and list(faces) == [] and not faces


def test_boxes_with_no_face_have_low_confidence(each_analyzer, photo):
    noise = np.random.default_rng(0).integers(0, 256, (300, 300), np.uint8)
    cases = [(image, [50, 50, 200, 200]) for image in (noise, 0 * noise, 0 * noise + 200)]
    cases += [
        (photo, box) for box in ([600, 600, 700, 700], [-9e6, -9e6, 9e6, 9e6], [5, 5, 5.01, 5.01], [130, 330, 260, 460])
    ]
    for image, box in cases:
        (face,) = each_analyzer(image, [box])
        assert face.confidence < 0.5, box
        assert np.isfinite(face.landmarks).all() and np.isfinite(face.landmarks_3d).all()


@pytest.mark.parametrize(
    "boxes", [[[0, 0, np.nan, 9]], [[9, 0, 1, 9]], [[0, 0, np.inf, 9]], [1, 2, 3, 4], [[1, 2]], "a"]
)
def test_bad_boxes_are_refused(analyzer, photo, boxes):
    with pytest.raises(facefit.FacefitError, match="box"):
        analyzer(photo, boxes)


def test_there_is_one_face_for_each_box_in_order(analyzer, photo, face):
    faces = analyzer(photo, [[0, 400, 90, 500], face.box])
    assert [each.confidence > 0.5 for each in faces] == [False, True]
    assert len(analyzer(photo, [])) == 0


def test_the_box_hardly_matters(each_analyzer, photo):
    face = each_analyzer(photo)[0]
    changes = [(6, 0, 6, 0), (0, -6, 0, -6), (-20, -20, 20, 20), (0, -35, 0, 5), (8, 5, -8, -5)]
    for other in each_analyzer(photo, face.box + np.array(changes)):
        assert gap(other.landmarks, face.landmarks) < 0.015 * eye_distance(face)


@pytest.mark.parametrize(
    ("size", "width", "roll", "centre"),
    [
        ((200, 200), 190, 0, 100 + 100j),  # Fills the image.
        ((400, 300), 150, 0, 45 + 150j),  # Cut by the edge.
        ((1280, 720), 40, 0, 900 + 300j),
        ((3000, 3000), 2000, 0, 1500 + 1500j),
        ((500, 500), 120, 45, 250 + 250j),
        ((500, 500), 120, -45, 250 + 250j),
    ],
)
def test_hard_placements_are_found_and_fitted(each_analyzer, photo, size, width, roll, centre):
    face = each_analyzer(photo)[0]
    points, turn = points_of(face), width / (face.box[2] - face.box[0]) * np.exp(1j * np.radians(roll))
    middle = complex(*(face.box[:2] + face.box[2:]) / 2)
    step, corner = 1 / turn, middle + (0.5 + 0.5j) - (centre + (0.5 + 0.5j)) / turn
    matrix = step.real, -step.imag, corner.real, step.imag, step.real, corner.imag
    found = each_analyzer(Image.fromarray(photo).convert("L").transform(size, Image.AFFINE, matrix, Image.BILINEAR))[0]
    expected = as_xy(centre + (points - middle) * turn)
    inside = expected[:, 0] > 0
    assert gap(found.landmarks[inside], expected[inside]) < 0.05 * eye_distance(face) * abs(turn)
    assert found.pose.roll == pytest.approx(face.pose.roll + roll, abs=5)
    assert (found.visibility[found.landmarks[:, 0] < -1] == 0).all()


def test_upside_down_is_right_or_doubted(each_analyzer, photo, face):
    expected = 511 - face.landmarks
    box = [*expected.min(0), *expected.max(0)]
    for found in [*each_analyzer(photo[::-1, ::-1]), *each_analyzer(photo[::-1, ::-1], [box])]:
        assert found.confidence < 0.5 or gap(found.landmarks, expected) < 4
    # From a box that is itself upside down, it must be right and know it.
    fit = each_analyzer.finder.aligner.fit_box(read_pyramid(photo[::-1, ::-1]), Similarity.of_box(box).moved(0j, -1))
    assert fit.confidence > 0.8 and gap(as_xy(fit.points), expected) < 2


def test_a_profile_is_right_or_doubted(each_analyzer, data):
    rows = [
        row for row in read_rows(data / "aflw2000/poses.csv", ["image", "yaw"]) if abs(row.numbers(["yaw"])[0]) > 75
    ]
    faces = [each_analyzer(data / "aflw2000" / row.text("image"), [row.numbers(BOX_COLUMNS)])[0] for row in rows]
    trusted = [face for face in faces if face.confidence >= 0.5]
    assert all(abs(face.pose.yaw) > 30 for face in trusted)
    is_linear = isinstance(each_analyzer.finder.aligner, LinearCascade)  # Which has not learned profiles.
    assert is_linear or len(trusted) > 0.6 * len(faces)


def test_a_quarter_pixel_shift_moves_the_points_a_quarter_pixel(each_analyzer, photo):
    large = Image.fromarray(photo).resize((2048, 2048), Image.BICUBIC)
    before, after = (each_analyzer(large.reduce(4, (left, 0, left + 2000, 2000)))[0] for left in (1, 0))
    np.testing.assert_allclose((after.landmarks - before.landmarks).mean(0), (0.25, 0), atol=0.1)


def test_a_third_of_the_size_gives_the_same_angles(each_analyzer, photo):
    large = Image.fromarray(photo).resize((1536, 1536), Image.BICUBIC)
    np.testing.assert_allclose(angles(each_analyzer(large)[0]), angles(each_analyzer(photo)[0]), atol=1.5)


@pytest.mark.parametrize("model", ["default", "accurate"])
def test_a_mask_lowers_the_mouths_visibility_and_moves_nothing_else(model, photo):
    analyzer, masked = facefit.Analyzer(model), Image.fromarray(photo)
    bare = analyzer(photo)[0]
    ImageDraw.Draw(masked).polygon(bare.landmarks[[*range(2, 15), 29]].ravel().tolist(), (150, 200, 230))
    covered = analyzer(masked)[0]
    assert bare.visibility[48:].mean() - covered.visibility[48:].mean() > 0.5
    assert covered.visibility[36:48].min() > 0.7
    assert gap(covered.landmarks[36:48], bare.landmarks[36:48]) < 0.02 * eye_distance(bare)


def test_max_faces_and_min_face(photo):
    small = np.asarray(Image.fromarray(head_of(photo)).resize((90, 90)))
    image = scene((small, 20, 30), (head_of(photo), 300, 200))
    assert [round(face.box[0], -2) for face in facefit.Analyzer()(image)] == [400, 0]
    for options in ({"max_faces": 1}, {"min_face": 70}):
        assert [round(face.box[0], -2) for face in facefit.Analyzer(**options)(image)] == [400]


@pytest.mark.parametrize("options", [{"max_faces": 0}, {"min_face": 1}, {"threads": 0}, {"model": "fastest"}])
def test_bad_options_are_refused(options):
    with pytest.raises(facefit.FacefitError):
        facefit.Analyzer(**options)


def test_threads_and_pickling_change_nothing(each_analyzer, photo):
    alone = each_analyzer(photo)[0].landmarks
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(each_analyzer, [photo] * 12))
    results.append(pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(each_analyzer))(photo))))
    assert all(np.array_equal(faces[0].landmarks, alone) for faces in results)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_an_analyzer_with_threads_works_after_a_fork():
    # In a process of its own: this one holds the threads of PyTorch, Dask and encoders, none of which survives a fork.
    program = """if True:
        import multiprocessing, sys, facefit
        analyzer, work = facefit.Analyzer("accurate", threads=2), (sys.argv[1], [[179, 87, 272, 178]] * 16)
        before = analyzer(*work)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            after = pool.apply_async(analyzer, work).get(timeout=120)
        print((after[15].landmarks == before[0].landmarks).all())
    """
    assert subprocess.check_output([sys.executable, "-c", program, ASTRONAUT], text=True).strip() == "True"


def test_a_sure_face_detected_at_a_wrong_roll_is_fitted_upright(photo, face):
    finder, box = facefit.Analyzer().finder, Similarity.of_box(face.box)
    fit = finder.fit(read_pyramid(photo), Detection(box.moved(0j, -1j), logit=6.0))
    assert gap(as_xy(fit.points), face.landmarks) < 1.5


def test_a_users_own_detector_serves_photos_and_video(photo, face, tmp_path):
    def find_red(rgb):
        """Takes a loose box below a red mark, which no face detector would."""
        assert rgb.dtype == np.uint8 and rgb.flags.c_contiguous
        _, xs = np.nonzero((rgb[..., 0] > 220) & (rgb[..., 1] < 40) & (rgb[..., 2] < 40))
        return [[xs.min() + 40, 150, xs.min() + 160, 275, 0.9]] if len(xs) else None

    head, mark = head_of(photo), np.full((20, 20, 3), (255, 0, 0), np.uint8)
    frames = [scene((head, 400, 250), (head, left, 100), (mark, left, 40)) for left in range(20, 80, 2)]
    analyzer = facefit.Analyzer(detector=find_red)
    for image, bgr in ((frames[0], False), (frames[0][..., ::-1].copy(), True)):
        (found,) = analyzer(image, bgr=bgr)
        assert gap(found.landmarks, face.landmarks + np.array([20 - 125, 100 - 20])) < 1
    clip = write_clip(tmp_path / "clip.mp4", [scene((head, 400, 250)), *frames])
    seen = [[each.id for each in frame.faces] for frame in facefit.track(clip, analyzer)]
    assert seen[0] == [] and seen[15:] == [[0]] * 16
    with pytest.raises(facefit.FacefitError, match="rows of four"):
        facefit.Analyzer(detector=lambda rgb: [1, 2])(photo)
