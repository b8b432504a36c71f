import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import head_of, rows_of, scene, with_shut_eyes, write_clip

import facefit
from facefit.estimators.expression import ACTION_UNITS
from facefit.io.tables.formats import read_blocks, scanning

POINTS = range(0, 68, 8)


def recording(source="a.mp4", rate=30, seconds=20, face_id=0, **columns):
    """The rows of someone who sways a little. A column is a number, or a function of time."""
    times = np.arange(round(rate * seconds)) / rate
    usual = {"face_id": face_id, "confidence": 1, "pitch": 0, "yaw": lambda t: 3 * np.sin(t), "roll": 0, "blink": 0}
    usual |= {"mouth_openness": 0.1, "gaze_pitch": 0, "gaze_yaw": 0, "brightness": 120, "pixel_change": 1}
    usual |= dict.fromkeys(ACTION_UNITS, 0) | {f"{axis}_{point}": 2 * point for axis in "xy" for point in POINTS}
    table = {"frame": np.arange(len(times)), "time": times}
    table |= {
        name: value(times) if callable(value) else np.full(len(times), value)
        for name, value in (usual | columns).items()
    }
    cells = [["" if np.isnan(each) else f"{each:.6f}" for each in values * 1.0] for values in table.values()]
    return [{"source": source, **dict(zip(table, row, strict=True))} for row in zip(*cells, strict=True)]


def during(*spans, value=1.0, otherwise=0.0):
    return lambda t: np.where(sum((t >= start - 1e-9) & (t < end - 1e-9) for start, end in spans), value, otherwise)


def waves(start, cycles, hertz, degrees):
    return lambda t: degrees * np.sin(2 * np.pi * np.clip((t - start) * hertz, 0, cycles))


def write_table(rows, path="table.csv", **dialect):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0], **{"lineterminator": "\n", **dialect})
        writer.writeheader()
        writer.writerows(rows)
    return path


@pytest.fixture
def summarize(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(rows, **options):
        summary = facefit.summarize(write_table(rows), "out", **options)
        return summary, rows_of("out/people.csv"), rows_of("out/events.csv")

    return run


def test_measures_and_events_count_valid_time_only(summarize):
    rows = recording(
        blink=during((1, 1.2), (3, 3.1), (5, 7), (16, 16.2)),
        confidence=during((15, 20), value=0.2, otherwise=1),
        AU12=during((8, 11), (12, 12.1), (17, 20)),
        gaze_yaw=during((0, 3), value=30),
    )
    _, (person,), events = summarize(rows)
    wanted = {"time_in_view": 20, "valid_time": 15, "blinks": 2, "blink_rate": 8, "blink_duration": 0.15, "closures": 1}
    wanted |= {"smiling": 3.1 / 15, "looking_at_camera": 0.8, "nods": 0, "shakes": 0, "never_moves": 0, "AU01": 0}
    assert {name: float(person[name]) for name in wanted} == pytest.approx(wanted, abs=1e-3)
    assert float(person["head_speed"]) == pytest.approx(6 / np.pi, rel=0.05) and 5.5 < float(person["yaw_range"]) < 6
    assert [(each["event"], float(each["start"]), float(each["duration"])) for each in events] == [
        ("look_away", 0, 3), ("blink", 1, 0.2), ("blink", 3, 0.1), ("closure", 5, 2), ("smile", 8, 3),
    ]  # fmt: skip


def test_nods_and_shakes_are_told_from_turns_and_glances_at_any_frame_rate(summarize):
    def yaw(t):
        return 30 * np.tanh(4 * (t - 6)) + 15 * np.exp(-(((t - 9) / 0.25) ** 2)) + waves(12, 2, 2.5, 3)(t)

    def pitch(t):
        return waves(2, 2, 2, 3)(t) + waves(16, 0.5, 1.2, -6)(t) + waves(18, 1, 0.5, 8)(t)

    _, people, events = summarize(
        [row for rate in (15, 30, 60) for row in recording(str(rate), rate, pitch=pitch, yaw=yaw)]
    )
    assert [(each["event"], round(float(each["start"]))) for each in events] == [
        ("nod", 2),
        ("shake", 12),
        ("nod", 16),
    ] * 3
    speeds = [float(person["head_speed"]) for person in people]
    assert max(speeds) < 1.05 * min(speeds)


def test_a_head_that_lies_on_its_side_still_nods(summarize):
    _, _, events = summarize(recording(roll=90, yaw=waves(2, 2, 2, 4)))
    assert [each["event"] for each in events] == ["nod"]


def test_the_report_puts_each_planted_fault_first_with_its_reason(summarize):
    planted = {
        "dark": {"brightness": 12},
        "frozen": {"pixel_change": during((5, 9), value=0, otherwise=1)},
        "covered": {"blink": during((5, 10), value=np.nan)},
        "still": {"yaw": 4},
        "gaps": {"face_id": during((0, 8), value=np.nan)},
        "uncertain": {"confidence": 0.3},
        "small": {f"{axis}_{point}": point / 3 for axis in "xy" for point in POINTS},
    }
    good = recording("good") + recording("padded out", pixel_change=lambda t: np.rint(30 * t) % 3 == 0)
    summary, people, _ = summarize(good + [row for name, own in planted.items() for row in recording(name, **own)])
    assert summary.flagged == {name: [name] for name in planted} and not summary.notes
    assert re.findall(r'<a href="#file-\d+">(.*?)</a>', Path("out/report.html").read_text())[-2:] == [
        "good",
        "padded out",
    ]
    assert {each["source"]: float(each["valid_time"]) for each in people}["frozen"] == pytest.approx(16)


def test_windows_and_named_intervals_have_the_same_measures(summarize):
    rows = recording("s/p1.mp4", blink=during((1, 1.2), (9.9, 10.1), (12, 12.1))) + recording("s/p2.mp4", seconds=5)
    summarize(rows, window=10)
    assert [(each["start"], each["blinks"], each["valid_time"]) for each in rows_of("out/windows.csv")] == [
        ("0", "2", "10"), ("10", "1", "10"), ("0", "0", "5"),
    ]  # fmt: skip
    Path("parts.csv").write_text("﻿source;name;start;end\n;=rest;0;1,5\np1;task;9;30\np9;task;0;1\n", "utf-8")
    summary, _, _ = summarize(rows, intervals="parts.csv")
    assert [(each["name"], each["blinks"]) for each in rows_of("out/windows.csv")] == [
        ("'=rest", "1"),
        ("task", "2"),
        ("'=rest", "0"),
    ]
    assert "p9" in summary.notes[0]
    summarize(rows)
    assert not Path("out/windows.csv").exists()


def test_a_table_that_lacks_columns_gets_the_rest_and_a_line_naming_them(summarize):
    old = [
        {name: cell for name, cell in row.items() if not re.match("AU|gaze|bright|pixel", name)} for row in recording()
    ]
    summary, (person,), _ = summarize(old)
    assert person["smiling"] == person["looking_at_camera"] == "" and person["blinks"] == "0"
    assert all(word in summary.notes[0] for word in ("smiling", "looking_at_camera", "dark", "frozen"))


def test_a_table_saved_again_gives_the_same_summary(summarize, monkeypatch):
    rows = recording('a, "b".mp4', blink=during((1, 1.2))) + recording("new\nline.mp4", seconds=3) + recording("c.mp4")
    monkeypatch.setattr(scanning, "_CHUNK", 50_000)  # So that the odd name comes after some chunks.
    _, *plain = summarize(rows)
    facefit.summarize(
        write_table(rows[599::-1] + rows[600:], "excel.csv", delimiter=";", lineterminator="\r\n"), "again"
    )
    assert [rows_of("again/people.csv"), rows_of("again/events.csv")] == plain and len(plain[0]) == 3


def test_the_quick_reader_agrees_with_the_careful_one(tmp_path, monkeypatch):
    def read(wanted):
        try:
            blocks = list(read_blocks(path, ["source", "frame"], wanted))
            rows = [zip(each.cells("source"), each.numbers("time"), each.numbers("b"), strict=True) for each in blocks]
            return [repr(row) for own in rows for row in own]
        except facefit.DatasetError:
            return None

    rng, agreed = np.random.default_rng(0), 0
    monkeypatch.setattr(scanning, "_CHUNK", 300)
    numbers = [[int(rng.integers(9)), round(rng.normal(), 3), None, -2.5] for _ in range(30)]
    rows = [dict(zip(("source", "frame", "time", "a", "b"), ['x,"y\\', *each], strict=True)) for each in numbers]
    originals = {
        ".csv": Path(write_table(rows, tmp_path / "a.csv")).read_bytes(),
        ".jsonl": "".join(json.dumps(row, separators=",:") + "\n" for row in rows).encode(),
    }
    for suffix, original in [*originals.items()] * 150:
        path, text = tmp_path / f"table{suffix}", bytearray(original)
        text[rng.integers(30, len(text))] = rng.choice(list(b'019,."-n\ne '))
        path.write_bytes(text)
        if careful := read(()):
            assert read(["source", "time", "b"]) == careful, text
            agreed += 1
    assert agreed > 50


def test_bad_input_is_named_and_costs_nothing(summarize):
    summarize(recording())
    before = Path("out/people.csv").read_bytes()
    for rows, options, cause in (
        (recording("a") + recording("b") + recording("a"), {}, "sort the table by source"),
        ([{"source": "a", "frame": 0}], {}, "no column"),
        (recording(), {"window": 0}, "window"),
    ):
        with pytest.raises(facefit.FacefitError, match=cause):
            summarize(rows, **options)
    assert Path("out/people.csv").read_bytes() == before
    Path("out/events.csv").write_text("my own notes")
    with pytest.raises(facefit.FacefitError, match="overwrite"):
        summarize(recording())


def test_names_stay_text(summarize):
    summarize(recording("<script>alert(1)</script>.mp4", yaw=0) + recording("=cmd().mp4"))
    assert (
        "<script" not in Path("out/report.html").read_text()
        and rows_of("out/people.csv")[1]["source"] == "./=cmd().mp4"
    )


@pytest.mark.parametrize("table", ["t.csv", "t.jsonl", "t.parquet", "t/", "openface.csv"])
def test_two_commands_take_a_folder_to_its_measures(facefit_command, analyzer, photo, table):
    if table.endswith("parquet"):
        pytest.importorskip("pyarrow")
    head = np.asarray(Image.fromarray(head_of(photo)).convert("L").convert("RGB"))
    shut = with_shut_eyes(head, analyzer(head)[0])
    Path("study").mkdir()
    write_clip(
        "study/p1.mp4", [scene((shut if 10 <= step < 14 else head, step, 9), size=(220, 240)) for step in range(30)]
    )
    Path("study/broken.mp4").write_text("no video")
    facefit_command("run", "study", "-o", table, "--format", "openface" if "openface" in table else "facefit")
    code, out, _ = facefit_command("summarize", table, "-o", "summary")
    (person,), page = rows_of("summary/people.csv"), Path("summary/report.html").read_text("utf-8")
    assert code == 0 and re.search(r"study/broken.mp4 +error", out) and "p1" not in out
    assert (person["source"], person["blinks"], person["smiling"], person["looking_at_camera"]) == (
        "study/p1.mp4",
        "1",
        "1",
        "1",
    )
    assert facefit.__version__ in page and "10.1117" in page and "<img" not in page and "http" not in page
    facefit_command("summarize", table, "-o", "summary", "--thumbnails")
    assert Path("summary/report.html").read_text("utf-8").count("<img") == 1
