"""Which rows a repeated run keeps, and what a folder can hold without stopping the rest."""

import errno
import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image
from support import ASTRONAUT, head_of, rows_of, write_clip

from facefit.io import image_files
from facefit.io.tables.formats import parquet
from facefit.studies import history, job, tasks

posix = pytest.mark.skipif(os.name != "posix", reason="needs links, pipes and permissions")


def sources(table="out.csv"):
    return sorted({row["source"] for row in rows_of(table)})


def test_rows_of_another_build_are_not_reused(facefit_command, study, analysed, monkeypatch):
    facefit_command("run", study, "-o", "out.csv")
    analysed.clear()
    for module in (job, tasks):
        monkeypatch.setattr(module, "program_digest", lambda: "another detector")
    assert facefit_command("run", study, "-o", "out.csv")[0] == 0 and len(analysed) == 4


def test_a_table_of_version_0_2_0_is_made_anew_but_loses_no_input(facefit_command, study, analysed):
    facefit_command("run", study, "-o", "out.csv")
    record, before = json.loads(Path("out.csv.run.json").read_text()), Path("out.csv").read_bytes()
    kept = ("source", "frames", "frames_with_a_face", "faces", "error", "length")
    files = [{name: report[name] for name in kept} | {"pictures": []} for report in record["files"].values()]
    settings = dict.fromkeys(("fov", "max_faces", "min_face", "start", "end"))
    record |= {"files": dict(enumerate(files)), "settings": settings | {"model": "default", "layout": "facefit"}}
    record["model"]["sha256"] = "that of the model which was bundled then"
    Path("out.csv.run.json").write_text(json.dumps(record))
    analysed.clear()
    assert "other inputs" in facefit_command("run", study / "b", "-o", "out.csv")[2]
    assert facefit_command("run", study, "-o", "out.csv")[0] == 0
    assert len(analysed) == 4 and Path("out.csv").read_bytes() == before


def test_a_study_that_is_moved_copied_or_named_anew_is_not_analysed_again(
    facefit_command, study, analysed, monkeypatch
):
    Path("old").mkdir()
    study.rename("old/study")
    facefit_command("run", "old/study", "-o", "old/out.csv", "--draw", "old/drawn")
    before = Path("old/out.csv").read_bytes()
    shutil.copytree("old", "new", copy_function=shutil.copyfile)
    analysed.clear()
    assert facefit_command("run", "new/study", "-o", "new/out.csv", "--draw", "new/drawn")[0] == 0
    monkeypatch.chdir("new/study")
    monkeypatch.setattr("facefit.io.media.digest_of", None)  # By now the record has the copies' times.
    assert facefit_command("run", Path.cwd(), "-o", "../out.csv")[0] == 0
    assert analysed == [] and Path("../out.csv").read_bytes() == before


@pytest.mark.parametrize("table", ["t.csv", "t.csv --format openface", "t.jsonl", "t.parquet"])
def test_a_table_that_is_rewritten_names_every_file_as_it_is_named_now(
    facefit_command, study, analysed, table, monkeypatch
):
    if "parquet" in table:
        pytest.importorskip("pyarrow")
        monkeypatch.setattr(parquet, "_GROUP_ROWS", 5)
    shutil.copy(ASTRONAUT, study / "0\n0.jpg" if os.name == "posix" else study / "0.jpg")
    facefit_command("run", study, "-o", *table.split())
    study.rename("moved")
    Path("moved/clip.mp4").rename("moved/0.mp4")
    Image.new("L", (70, 70)).save("moved/added.png")
    analysed.clear()
    assert facefit_command("run", "moved", "-o", *table.split())[0] == 0 and analysed == ["added.png"]
    facefit_command("run", "moved", "-o", *f"fresh{table}".split())
    assert Path(table.split()[0]).read_bytes() == Path(f"fresh{table}".split()[0]).read_bytes()


def test_another_study_under_the_same_names_does_not_replace_the_rows(facefit_command, photo, monkeypatch, tmp_path):
    for folder, pixels in (("one", photo), ("two", photo[:, ::-1])):
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        Image.fromarray(pixels).save("a.bmp")
        os.utime("a.bmp", (1, 1))
        assert facefit_command("run", ".", "-o", "../out.csv")[0] == (folder == "two")


@posix
def test_an_updated_table_keeps_its_permissions(facefit_command, study):
    facefit_command("run", study, "-o", "out.csv")
    Path("out.csv").chmod(0o600)
    shutil.copy(ASTRONAUT, study / "added.jpg")
    facefit_command("run", study, "-o", "out.csv")
    assert len(sources()) == 5 and Path("out.csv").stat().st_mode & 0o777 == 0o600


def test_a_run_killed_between_its_table_and_its_record_goes_on(facefit_command, study, analysed, monkeypatch):
    def write_record(record, table, parts, write=history.write_record):
        if table.name == "out.csv":
            raise OSError(errno.EIO, "killed")
        write(record, table, parts)

    facefit_command("run", study, "-o", "out.csv")
    shutil.copy(ASTRONAUT, study / "added.jpg")
    with monkeypatch.context() as patch:
        patch.setattr(history, "write_record", write_record)
        assert facefit_command("run", study, "-o", "out.csv")[0] == 1
    analysed.clear()
    assert facefit_command("run", study, "-o", "out.csv")[0] == 0
    assert analysed == [] and len(sources()) == 5 and not list(Path().glob(".*"))


@pytest.mark.parametrize(("error", "cause"), [(MemoryError(), "out of memory"), (OSError(errno.EIO, "I/O"), "I/O")])
def test_a_passing_error_is_named_and_tried_again(facefit_command, study, monkeypatch, error, cause):
    def fail(*_):
        raise error

    def run_failing(*options):
        with monkeypatch.context() as patch:
            patch.setattr(image_files, "_decoded", fail)
            return facefit_command("run", study, "-o", "out.csv", *options)

    assert f"study/a.JPG: {cause}\n" in run_failing()[2] and sources() == ["study/clip.mp4"]
    assert facefit_command("run", study, "-o", "out.csv")[0] == 0 and len(sources()) == 4
    assert run_failing("--draw", "drawn")[0] == 1 and len(sources()) == 4


def test_facefits_own_pictures_are_passed_over_unless_named(facefit_command, study):
    facefit_command("run", study, "--draw", study / "drawn")
    facefit_command("crop", study / "a.JPG", "-o", study / "crops")
    facefit_command("run", study / "a.JPG", "--draw", study / "drawn.webp")
    out = facefit_command("run", study, "-o", "out.csv")[1]
    assert len(sources()) == 4 and "Files passed over: 7 (6 made by facefit, 1 .txt)" in out
    facefit_command("run", study / "crops", study / "drawn.webp", "-o", "named.csv")
    assert sources("named.csv") == ["study/crops/a.JPG_0.png", "study/drawn.webp"]


def test_whatever_the_library_reads_the_command_reads(facefit_command, photo):
    Path("tapes").mkdir()
    write_clip("tapes/raw.h264", [head_of(photo)] * 2)
    tape = write_clip("tapes/dvd.vob", [head_of(photo)] * 2, codec="mpeg2video")
    shutil.copy(tape, "tapes/MOV001.MOD")
    assert (
        facefit_command(
            "run", "tapes", shutil.copy(tape, "film.dat"), shutil.copy(ASTRONAUT, "photo"), "-o", "out.csv"
        )[0]
        == 0
    )
    assert [row["face_id"] for row in rows_of("out.csv")] == ["0"] * 9


@posix
@pytest.mark.parametrize(
    "command", [["run", "-o", "out.csv", "--draw", "out"], ["crop", "-o", "out"], ["label", "-o", "out"]]
)
def test_no_entry_of_a_folder_stops_the_rest(facefit_command, command):
    Path("odd").mkdir()
    Path("odd/loop.jpg").symlink_to("loop.jpg")
    Path("odd/up").symlink_to(".")
    for name in ("pipe.jpg", "pipe.mp4", "pipe.gif"):
        os.mkfifo(f"odd/{name}")
    for name in ("n" * 249 + "1.jpg", "n" * 249 + "2.jpg", "é" * 125 + ".jfif"):
        Image.open(ASTRONAUT).save(f"odd/{name}", "JPEG", comment=name)
    code, _, err = facefit_command(command[0], "odd", *command[1:])
    named = sorted(line.split(": ")[1] for line in err.splitlines())
    assert code == 1 and named == ["odd/loop.jpg", "odd/pipe.gif", "odd/pipe.jpg", "odd/pipe.mp4"]
    assert len(list(Path("out").glob("*g"))) == 3
