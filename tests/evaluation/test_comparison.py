import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, angles, drawn_dataset, head_of, scene

import facefit
from facefit.datasets.dataset import read_dataset
from facefit.datasets.formats.pts import pts_text
from facefit.errors import DatasetError
from facefit.evaluation.figures import evaluations
from facefit.evaluation.metrics import mean_of, share_of
from facefit.evaluation.predicting import match_predictions
from facefit.evaluation.scores import compare
from facefit.evaluation.summaries import summaries
from facefit.geometry.similarity import as_xy


@pytest.fixture
def dataset(tmp_path):
    """Six faces: three have one name in two folders, the first two are blurred, and all look 10 degrees up."""
    for seed, folder in enumerate("ab"):
        drawn_dataset(tmp_path / "set" / folder, 3, seed)
    names = [f"{folder}/face00{index}.png" for folder in "ab" for index in range(3)]
    rows = "".join(f"{name},test,{int(index < 2)},10,0,0\n" for index, name in enumerate(names))
    (tmp_path / "set/faces.csv").write_text("image,split,blur,pitch,yaw,roll\n" + rows)
    return read_dataset(tmp_path / "set", training=False)


def name_of(face):
    return f"{face.image.parent.name}/{face.image.name}"


def off_by(face, percent):
    return face.points + percent / 100 * abs(face.points[45] - face.points[36])


def write_table(path, rows, before="image", after=""):
    count = len(rows[0][1])
    header = [before, *(f"{axis}_{index}" for axis in "xy" for index in range(count)), after]
    lines = [[name, *as_xy(points).T.ravel(), *rest] for name, points, *rest in rows]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(",".join(map(str, line)).rstrip(",") + "\n" for line in (header, *lines)))
    return path


def tables(dataset, *paths):
    scores = compare([match_predictions(path, dataset) for path in paths], dataset)
    return {title.split()[1]: rows for title, rows in summaries(evaluations(scores, dataset))}


def errors(dataset, path):
    return compare([match_predictions(path, dataset)], dataset)[0].main_errors


def test_every_kind_of_prediction_file_gives_the_same_errors(dataset, tmp_path):
    rows = [(name_of(face), off_by(face, 2)) for face in dataset.faces][::-1]
    for name, points in rows:
        for kind in ("pts", "openface"):
            (tmp_path / kind / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "pts" / name).with_suffix(".pts").write_text(pts_text(points))
        write_table((tmp_path / "openface" / name).with_suffix(".csv"), [("0", points, 999)], "face", " X_0")
    images = [{"id": index, "file_name": name} for index, (name, _) in enumerate(rows)]
    triples = [np.append(as_xy(points), np.ones((68, 1)), 1).ravel().tolist() for _, points in rows]
    notes = [{"image_id": index, "keypoints": each} for index, each in enumerate(triples)]
    (tmp_path / "coco.json").write_text(json.dumps({"images": images, "annotations": notes}))
    write_table(tmp_path / "plain.csv", [*rows, ("c/face000.png", rows[0][1])])
    write_table(tmp_path / "windows.csv", [("D:\\set\\" + name.replace("/", "\\"), points) for name, points in rows])
    (tmp_path / "bare.csv").write_text((tmp_path / "plain.csv").read_text().replace("_", "").replace(",", ";"))
    for name in ("bare.csv", "pts", "openface", "coco.json", "plain.csv", "windows.csv"):
        np.testing.assert_allclose(errors(dataset, tmp_path / name), 2, atol=0.01)


def test_the_figures_of_known_errors(dataset, tmp_path):
    rows = [
        (name_of(face), off_by(face, gap), 13, -6, 0)
        for face, gap in zip(dataset.faces, (4, 12, 2, 2, 5), strict=False)
    ]
    stranger = (rows[0][0], rows[0][1] + 90, 0, 0, 0)
    found = tables(dataset, write_table(tmp_path / "tool.csv", [stranger, *rows], after="pitch,yaw,roll"))
    overview = {"missed": "1", "inter-ocular NME": "5.00", "AUC": "0.450", "failed": "33.3%", "ms": "-"}
    assert found["errors"][0].items() >= overview.items()
    assert found["error"][0].items() >= {"pitch": "3.00 ±0.00", "yaw": "6.00 ±0.00", "mean": "3.00 ±0.00"}.items()
    assert [cell.split()[0] for cell in found["difficulty"][0].values()] == ["tool.csv", "3.00", "8.00"]


def test_parts_and_the_gap_between_two_tools(dataset, tmp_path):
    exact = write_table(tmp_path / "one/tool.csv", [(name_of(face), face.points) for face in dataset.faces])
    rows = [(name_of(face), np.where(np.arange(68) < 17, off_by(face, 4), face.points)) for face in dataset.faces]
    found = tables(dataset, exact, write_table(tmp_path / "two/tool.csv", rows))
    assert found["part"][1]["jaw"] == "4.00 ±0.00" and found["part"][1]["eyes"] == "0.00 ±0.00"
    assert found["intervals;"][1]["error less the first's"] == "+1.00 to +1.00"
    assert found["errors"][1]["model"].endswith("two/tool.csv")


def test_tools_with_other_points_are_all_measured_on_those_they_share(dataset, tmp_path):
    kept = [54, 48, 45, 36, 30]
    few = write_table(tmp_path / "few/few.csv", [(name_of(face), off_by(face, 3)[kept]) for face in dataset.faces])
    with pytest.raises(DatasetError, match=r"scheme\.json"):
        match_predictions(few, dataset)
    (tmp_path / "few/scheme.json").write_text(
        json.dumps({"ibug68": [kept.index(i) if i in kept else -1 for i in range(68)]})
    )
    rows = [(name_of(face), np.where(np.arange(68) < 17, off_by(face, 4), face.points)) for face in dataset.faces]
    overview = tables(dataset, few, write_table(tmp_path / "all.csv", rows))["errors"]
    assert [row["inter-ocular NME"] for row in overview] == ["3.00", "0.00"]


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("face000.png", 1, "name its folder too"),
        ("elsewhere.png", 1, "none is among"),
        ("a/face000.png", 1 / 200, "in pixels"),
        ("a/face000.png", np.append(np.nan, np.ones(67)), "line 2, column x_0"),
    ],
)
def test_unclear_predictions_are_refused(dataset, tmp_path, name, change, message):
    with pytest.raises(DatasetError, match=message):
        match_predictions(write_table(tmp_path / "tool.csv", [(name, dataset.faces[0].points * change)]), dataset)


def test_intervals_hold_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    means = [mean_of(rng.normal(3, 1, 8)) for _ in range(1000)]
    shares = [share_of(rng.random(150) < 0.03) for _ in range(1000)]
    assert 930 < sum(low < 3 < high for _, low, high in means) < 970
    assert 930 < sum(low < 0.03 < high for _, low, high in shares) < 985


def test_our_own_tables_as_predictions_on_a_set_with_only_poses(facefit_command, face):
    Path("posed").mkdir()
    shutil.copy(ASTRONAUT, "posed/a.jpg")
    numbers = ",".join(map(str, [*face.box, face.pose.pitch + 9, face.pose.yaw, face.pose.roll]))
    Path("posed/poses.csv").write_text(f"image,x0,y0,x1,y1,pitch,yaw,roll\na.jpg,{numbers}\n")
    Path("<i>.csv").write_text("image,pitch,yaw,roll\na.jpg,0,0,0\n")
    assert facefit_command("run", "posed", "-o", "ours.csv")[0] == 0
    assert facefit_command("run", "posed", "-o", "theirs.csv", "--format", "openface")[0] == 0
    Path("openface").mkdir()
    Path("theirs.csv").rename("openface/a.csv")
    others = [word for name in ("ours.csv", "openface", "<i>.csv") for word in ("--predictions", name)]
    code, out, _ = facefit_command("eval", "posed", "--model", "default", *others, "--report", "report")
    pitches = [float(line.split()[1]) for line in out.split("Pose error in degrees\n")[1].splitlines()[2:]]
    assert code == 0 and abs(pitches[0] - 9) < 1 and abs(pitches[1] - 9) < 0.2 and abs(pitches[2] - 9) < 0.2
    page = Path("report/index.html").read_text("utf-8")
    assert page.count("<polyline") == 4 and "<i>" not in page and not re.search("https?:", page)
    assert "no labelled faces to train" in facefit_command("train", "posed", "-o", "m.facefit")[2]


def test_a_face_off_centre_scores_alike_in_every_table(facefit_command, photo):
    Path("posed").mkdir()
    Image.fromarray(scene((head_of(photo), 430, 10))).save("posed/a.png")
    (face,) = facefit.Analyzer()("posed/a.png")
    numbers = ",".join(map(str, [*face.box, *angles(face)]))
    Path("posed/poses.csv").write_text(f"image,x0,y0,x1,y1,pitch,yaw,roll\na.png,{numbers}\n")
    tables = {"a.csv": ["--format", "openface"], "ours.jsonl": [], "camera.csv": ["--fov", 65]}
    for (table, options), limit in zip(tables.items(), (0.05, 0.05, 4), strict=True):
        assert facefit_command("run", "posed", "-o", table, *options)[0] == 0
        dataset = read_dataset(Path("posed"), training=False)
        assert compare([match_predictions(Path(table), dataset)], dataset)[0].angle_errors.max() < limit


def test_a_time_is_shown_though_the_cpu_clock_ticks_slowly(facefit_command, dataset, monkeypatch):
    monkeypatch.setattr("time.process_time", lambda: 1.0)
    assert float(facefit_command("eval", dataset.path)[1].splitlines()[2].split()[-2]) > 0
