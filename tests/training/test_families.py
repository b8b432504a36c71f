"""Every family learns from a few drawn faces, and then works wherever a model does."""

import numpy as np
import pytest
from support import drawn_dataset, drawn_face, points_of, rows_of

import facefit
from facefit.alignment.aligner import Fit
from facefit.datasets.formats.pts import pts_text, read_pts
from facefit.geometry.similarity import Similarity, bounds
from facefit.imaging.pyramid import Pyramid
from facefit.models.loading import load_aligner

FAMILIES = ["asm", "aam", "clm", "ert", "lbf"]


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    return drawn_dataset(tmp_path_factory.mktemp("drawn") / "faces", 40)


@pytest.mark.parametrize("method", [*FAMILIES, "aam --form holistic --fitting project-out"])
def test_a_family_learns_and_is_a_model_like_any_other(facefit_command, drawn, method):
    assert facefit_command("train", drawn, "--synthesized", 0, "-o", "m.facefit", "--method", *method.split())[0] == 0
    model, analyzer, rng = load_aligner("m.facefit"), facefit.Analyzer("m.facefit"), np.random.default_rng(1)
    errors, confidences = [], []
    for picture, truth in (drawn_face(rng) for _ in range(8)):
        (face,) = analyzer(picture, [bounds(truth)])
        followed = model.fit_shape(Pyramid.of(np.asarray(picture)), Fit(truth + 1.5)).points
        mean = Similarity.around(truth, 0).to_image(model.shape.mean_points)
        errors.append([np.abs(points - truth).mean() for points in (mean, points_of(face), followed)])
        confidences.append(face.confidence)
    unfitted, from_a_box, from_a_shape = np.mean(errors, axis=0)
    assert max(from_a_box, from_a_shape) < 0.45 * unfitted
    assert np.median(confidences) > 0.5 and abs(face.pose.yaw) < 45
    for nothing in analyzer(np.zeros((99, 99), np.uint8), [[10, 10, 80, 80], [500, 500, 501, 501]]):
        assert np.isfinite(nothing.landmarks).all() and nothing.confidence < 0.5
    assert facefit_command("run", drawn / "face000.png", "--model", "m.facefit", "-o", "out.csv")[0] == 0
    assert "x_67" in rows_of("out.csv")[0]


@pytest.mark.parametrize("method", ["asm", "aam --form holistic", "clm", "lbf"])
def test_a_family_takes_few_points_with_some_missing(facefit_command, tmp_path, method):
    folder = drawn_dataset(tmp_path / "few", 12, keep=[8, 30, 36, 45, 48])
    for index, path in enumerate(sorted(folder.glob("*.pts"))[:5]):
        path.write_text(pts_text(np.where(np.arange(5) == index, complex(np.nan, np.nan), read_pts(path))))
    assert facefit_command("train", folder, "-o", "m.facefit", "--method", *method.split())[0] == 0
    assert facefit.evaluate(folder, "m.facefit")["m.facefit"].nme["box"] < 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [("--method ert --form parts", "only with --method aam"), ("--method aam --fitting fast", "project-out")],
)
def test_a_wrong_form_is_refused(facefit_command, drawn, arguments, message):
    code, _, err = facefit_command("train", drawn, "-o", "m.facefit", *arguments.split())
    assert code == 1 and message in err
