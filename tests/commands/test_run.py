import json
import os
import shutil
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, gap, rows_of

import facefit
from facefit.geometry.rotations import rotation_from_angles, rotation_towards


def landmarks(row):
    return [(float(row[f"x_{index}"]), float(row[f"y_{index}"])) for index in range(68)]


def test_a_folder_becomes_a_table(facefit_command, study, analyzer):
    code, out, err = facefit_command("run", study, "-o", "out.csv")
    rows = rows_of("out.csv")
    assert (code, err) == (0, "") and "67%" in out
    assert ",".join(rows[0]).startswith("source,frame,time,face_id,confidence,pitch,yaw,roll,tx,ty,tz,x_0,")
    expected = [("study/a.JPG", "0", "0"), ('study/b/nan, "é".jpg', "0", "0"), ("study/blank.png", "0", "")]
    expected += [("study/clip.mp4", str(frame), "0" if frame < 6 else "") for frame in range(9)]
    assert [(row["source"], row["frame"], row["face_id"]) for row in rows] == expected
    assert gap(landmarks(rows[1]), analyzer(ASTRONAUT)[0].landmarks) < 0.001
    assert (rows[0]["blink"], rows[3]["blink"], rows[4]["time"]) == ("", "0", "0.033333")
    assert facefit_command("run", study)[1] == Path("out.csv").read_text()


def test_bad_files_are_named_and_the_rest_go_on(facefit_command, study):
    (study / "broken.jpg").write_bytes(ASTRONAUT.read_bytes()[:5000])
    (study / "broken.mp4").write_text("no video")
    for _ in range(2):
        code, _, err = facefit_command("run", study, "gone.png", "-o", "out.csv", "--draw", "drawn")
        assert code == 1 and len(rows_of("out.csv")) == 12
        assert sorted(line.split(": ")[1] for line in err.splitlines()) == [
            "gone.png",
            "study/broken.jpg",
            "study/broken.mp4",
        ]


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_each_format_holds_the_same_table_and_takes_new_files(facefit_command, study, analysed, suffix):
    pandas = pytest.importorskip("pandas")
    facefit_command("run", study, "-o", f"out{suffix}")
    shutil.copy(ASTRONAUT, study / "added.jpg")
    analysed.clear()
    assert facefit_command("run", study, "-o", f"out{suffix}")[0] == 0 and analysed == ["added.jpg"]
    facefit_command("run", study, "-o", "fresh.csv")
    pandas.testing.assert_frame_equal(
        facefit.to_dataframe(f"out{suffix}"), facefit.to_dataframe("fresh.csv"), check_dtype=False
    )


def test_openface_format(facefit_command, study, analyzer):
    facefit_command("run", study / "clip.mp4", "-o", "clip.csv", "--format", "openface", "--estimate", "none")
    rows = rows_of("clip.csv")
    assert ",".join(rows[0]).startswith("frame,face_id,timestamp,confidence,success,pose_Tx,pose_Ty,pose_Tz,pose_Rx,")
    assert list(rows[0])[-1] == "Z_67" and [(row["frame"], row["success"]) for row in rows[5:7]] == [
        ("6", "1"),
        ("7", "0"),
    ]
    facefit_command("run", ASTRONAUT, "-o", "photo.csv", "--format", "openface")
    (row,), pose = rows_of("photo.csv"), analyzer(ASTRONAUT)[0].pose
    x, y, z = (np.degrees(float(row[f"pose_R{axis}"])) for axis in "xyz")
    in_camera = rotation_towards(*pose.translation[:2] / pose.translation[2]) @ pose.rotation
    np.testing.assert_allclose(rotation_from_angles(-x, y, z), in_camera, atol=1e-3)
    assert np.mean([float(row[f"Z_{index}"]) for index in range(68)]) == pytest.approx(float(row["pose_Tz"]), abs=0.1)


def test_a_name_like_a_formula_stays_text_and_a_path(facefit_command):
    shutil.copy(ASTRONAUT, "=1+1.jpg")
    facefit_command("run", ".", "-o", "out.csv")
    assert rows_of("out.csv")[0]["source"] == "./=1+1.jpg"


def test_start_and_end_keep_the_files_own_frames_and_times(facefit_command, study):
    facefit_command("run", study / "clip.mp4", "-o", "out.csv", "--start", 0.1, "--end", 0.2)
    assert [(row["frame"], row["time"][:5]) for row in rows_of("out.csv")] == [
        ("3", "0.100"),
        ("4", "0.133"),
        ("5", "0.166"),
    ]


def test_drawings_and_plots(facefit_command, study):
    pytest.importorskip("matplotlib")
    for _ in range(2):  # The second run must not take its own drawings for inputs.
        assert facefit_command("run", study, "-o", "out.csv", "--draw", study / "drawn", "--plot", "plots")[0] == 0
    assert len(rows_of("out.csv")) == 12 and Image.open(study / "drawn/a.JPG").size == (512, 512)
    assert Image.open("plots/clip.mp4.plot.png").width > 500
    with av.open(study / "drawn/clip.mp4") as video:
        frames = list(video.decode(video=0))
        assert (video.streams.video[0].codec_context.name, frames[0].format.name) == ("h264", "yuv420p")
        assert [frame.time for frame in frames] == pytest.approx(np.arange(9) / 30, abs=1e-3)


def test_the_rows_of_an_input_that_has_gone_are_kept(facefit_command, study):
    facefit_command("run", study / "a.JPG", "-o", "out.csv")
    (study / "a.JPG").unlink()
    code, _, err = facefit_command("run", study / "a.JPG", "-o", "out.csv")
    assert code == 1 and "missing" in err and rows_of("out.csv")[0]["face_id"] == "0"


def test_a_finished_job_does_nothing_and_changes_are_noticed(facefit_command, study, analysed):
    facefit_command("run", study, "-o", "out.csv")
    record, before = json.loads(Path("out.csv.run.json").read_text()), Path("out.csv").stat().st_mtime_ns
    assert record["settings"]["model"] == "default" and record["model"]["terms"]
    analysed.clear()
    assert facefit_command("run", study, "-o", "out.csv")[0] == 0
    for changed, message in (
        ([study, "--fov", 60], "(fov)"),
        ([study, "--model", "ccr"], "(model)"),
        ([study / "b"], "other inputs"),
    ):
        code, _, err = facefit_command("run", *changed, "-o", "out.csv")
        assert code == 1 and message in err
    assert analysed == [] and Path("out.csv").stat().st_mtime_ns == before
    Image.new("L", (60, 60)).save(study / "a.JPG")
    facefit_command("run", study, "-o", "out.csv")
    assert analysed == ["a.JPG"] and rows_of("out.csv")[0]["face_id"] == ""


@pytest.mark.parametrize(
    "arguments",
    [
        ["study", "-o", "mine.csv"],
        ["study/a.JPG", "--draw", "study/a.JPG", "--overwrite"],
        ["study/a.JPG", "--draw", "study", "--overwrite"],
        ["study", "--draw", "study"],
        ["study/a.JPG", "--draw", "study/blank.png"],
        ["study/a.JPG", "-o", "study/notes.txt"],
    ],
)
def test_nothing_of_the_users_is_overwritten(facefit_command, study, arguments):
    Path("mine.csv").write_text("precious")
    before = {path: path.read_bytes() for path in Path().rglob("*.*")}
    assert facefit_command("run", *arguments)[0] == 1
    assert {path: path.read_bytes() for path in Path().rglob("*.*")} == before


def test_a_full_disk_loses_nothing(facefit_command, study, analysed, monkeypatch):
    def fill_up(*_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fill_up)
        assert facefit_command("run", study, "-o", "out.csv")[::2] == (1, "facefit: out.csv: No space left on device\n")
    analysed.clear()
    assert not Path("out.csv").exists() and facefit_command("run", study, "-o", "out.csv")[0] == 0
    assert analysed == [] and len(rows_of("out.csv")) == 12


def test_a_drawing_that_another_run_replaced_is_drawn_again(facefit_command, study):
    for name in ("a.JPG", "blank.png", "a.JPG"):
        assert facefit_command("run", study / name, "-o", f"{name}.csv", "--draw", "drawn.png")[0] == 0
    assert Image.open("drawn.png").size == (512, 512)
