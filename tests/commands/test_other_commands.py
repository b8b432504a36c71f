import json
import re
import shutil
from collections import Counter
from pathlib import Path

import pytest
from PIL import Image
from support import ASTRONAUT, drawn_dataset, gap, rows_of

import facefit
from facefit.datasets.dataset import read_dataset
from facefit.datasets.formats.pts import pts_text
from facefit.geometry.similarity import as_xy
from facefit.io.outputs import owning


def test_crop(facefit_command):
    Path("bad.png").write_text("no image")
    code, _, err = facefit_command(
        "crop", "bad.png", shutil.copy(ASTRONAUT, "a.jpg"), "-o", "faces", "--template", "arcface"
    )
    assert code == 1 and "bad.png" in err and Image.open("faces/a.jpg_0.png").size == (112, 112)


def test_predictions_become_labels_that_evaluate(facefit_command):
    shutil.copy(ASTRONAUT, "<b>&.jpg")
    assert facefit_command("label", ".", "-o", "labels")[0] == 0
    assert len(read_dataset(Path("labels"), training=True).faces) == 1
    code, out, _ = facefit_command("eval", "labels", "--model", "accurate", "--model", "ccr", "--report", "report")
    errors = {line.split()[0]: float(line.split()[5]) for line in out.splitlines()[2:4]}
    assert code == 0 and errors["accurate"] < 1 < errors["ccr"] < 4
    page = Path("report/index.html").read_text()
    assert "&lt;b&gt;&amp;.jpg" in page and "<b>" not in page and not re.search("https?:", page)


@pytest.mark.parametrize(
    ("model", "normaliser", "limits"),
    [("ccr", 4, (5.0, 10.5, 6.05)), ("default", 5, (2.95, 5.4, 3.4)), ("accurate", 5, (3.05, 5.2, 3.45))],
)
def test_accuracy_on_300w(facefit_command, data, model, normaliser, limits):
    rows = facefit_command("eval", data / "300w", "--model", model)[1].splitlines()[2:5]
    assert [row.split()[1:3] for row in rows] == [["common", "554"], ["challenging", "135"], ["all", "689"]]
    assert all(float(row.split()[normaliser]) <= limit for row, limit in zip(rows, limits, strict=True))


def test_compiling_ahead_leaves_nothing_behind(facefit_command):
    assert facefit_command("compile")[:2] == (0, "Compiled for this CPU.\n") and not list(Path().iterdir())


def test_another_photos_crop_is_never_replaced_unasked(facefit_command, photo):
    for folder, pixels in (("a", photo), ("b", photo[:, ::-1])):
        Path(folder).mkdir()
        Image.fromarray(pixels).save(f"{folder}/IMG_1.jpg")
    shutil.copy(ASTRONAUT, "b/IMG_2.jpg")
    for command, output in (("crop", "-o"), ("label", "-o"), ("run", "--draw")):
        assert [facefit_command(command, "a", output, command)[0] for _ in range(2)] == [0, 0]
        (picture,) = Path(command).glob("IMG_1.jpg*g" if output == "-o" else "IMG_1.jpg")
        before = picture.read_bytes()
        code, _, err = facefit_command(command, "b", output, command)
        assert code == 1 and "another input" in err and picture.read_bytes() == before
        assert facefit_command(command, "b", output, command, "--overwrite")[0] == 0 and picture.read_bytes() != before


@pytest.mark.parametrize("label_format", ["pts", "coco"])
def test_labelling_again_adds_new_photos_and_keeps_corrections(facefit_command, photo, face, label_format):
    def label():
        assert facefit_command("label", "photos", "-o", "labels", "--format", label_format)[0] == 0
        return {each.image.name: each for each in read_dataset(Path("labels"), training=True).faces}

    Path("photos").mkdir()
    for name, left in (("kept", 0), ("deleted", 10)):
        Image.fromarray(photo[:, left:]).save(f"photos/{name}.png")
    first = label()["kept.png_0.png"]
    assert gap(facefit.Analyzer()(first.image)[0].landmarks, as_xy(first.points)) < 2
    if label_format == "pts":
        Path("labels/deleted.png_0.pts").unlink()
        Path("labels/kept.png_0.pts").write_text(pts_text(first.points + 3))
    else:
        content = json.loads((file := Path("labels/annotations/person_keypoints_default.json")).read_text())
        del content["annotations"][0]
        content["annotations"][0]["keypoints"][::3] = (first.points.real + 3).tolist()
        file.write_text(json.dumps(content))
        (skeleton,) = json.loads(Path("labels/cvat_labels.json").read_text())
        assert [each["name"] for each in skeleton["sublabels"]] == content["categories"][0]["keypoints"]
    shutil.copy(ASTRONAUT, "photos/new.jpg")
    second = label()
    assert sorted(second) == ["kept.png_0.png", "new.jpg_0.png"]
    assert abs(second["kept.png_0.png"].points - first.points - 3).max() < 0.01


def test_the_docs_chain_from_photos_to_a_table(facefit_command, data):
    pytest.importorskip("torch")
    photos = sorted((data / "scenes/test").glob("*.jpg"))[::8]
    assert facefit_command("label", *photos, "-o", "labels")[0] == 0
    assert facefit_command("train", "labels", "--from", "default", "--effort", 0.05, "-o", "mine.facefit")[0] == 0
    code, out, _ = facefit_command("eval", "labels", "--model", "mine.facefit", "--model", "default")
    mine, parent = (float(line.split()[3]) for line in out.splitlines()[2:4])
    assert code == 0 and mine < 1.1 * parent
    scenes, counts = [*photos, *sorted((data / "scenes/no-face").glob("*.jpg"))[::3]], {}
    for model in ("mine.facefit", "default"):
        assert facefit_command("run", *scenes, "--model", model, "-o", f"{model}.csv")[0] == 0
        found = [row for row in rows_of(f"{model}.csv") if row["face_id"]]
        counts[model] = Counter("no-face" in row["source"] for row in found)
    # The parent has learned from these very backgrounds. Without its classifier, there are three times as many.
    assert counts["mine.facefit"][True] <= 1.5 * counts["default"][True]
    assert counts["mine.facefit"][False] >= 0.95 * counts["default"][False]


@pytest.mark.parametrize(
    ("arguments", "output", "is_folder"),
    [
        (["run", ASTRONAUT, "-o"], "out.csv", False),
        (["run", ASTRONAUT, "--draw"], "drawn", True),
        (["crop", ASTRONAUT, "-o"], "crops", True),
        (["label", ASTRONAUT, "-o"], "labels", True),
        (["train", "faces", "-o"], "m.facefit", False),
        (["synthesize", "faces", "-o"], "turned", True),
        (["eval", "faces", "--report"], "report", True),
    ],
)
def test_an_output_in_use_is_refused(facefit_command, arguments, output, is_folder):
    drawn_dataset(Path("faces"), 2)
    with owning(Path(output), is_folder):
        code, _, err = facefit_command(*arguments, output)
    assert code == 1 and err.startswith(f"facefit: {output}: is in use") and not list(Path().rglob(".*"))
