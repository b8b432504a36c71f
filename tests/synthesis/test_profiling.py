import numpy as np
import pytest
from PIL import Image
from support import MODEL, drawn_dataset, points_of, rows_of

from facefit.datasets.dataset import read_dataset
from facefit.datasets.formats.pts import pts_text, read_pts
from facefit.evaluation.metrics import geodesic_error
from facefit.geometry.rotations import head_rotation, rotation_from_angles
from facefit.geometry.similarity import Similarity, as_xy
from facefit.imaging.pyramid import sample
from facefit.io.images import read_pyramid
from facefit.models.loading import bundled_head
from facefit.morphable.fitting import fit_parameters
from facefit.morphable.model import PITCH, ROLL, YAW, ZERO_POSE, rotation_of, scale_of, translation_of
from facefit.synthesis.eyes import shut_eyes
from facefit.synthesis.profiling import MeshedPhoto

WHOLE = Similarity(0j, 1 + 0j)
poses = pytest.mark.parametrize(("pitch", "turn"), [(0, 0.5), (0.6, 0), (-0.6, -0.4), (0.2, -1.1), (0, 1.3)])


@pytest.fixture(scope="module")
def parameters(face):
    return fit_parameters(MODEL, points_of(face))


@pytest.fixture(scope="module")
def meshed(face, parameters):
    return MeshedPhoto(bundled_head(), points_of(face), parameters)


def test_no_rotation_returns_the_photo_and_its_labels(photo, face, meshed, parameters):
    turned, image = meshed.turned(*parameters[[PITCH, YAW]]), read_pyramid(photo)
    np.testing.assert_allclose(turned.points, points_of(face), atol=1e-6)
    np.testing.assert_allclose(sample(image, turned.sources(WHOLE, 512, 512), 1.0), image.luma, atol=0.1)


@poses
def test_marks_painted_at_the_landmarks_land_on_the_new_labels(face, meshed, pitch, turn):
    turned, fine = meshed.turned(pitch, turn), Similarity(125 + 20j, 0.25 + 0j)
    sources = turned.sources(fine, 800, 800)
    assert np.isfinite(sources).all()  # No holes.
    misses = []
    for index in np.flatnonzero(turned.visibility[17:] == 1) + 17:
        rows, columns = np.nonzero(np.abs(as_xy(sources) - face.landmarks[index]).max(2) < 0.6)
        misses.append(np.abs(fine.to_image(columns + 1j * rows) - turned.points[index]).min(initial=9))
    assert len(misses) > 20 and np.quantile(misses, 0.85) < 0.6


@poses
def test_the_3d_points_turn_by_the_rotation_asked_for(meshed, parameters, pitch, turn):
    before, after = meshed.turned(0, 0).points_3d, meshed.turned(pitch, turn).points_3d
    left, _, right = np.linalg.svd(after.T @ before)
    roll = parameters[ROLL]
    assert (
        geodesic_error(left @ right @ head_rotation(0.0, 0.0, roll), head_rotation(float(pitch), float(turn), roll))
        < 0.01
    )


def test_the_far_jaw_follows_the_outline_and_the_far_eye_hides(meshed):
    turned = meshed.turned(0, 0.9)
    origin, scale = translation_of(turned.parameters), scale_of(turned.parameters)
    assert ((turned.points[:5] - origin).real < scale * turned.points_3d[:5, 0] - 5).all()
    profile = meshed.turned(0, 1.5).visibility
    assert profile[36:42].mean() < 0.2 and profile[42:48].mean() > 0.8


def test_the_command_writes_a_dataset_and_skips_what_it_cannot_fit(facefit_command, tmp_path):
    source = drawn_dataset(tmp_path / "faces", 4)
    wrong = source / "face001.pts"
    wrong.write_text(pts_text(np.random.default_rng(0).permutation(read_pts(wrong))))
    code, out, _ = facefit_command("synthesize", source, "-o", "new", "--per-face", 2)
    assert code == 0 and "Wrote 6" in out and "Skipped 1" in out
    faces, rows = read_dataset(tmp_path / "new", training=True).faces, rows_of("new/faces.csv")
    assert len(faces) == 6 and Image.open("new/contact-sheet.jpg").width > 1000
    for made, row in zip(faces, rows, strict=True):
        stated = rotation_from_angles(*(float(row[name]) for name in ("pitch", "yaw", "roll")))
        assert geodesic_error(rotation_of(fit_parameters(MODEL, made.points)) @ ZERO_POSE, stated) < 5
    assert facefit_command("synthesize", source, "-o", "new")[0] == 1  # It would mix two runs.


def test_shut_eyes_hide_the_irises_and_their_lids_meet(photo, face):
    view = read_pyramid(photo).luma.astype(np.float32)
    before, points = view.copy(), shut_eyes(view, points_of(face), 1)
    np.testing.assert_allclose(points[[37, 38, 43, 44]], points[[41, 40, 47, 46]])
    rows, columns = np.nonzero(np.abs(view - before) > 1)
    assert len(rows) > 100 and np.abs((columns + 1j * rows)[:, None] - points[36:48]).min(1).max() < 12
