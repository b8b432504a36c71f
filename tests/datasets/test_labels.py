import contextlib
import json
import re
import unicodedata

import numpy as np
import pytest
from PIL import Image

from facefit import DatasetError
from facefit.datasets import text
from facefit.datasets.dataset import read_dataset
from facefit.datasets.formats.pts import pts_text
from facefit.evaluation.predicting import match_predictions
from facefit.io.images import read_pyramid

POINTS = np.arange(12) * 5 + 1j * (np.arange(12) ** 2 % 37)
PARTS = [f"<part name='{index}' x='{point.real:g}' y='{point.imag:g}'/>" for index, point in enumerate(POINTS)]


def dlib(parts):
    box = "<box top='1' left='2' width='50' height='40'>\n" + "\n".join(parts) + "\n</box>"
    return f"<?xml version='1.0'?>\n<dataset><images><image file='a.png'>\n{box}\n</image></images></dataset>\n"


def coco(points):
    numbers = [number for point in points for number in ((0, 0, 0) if np.isnan(point) else (point.real, point.imag, 2))]
    notes = [{"id": 7, "image_id": 3, "keypoints": numbers}]
    return json.dumps({"images": [{"id": 3, "file_name": "a.png"}], "annotations": notes}, indent=1)


FILES = {
    "a.pts": pts_text(POINTS),
    "labels.xml": dlib(PARTS),
    "labels.json": coco(POINTS),
    "labels.txt": " ".join(f"{point.real} {point.imag}" for point in POINTS) + " 0 0 55 36 0 0 0 0 0 0 a.png\n",
}
AS_SAVED = {
    "clean": str,
    "CRLF": lambda content: content.replace("\n", "\r\n"),
    "CR": lambda content: content.replace("\n", "\r"),
    "BOM": lambda content: "\ufeff" + content,
    "spacing": lambda content: "\n" + content.replace(" ", " \t ").replace("\n", " \n\n"),
    "no last line end": str.strip,
}


@pytest.fixture
def read(tmp_path):
    Image.new("L", (60, 40)).save(tmp_path / "a.png")

    def read_labels(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        is_folder = name.lower().endswith((".pts", ".csv"))
        return read_dataset(tmp_path if is_folder else tmp_path / name, training=True)

    return read_labels


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("saved", AS_SAVED)
def test_files_as_people_save_them(read, name, saved):
    stem, suffix = name.split(".")
    (face,) = read(name if saved == "clean" else f"{stem}.{suffix.upper()}", AS_SAVED[saved](FILES[name])).faces
    np.testing.assert_allclose(face.points, POINTS)
    assert face.image.name == "a.png"


def test_dlib_points_come_in_numeric_order(read):
    np.testing.assert_allclose(read("labels.xml", dlib(sorted(PARTS, reverse=True))).faces[0].points, POINTS)


@pytest.mark.parametrize("parts", [[], PARTS[:3], PARTS[:11]])
def test_a_box_with_too_few_points_is_named(read, parts):
    second = dlib(parts).split("a.png'>")[1].split("</image>")[0]
    with pytest.raises(DatasetError, match=r"labels\.xml, face 2 of a\.png"):
        read("labels.xml", dlib(PARTS).replace("</image>", f"{second}</image>"))


def test_unlabelled_points_are_nan(read):
    points = np.where(np.arange(12) == 4, complex(np.nan, np.nan), POINTS)
    for name, content in (("labels.json", coco(points)), ("a.pts", pts_text(points))):
        np.testing.assert_allclose(read(name, content).faces[0].points, points)


def test_a_table_picks_the_split_and_gives_boxes(read, tmp_path):
    read("a.pts", FILES["a.pts"])
    (face,) = read(
        "faces.csv", "\ufeffImage, Split,x0,y0,x1,y1\r\n\r\na.png,Train,1,2,30,40\r\nb.png,test,,,,\r\n"
    ).faces
    assert face.box.tolist() == [1, 2, 30, 40]
    assert len(read("faces.csv", "image;split\na.png;train\nb.png;test").faces) == 1
    with pytest.raises(DatasetError, match=r"b\.png"):
        read_dataset(tmp_path, training=False)


def test_a_scheme_file(read, tmp_path):
    (tmp_path / "scheme.json").write_text('{"outer_eye_corners": [0, 5]}')
    assert read("a.pts", FILES["a.pts"]).scheme.outer_eye_corners == (0, 5)
    (tmp_path / "scheme.json").write_text('{"mirror": [1, 0]}')
    with pytest.raises(DatasetError, match=r"scheme\.json"):
        read("a.pts", FILES["a.pts"])


def test_an_oversized_file_is_refused_unread(read, monkeypatch):
    monkeypatch.setattr(text, "MAX_LABEL_BYTES", 50)
    with pytest.raises(DatasetError, match="limit"):
        read("labels.xml", FILES["labels.xml"])


@pytest.mark.parametrize("name", FILES)
def test_mangled_files_give_our_own_error_or_sound_labels(read, name):
    rng, pieces, accepted = (
        np.random.default_rng(0),
        [b"", b"\0", b"\xff", b"nan", b"1e999", b"-", b'"', b"[]", b"{", b"\n"],
        0,
    )
    for _ in range(300):
        content = bytearray(FILES[name].encode())
        for _ in range(rng.integers(1, 3)):
            at = rng.integers(len(content))
            content[at : at + rng.integers(6)] = pieces[rng.integers(len(pieces))]
        with contextlib.suppress(DatasetError):
            assert not np.isinf(read(name, bytes(content)).faces[0].points).any()
            accepted += 1
    assert 0 < accepted < 250


@pytest.mark.parametrize("name", ["p{}", "point {:02d}", "lm_{}_x"])
def test_dlib_names_come_in_natural_order(read, name):
    parts = [part.replace(f"name='{index}'", f"name='{name.format(index)}'") for index, part in enumerate(PARTS)]
    np.testing.assert_allclose(read("labels.xml", dlib(sorted(parts))).faces[0].points, POINTS)


@pytest.mark.parametrize("tag", range(1, 9))
def test_dlib_labels_follow_the_stored_pixels(read, tmp_path, tag):
    pixels, tags = np.zeros((40, 60), np.uint8), Image.Exif()
    pixels[POINTS.imag.astype(int), POINTS.real.astype(int)], tags[0x0112] = np.arange(1, 13), tag
    Image.fromarray(pixels).save(tmp_path / "a.png", exif=tags)
    dataset = read("labels.xml", dlib(PARTS))
    points = dataset.faces[0].points
    shown = read_pyramid(tmp_path / "a.png").luma
    assert shown[points.imag.astype(int), points.real.astype(int)].tolist() == list(range(1, 13))
    np.testing.assert_allclose(match_predictions(tmp_path / "labels.xml", dataset).points[0], points)


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_name_is_found_in_either_unicode_form(read, tmp_path, forms):
    on_disk, written = (unicodedata.normalize(form, "José.png") for form in forms)
    (tmp_path / "a.png").rename(tmp_path / on_disk)
    as_dlib_writes = dlib(PARTS).replace("'1.0'", "'1.0' encoding='ISO-8859-1'").replace("a.png", written)
    dataset = read("labels.xml", as_dlib_writes)
    assert dataset.faces[0].image.name == on_disk
    assert not match_predictions(tmp_path / "labels.xml", dataset).missed.any()


def test_coco_annotations_without_points_are_passed_over(read):
    content = json.loads(coco(POINTS))
    content["annotations"] += [{"image_id": 3, "bbox": [0, 0, 9, 9]}, {"image_id": 3, "keypoints": [0] * 36}]
    assert len(read("labels.json", json.dumps(content)).faces) == 1


def test_coco_wholebody_gives_its_faces_and_never_its_joints(read):
    content = json.loads(coco(POINTS))
    content["categories"] = [{"id": 1, "name": "person", "keypoints": ["nose", "left_shoulder", "left_hip"]}]
    body = {"image_id": 3, "category_id": 1, "keypoints": [1, 1, 2, 9, 9, 2, 20, 30, 2]}
    face = {"face_kpts": content["annotations"][0]["keypoints"], "face_valid": True}
    content["annotations"] = [body | face, body | {"face_kpts": [0.0] * 36, "face_valid": False}]
    (found,) = read("labels.json", json.dumps(content)).faces
    np.testing.assert_allclose(found.points, POINTS)
    with pytest.raises(DatasetError, match="bodies"):
        read("labels.json", json.dumps(content | {"annotations": [body]}))


def test_a_cvat_export_is_read_from_its_folder_or_its_file(tmp_path):
    order = sorted(range(12), key=lambda index: str(index + 1))
    content = json.loads(coco(POINTS[order]))
    content["annotations"][0]["category_id"] = 1
    content["categories"] = [{"id": 1, "name": "skeleton", "keypoints": [str(index + 1) for index in order]}]
    (tmp_path / "annotations").mkdir()
    for subset in ("Train", "Validation"):
        (tmp_path / "images" / subset).mkdir(parents=True)
        Image.new("L", (60, 40)).save(tmp_path / "images" / subset / "a.png")
        (tmp_path / f"annotations/person_keypoints_{subset}.json").write_text(json.dumps(content))
    file = tmp_path / "annotations/person_keypoints_Train.json"
    for path, training, subset in ((tmp_path, True, "Train"), (tmp_path, False, "Validation"), (file, False, "Train")):
        (face,) = read_dataset(path, training=training).faces
        assert face.image.parent.name == subset and np.allclose(face.points, POINTS)


def test_all_bad_labels_are_listed_at_once(read, tmp_path):
    bad = {
        "few": pts_text(POINTS[:5]),
        "outside": pts_text(POINTS + 500),
        "garbled": "{ 1 x }",
        "lonely": FILES["a.pts"],
    }
    for name, content in (bad | {"good": FILES["a.pts"], "broken": FILES["a.pts"]}).items():
        (tmp_path / f"{name}.pts").write_text(content)
        (tmp_path / f"{name}.png").write_bytes(b"" if name == "broken" else (tmp_path / "a.png").read_bytes())
    (tmp_path / "lonely.png").unlink()
    with pytest.raises(DatasetError) as error:
        read("a.pts", FILES["a.pts"])
    assert sorted(re.search(r"(\w+)\.p", line)[1] for line in str(error.value).splitlines()) == sorted([*bad, "broken"])
