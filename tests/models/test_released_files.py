"""What users stored with 0.2.0 (commit dce3abe) opens whole.

The archive holds a model of each method, trained by that commit on drawn faces with one stage and coarse weights;
what it gave with each for the example photo; and its table of that photo in each format, with the record.
"""

import json
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from support import ASTRONAUT

import facefit
from facefit.geometry.similarity import as_points, as_xy
from facefit.models.loading import load_aligner, save_aligner


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    with tarfile.open(Path(__file__).with_name("release-0.2.0.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


def description_of(path):
    return json.loads(zipfile.ZipFile(path).read("facefit.json"))


@pytest.mark.parametrize("method", "ccr sdm cr-3dmp deep-ccr heatmap asm aam clm ert lbf".split())
def test_a_model_in_format_1_gives_what_it_gave(released, method, tmp_path):
    old, new = released / f"{method}.facefit", tmp_path / "saved again.facefit"
    save_aligner(new, load_aligner(old), facefit.model_card(old))
    assert [description_of(each)["version"] for each in (old, new)] == [1, 3] and facefit.model_card(new)[
        "method"
    ] == method
    expected = json.loads((released / "expected.json").read_text())[method]
    # The migration drops the label shift, which moved every point along the face's width.
    shift = description_of(old)["model"]["shape"]["label_shift"]
    points = as_points(np.array(expected["landmarks"]))
    landmarks = as_xy(points - shift * load_aligner(old).shape.frame_of(points).axis)
    for path in (old, new):
        (face,) = facefit.Analyzer(path)(ASTRONAUT, [[179, 87, 272, 178]])
        np.testing.assert_allclose(face.landmarks, landmarks, atol=0.05)
        assert face.confidence == pytest.approx(expected["confidence"], abs=0.002)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_table_opens_and_its_run_can_be_repeated(released, suffix, face, monkeypatch):
    pytest.importorskip("pandas")
    monkeypatch.chdir(released)
    table = facefit.to_dataframe(f"table.{suffix}")
    assert table.shape == (1, 219) and table.source[0] == "photo.jpg" and abs(table.x_30[0] - face.landmarks[30, 0]) < 2
    with pytest.raises(facefit.FacefitError, match="rows of other inputs"):
        facefit.run(ASTRONAUT, f"table.{suffix}")
    assert facefit.run(shutil.copy(ASTRONAUT, "photo.jpg"), f"table.{suffix}").files[0].faces == 1
