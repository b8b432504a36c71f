import json

import numpy as np
import pytest
from support import ASTRONAUT, drawn_dataset, rows_of

import facefit
from facefit.datasets.dataset import read_dataset
from facefit.datasets.formats.pts import pts_text, read_pts
from facefit.geometry.similarity import Similarity
from facefit.io.images import read_pyramid
from facefit.training import linear_cascade
from facefit.training.faces import TrainingFaces
from facefit.training.regression import LeastSquares
from facefit.training.runs import Training

FEW = [8, 19, 24, 30, 36, 39, 42, 45, 48, 54]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drawn")
    return [
        read_dataset(drawn_dataset(folder / str(seed), count, seed), training=True) for seed, count in ((0, 30), (1, 8))
    ]


def errors(model, dataset):
    """Of the mean shape in each tight box, and of the fit from there."""
    rows = []
    for face in dataset.faces:
        box = Similarity.around(face.points, 0)
        answers = box.to_image(model.shape.mean_points), model.fit_box(read_pyramid(face.image), box).points
        rows.append([np.abs(points - face.points).mean() for points in answers])
    return np.mean(rows, axis=0)


@pytest.mark.parametrize("method", ["ccr", "sdm", "cr-3dmp"])
def test_a_tiny_cascade_learns(drawn, method):
    model = linear_cascade.train(
        TrainingFaces.load(drawn[0]), Training(method, synthesized=0.1), linear_cascade.STAGES[:3]
    )
    before, after = errors(model, drawn[1])
    assert after < 0.4 * before
    assert model.shape.is_coupled == (method != "sdm")


def test_missing_targets_are_left_out_of_least_squares():
    rng = np.random.default_rng(0)
    inputs = rng.normal(3, 1, (6000, 2))
    targets = (inputs - 3) @ [[2, 2], [-1, -1]]
    targets[::2, 1] = np.nan
    weights, _ = LeastSquares(zip(inputs, targets, np.ones(6000), strict=True)).solve(1e-9)
    np.testing.assert_allclose(weights, [[2, 2], [-1, -1]], atol=0.1)


def test_own_labels_from_training_to_a_table(facefit_command, tmp_path):
    folder = drawn_dataset(tmp_path / "mine", 24, keep=FEW)
    for index, path in enumerate(sorted(folder.glob("*.pts"))[:10]):
        path.write_text(pts_text(np.where(np.arange(10) == index, complex(np.nan, np.nan), read_pts(path))))
    test = drawn_dataset(tmp_path / "test", 6, seed=1, keep=FEW)
    for name in ("flat", "again"):
        assert facefit_command("train", folder, "--method", "ccr", "-o", f"{name}.facefit")[0] == 0
    assert (tmp_path / "flat.facefit").read_bytes() == (tmp_path / "again.facefit").read_bytes()
    assert facefit.evaluate(test, ["flat.facefit"], boxes="tight")["flat.facefit"].error.value < 3
    assert str(tmp_path) not in json.dumps(facefit.model_card("flat.facefit"))
    (face,) = facefit.Analyzer("flat.facefit")(test / "face000.png", [[60, 60, 140, 140]])
    assert face.landmarks.shape == (10, 2) and face.pose is None
    assert facefit_command("run", ASTRONAUT, "--model", "flat.facefit", "-o", "out.csv", "--draw", "out.png")[0] == 0
    assert "x_9" in rows_of("out.csv")[0] and "x_10" not in rows_of("out.csv")[0]

    correspondences = [FEW.index(point) if point in FEW else -1 for point in range(68)]
    (folder / "scheme.json").write_text(json.dumps({"ibug68": correspondences}))
    assert facefit_command("train", folder, "-o", "posed.facefit")[0] == 0
    (face,) = facefit.Analyzer("posed.facefit")(test / "face000.png", [[60, 60, 140, 140]])
    assert face.landmarks_3d.shape == (10, 3) and abs(face.pose.yaw) < 45


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "magic"], "choose from"),
        (["--method", "ccr", "--from", "default"], "deep-ccr"),
        (["-o", "faces/face000.png"], "did not make it"),
    ],
)
def test_mistakes_are_caught_before_training(facefit_command, tmp_path, arguments, message):
    code, _, err = facefit_command("train", drawn_dataset(tmp_path / "faces", 2), "-o", "model.facefit", *arguments)
    assert code == 1 and message in err and "Reading" not in err


def test_68_points_in_another_order_are_not_taken_for_ibugs(facefit_command, tmp_path):
    folder = drawn_dataset(tmp_path / "faces", 3, keep=np.random.default_rng(0).permutation(68))
    code, _, err = facefit_command("train", folder, "-o", "model.facefit")
    assert code == 1 and "scheme.json" in err


@pytest.mark.parametrize(("photos", "statement"), [(24, "5 held-out faces"), (8, "its own training faces")])
def test_a_small_set_holds_faces_out_or_says_that_it_cannot(facefit_command, tmp_path, photos, statement):
    folder = drawn_dataset(tmp_path / "faces", photos, keep=FEW)
    out = facefit_command("train", folder, "-o", "m.facefit", "--effort", 0.01)[1]
    assert statement in out and statement in facefit.model_card("m.facefit")["validation"]
    faces = TrainingFaces.load(read_dataset(folder, training=True))
    assert set(faces.training).isdisjoint(faces.validation) == (photos == 24)
