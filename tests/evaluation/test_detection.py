"""`facefit eval` on boxes."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT

import facefit
from facefit.datasets.scenes import read_scenes

LABELS = """image,x0,y0,x1,y1,ignore
a.png,10,10,60,60,0
a.png,100,10,150,60,0
a.png,10,100,20,110,0
a.png,100,100,150,150,1
b.png,10,10,60,60,0
b.png,100,100,150,150,0
empty.png,,,,,
"""
# By score: right, false, right, a second find of one face, right. The tiny and the ignored face count neither way.
FINDS = """image,x0,y0,x1,y1,score
a.png,12,14,58,64,0.9
empty.png,10,10,60,60,0.8
b.png,10,10,60,60,0.7
a.png,10,10,60,60,0.6
a.png,100,10,150,60,0.5
a.png,10,100,20,110,0.95
a.png,100,100,150,150,0.95
"""


@pytest.fixture
def folder(tmp_path):
    for name in ("a", "b", "empty"):
        Image.new("L", (200, 200)).save(tmp_path / f"{name}.png")
    (tmp_path / "labels.csv").write_text(LABELS)
    (tmp_path / "finds.csv").write_text(FINDS)
    return tmp_path


def test_recall_false_positives_and_average_precision(folder):
    (result,) = facefit.evaluate(folder / "labels.csv", predictions=folder / "finds.csv").values()
    assert (result.photos, result.faces, result.recall.value) == (3, 4, 0.75)
    assert result.false_per_photo.value == pytest.approx(2 / 3)
    assert result.average_precision == pytest.approx((1 + 2 / 3 + 3 / 5) / 4)
    assert [result.curve.recall_at(limit) for limit in (0, 0.4, 1)] == [0.25, 0.5, 0.75]
    assert [each.image.name for each in result.missed + result.false] == ["b.png", "empty.png", "a.png"]


def test_min_face_decides_which_labels_count(folder):
    (result,) = facefit.evaluate(folder / "labels.csv", predictions=folder / "finds.csv", min_face=5).values()
    assert (result.faces, result.recall.value) == (5, 0.8)


def test_coco_and_dlib_boxes_read_as_the_table_does(folder):
    expected = read_scenes(folder / "labels.csv")
    images = [{"id": index, "file_name": scene.image.name} for index, scene in enumerate(expected)]
    boxes = [
        (index, [x0, y0, x1 - x0, y1 - y0], int(ignored))
        for index, scene in enumerate(expected)
        for (x0, y0, x1, y1), ignored in zip(scene.boxes.tolist(), scene.ignored, strict=True)
    ]
    annotations = [
        {"image_id": index, "bbox": box, "iscrowd": ignored, "category_id": 1} for index, box, ignored in boxes
    ]
    (folder / "coco.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "Face"}]})
    )
    tags = [
        f"<image file='{image['file_name']}'>"
        + "".join(
            f"<box left='{x}' top='{y}' width='{width}' height='{height}' ignore='{ignored}'/>"
            for index, (x, y, width, height), ignored in boxes
            if index == image["id"]
        )
        + "</image>"
        for image in images
    ]
    (folder / "dlib.xml").write_text(f"<dataset><images>{''.join(tags)}</images></dataset>")
    for name in ("coco.json", "dlib.xml"):
        for scene, other in zip(read_scenes(folder / name), expected, strict=True):
            assert scene.image == other.image and scene.ignored.tolist() == other.ignored.tolist()
            np.testing.assert_allclose(scene.boxes, other.boxes, atol=1)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("a.png,100,100,50,50", "a corner, not a size"),
        ("a.png,0.1,0.1,0.5,0.5", "fractions of the image"),
        ("a.png,300,300,350,350", "outside its 200x200 image"),
        ("gone.png,10,10,50,50", "is missing"),
        ("a.png,10,10,50,", "line 2, column y1"),
    ],
)
def test_bad_boxes_are_named(folder, row, cause):
    (folder / "labels.csv").write_text(f"image,x0,y0,x1,y1\n{row}\n")
    with pytest.raises(facefit.DatasetError, match=cause):
        facefit.evaluate(folder / "labels.csv")


def test_the_command_compares_models_with_a_run_s_own_table(facefit_command, tmp_path):
    shutil.copy(ASTRONAUT, tmp_path / "<b>.jpg")
    (tmp_path / "labels.csv").write_text("image,x0,y0,x1,y1\n<b>.jpg,175,60,275,180\n<b>.jpg,300,400,350,450\n")
    facefit_command("run", "<b>.jpg", "-o", "found.csv")
    code, out, _ = facefit_command(
        "eval", "labels.csv", "--model", "default", "--model", "ccr", "--predictions", "found.csv", "--report", "report"
    )
    overview = [line.split() for line in out.splitlines()[2:5]]
    assert code == 0 and [(row[0], row[3]) for row in overview] == [
        (name, "50.0%") for name in ("default", "ccr", "found.csv")
    ]
    page = (tmp_path / "report/index.html").read_text()
    assert "<polyline" in page and "&lt;b&gt;.jpg" in page and "<b>" not in page
