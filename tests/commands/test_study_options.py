"""What `run` offers a study: stills as video, a table for each input, OpenFace's columns, and drawings to share."""

import warnings
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, head_of, rows_of, scene, write_clip

import facefit
from facefit.io.video import read_video


@pytest.fixture
def stills(tmp_path, photo):
    (folder := tmp_path / "frames").mkdir()
    for index in range(12):
        Image.fromarray(scene((head_of(photo), 4 * index, 0), size=(200, 260))).save(folder / f"frame{index}.png")
    return folder


def test_a_folder_of_stills_is_one_video_in_natural_order(facefit_command, stills, analysed):
    command = "run", "frames", "--fps", 25, "-o", "clip.csv", "--draw", "clip.mp4"
    assert facefit_command(*command)[0] == facefit_command(*command)[0] == 0 and analysed == ["frames"]
    rows = rows_of("clip.csv")
    assert [(row["source"], row["face_id"], float(row["time"])) for row in rows] == [
        ("frames", "0", index / 25) for index in range(12)
    ]
    np.testing.assert_allclose(np.diff([float(row["x_30"]) for row in rows]), 4, atol=0.7)
    assert len(list(read_video("clip.mp4"))) == 12
    assert [frame.index for frame in facefit.track(stills, fps=25, start=0.2, end=0.3)] == [5, 6, 7]

    (stills / "frame3.png").write_text("damaged")
    code, _, err = facefit_command(*command)
    assert code == 1 and "frame3.png" in err and [row["frame"] for row in rows_of("clip.csv")][2:4] == ["2", "4"]
    for options, cause in ({}, "fps"), ({"fps": 0}, "above 0"):
        with pytest.raises(facefit.FacefitError, match=cause):
            facefit.track(stills, **options)


def test_a_folder_gets_a_table_for_each_input(facefit_command, study, photo, analysed):
    write_clip("study/a.mp4", [head_of(photo)] * 2)
    assert facefit_command("run", study, "-o", "tables/")[0] == facefit_command("run", study, "-o", "tables")[0] == 0
    names = sorted(path.relative_to("tables").as_posix() for path in Path("tables").rglob("*.csv"))
    assert names == ["a.JPG.csv", "a.mp4.csv", 'b/nan, "é".csv', "blank.csv", "clip.csv"] and len(analysed) == 5
    facefit_command("run", study, "-o", "all.csv")
    assert rows_of("tables/clip.csv") == [row for row in rows_of("all.csv") if row["source"] == "study/clip.mp4"]
    Path("tables/clip.csv").write_text("edited")
    assert facefit_command("run", study, "-o", "tables/")[0] == 1 and Path("tables/clip.csv").read_text() == "edited"


@pytest.mark.parametrize(("layout", "space"), [("openface", ""), ("openface-windows", " ")])
def test_a_script_for_openface_runs_unchanged(facefit_command, study, layout, space):
    pandas = pytest.importorskip("pandas")
    assert facefit_command("run", "study/clip.mp4", "-o", "processed/", "--format", layout)[0] == 0
    table = pandas.read_csv("processed/clip.csv")
    good = table[(table[f"{space}confidence"] > 0.8) & (table[f"{space}success"] == 1)]
    assert len(good) == 6 and good[f"{space}AU12_c"].all() and good[f"{space}AU12_r"].between(1, 5).all()
    assert good[f"{space}gaze_angle_x"].abs().max() < 0.2 and good[f"{space}gaze_0_z"].max() < -0.95
    assert not good[f"{space}AU04_c"].any() and all(kind.kind in "if" for kind in table.dtypes)
    assert list(table)[4:6] == [f"{space}success", f"{space}gaze_0_x"] and list(table)[-1] == f"{space}AU45_c"


def test_a_blank_drawing_has_no_pixel_of_its_source_even_after_a_plain_one(facefit_command, study):
    for options in (), ("--blank",):
        assert facefit_command("run", study, "-o", "all.csv", "--draw", "drawn", *options)[0] == 0
    photo, frame = np.asarray(Image.open("drawn/a.JPG")), next(read_video("drawn/clip.mp4")).colours()
    assert np.ptp(photo[260:]) == 0 < np.ptp(photo) and np.ptp(frame[:150, :25]) < 8
    assert frame[-25:, :100].max() > 200  # The frame's number and time.
    with av.open("drawn/clip.mp4") as container:
        assert len(container.streams) == 1
    assert "draw" in facefit_command("run", ASTRONAUT, "--blank")[2]


def test_the_summary_lists_only_files_that_need_attention(facefit_command, study):
    _, out, _ = facefit_command("run", study, "-o", "all.csv")
    assert "blank.png" in out and "clip.mp4" in out and "a.JPG" not in out and "People, counted in each file: 3" in out


def test_a_data_frame_takes_a_new_column_without_a_warning(facefit_command, study):
    pytest.importorskip("pandas")
    facefit_command("run", study, "-o", "all.csv")
    with warnings.catch_warnings(action="error"):
        table = facefit.to_dataframe("all.csv")
        table["turned"] = table.yaw.abs() > 20
    assert not table.turned.any()
