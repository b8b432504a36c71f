import re
import shutil
from pathlib import Path

import pytest
from PIL import Image
from support import ASTRONAUT

from facefit.io.datasets import read_dataset


def test_crop(facefit_command):
    Path("bad.png").write_text("no image")
    code, _, err = facefit_command(
        "crop", "bad.png", shutil.copy(ASTRONAUT, "a.jpg"), "-o", "faces", "--template", "arcface"
    )
    assert code == 1 and "bad.png" in err and Image.open("faces/a.jpg_0.png").size == (112, 112)


def test_predictions_become_labels_that_evaluate_and_are_not_written_over(facefit_command):
    shutil.copy(ASTRONAUT, "<b>&.jpg")
    assert facefit_command("label", ".", "-o", "labels")[0] == 0
    assert len(read_dataset(Path("labels"), training=True).faces) == 1
    code, out, _ = facefit_command("eval", "labels", "--model", "accurate", "--model", "ccr", "--report", "report")
    errors = {line.split()[0]: float(line.split()[5]) for line in out.splitlines()[2:4]}
    assert code == 0 and errors["accurate"] < 1 < errors["ccr"] < 4
    page = Path("report/index.html").read_text()
    assert "&lt;b&gt;&amp;.jpg" in page and "<b>" not in page and not re.search("https?:", page)
    assert "corrections" in facefit_command("label", ".", "-o", "labels")[2]


@pytest.mark.parametrize(
    ("model", "normaliser", "limits"),
    [("ccr", 4, (5.0, 10.5, 6.05)), ("default", 5, (2.95, 5.4, 3.4)), ("accurate", 5, (2.95, 5.0, 3.35))],
)
def test_accuracy_on_300w(facefit_command, data, model, normaliser, limits):
    rows = facefit_command("eval", data / "300w", "--model", model)[1].splitlines()[2:5]
    assert [row.split()[1:3] for row in rows] == [["common", "554"], ["challenging", "135"], ["all", "689"]]
    assert all(float(row.split()[normaliser]) <= limit for row, limit in zip(rows, limits, strict=True))
