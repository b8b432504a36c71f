import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, gap, head_of, rows_of, scene, write_clip

import facefit
from facefit.geometry.rotations import rotation_from_angles, rotation_towards
from facefit.jobs import tasks


@pytest.fixture
def study(tmp_path, photo):
    """Two photos with a face, one without, a video whose face leaves, and a file that is no media."""
    folder = tmp_path / "study"
    (folder / "b").mkdir(parents=True)
    shutil.copy(ASTRONAUT, folder / "a.JPG")
    shutil.copy(ASTRONAUT, folder / "b" / 'nan, "é".jpg')
    Image.new("L", (50, 50)).save(folder / "blank.png")
    write_clip(folder / "clip.mp4", [head_of(photo)] * 6 + [scene(size=(200, 200))] * 3)
    (folder / "notes.txt").write_text("not media")
    return Path("study")


@pytest.fixture
def analysed(monkeypatch):
    """The names of the files that this process has worked on."""
    names, analyse = [], tasks.analyse
    monkeypatch.setattr(tasks, "analyse", lambda media, *rest: names.append(media.path.name) or analyse(media, *rest))
    return names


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
    facefit_command("run", study / "clip.mp4", "-o", "clip.csv", "--format", "openface")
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
        patch.setattr(shutil, "copyfileobj", fill_up)
        assert facefit_command("run", study, "-o", "out.csv")[::2] == (1, "facefit: No space left on device\n")
    analysed.clear()
    assert not Path("out.csv").exists() and facefit_command("run", study, "-o", "out.csv")[0] == 0
    assert analysed == [] and len(rows_of("out.csv")) == 12


@pytest.fixture
def many(tmp_path, facefit_command):
    """A folder of photos, and the table that one worker makes of it."""
    (tmp_path / "many").mkdir()
    for index in range(240):
        os.link(shutil.copy(ASTRONAUT, tmp_path) if not index else tmp_path / ASTRONAUT.name, f"many/{index}.jpg")
    facefit_command("run", "many", "-o", "alone.csv", "--workers", 1)
    return Path("alone.csv").read_bytes()


def start_and_wait_for_some_parts(*arguments):
    command = [sys.executable, "-m", "facefit", "run", "many", "-o", "out.csv", *arguments]
    # A shell starts its background jobs deaf to Ctrl-C, and their children inherit that.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    process, deadline = subprocess.Popen(command, start_new_session=True, stderr=subprocess.PIPE), time.time() + 120
    signal.signal(signal.SIGINT, before)
    while len(list(Path(".out.csv.parts").glob("[!.]*.json"))) < 40:
        assert process.poll() is None and time.time() < deadline
        time.sleep(0.005)
    return process


@pytest.mark.skipif(os.name != "posix", reason="sends signals")
@pytest.mark.parametrize("stop", ["Ctrl-C", "kill"])
def test_a_stopped_pool_resumes_with_the_rows_of_one_worker(facefit_command, many, analysed, stop):
    process = start_and_wait_for_some_parts("--workers", "2")
    os.killpg(process.pid, signal.SIGINT) if stop == "Ctrl-C" else process.kill()
    assert b"Traceback" not in process.communicate(timeout=60)[1]  # The pipe closes only when every worker has gone.
    analysed.clear()
    assert process.returncode != 0 and facefit_command("run", "many", "-o", "out.csv", "--workers", 1)[0] == 0
    assert Path("out.csv").read_bytes() == many and 0 < len(analysed) <= 200 and not Path(".out.csv.parts").exists()


def test_a_cluster_gives_the_same_rows_though_a_worker_is_killed(many):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster:
        process = start_and_wait_for_some_parts("--cluster", cluster.scheduler_address)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        assert process.wait(timeout=120) == 0
    assert Path("out.csv").read_bytes() == many


def test_a_drawing_that_another_run_replaced_is_drawn_again(facefit_command, study):
    for name in ("a.JPG", "blank.png", "a.JPG"):
        assert facefit_command("run", study / name, "-o", f"{name}.csv", "--draw", "drawn.png")[0] == 0
    assert Image.open("drawn.png").size == (512, 512)
