"""Our own table, as spreadsheets and people save it again."""

import contextlib
import re
from pathlib import Path

import numpy as np
import pytest

import facefit
from facefit.datasets.predictions import read_predictions

pandas = pytest.importorskip("pandas")

CLEAN = """source,frame,time,face_id,pitch,yaw,roll,x_0,x_1,x_2,y_0,y_1,y_2,blink
é.jpg,0,0.000000,0,-12.22,3.50,1.53,115.985,1116.038,120.358,10.000,20.500,300.125,
b.mp4,1,0.040000,,,,,,,,,,,
b.mp4,2,0.080000,1,4.00,5.00,6.00,1.000,2.000,3.000,4.000,5.000,6.000,1
"""


def decimal_commas(text, delimiter=";", quote=""):
    return re.sub(r"(-?\d+)\.(\d+)", rf"{quote}\1,\2{quote}", text.replace(",", delimiter))


SAME = {
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", "),
    "decimal commas": decimal_commas(CLEAN),
    "decimal commas and tabs": decimal_commas(CLEAN, "\t"),
    "quoted decimal commas": decimal_commas(CLEAN, ",", '"'),
    "sep": "sep=;\n" + decimal_commas(CLEAN),
    "title": 'TableSpec 1; frame, by "frame",,,,\n\n' + CLEAN,
    "empty rows and columns": CLEAN.replace("\n", ",,\n") + ",,,,\n",
    "trimmed": re.sub(",+\n", "\n", CLEAN),
    "capitals": CLEAN.replace("source,frame", "Source,FRAME"),
    "NA": CLEAN.replace(",,,,,,,,,,,", ",NA" * 11).replace(",1\n", ",TRUE\n"),
    "pasted together": CLEAN.replace("b.mp4,1", CLEAN.splitlines()[0] + "\nb.mp4,1"),
}
REFUSED = {
    "UTF-8": [CLEAN.encode("cp1252"), CLEAN.encode("utf-16"), CLEAN.replace("é", "e").encode("utf-16-le")],
    "thousands separators": [
        CLEAN.replace("1116.038", '"1,116.038"'),
        CLEAN.replace("1116.038", '"1,116"'),
        CLEAN.replace(",", ";").replace("1116.038", "1.116.038"),
        decimal_commas(CLEAN).replace("1116,038", "1.116"),
    ],
    "line 2, column pitch": [CLEAN.replace("-12.22", "22. Dez"), CLEAN.replace("-12.22", "inf")],
    "more cells": [decimal_commas(CLEAN, ",")],
    "ends early": [CLEAN[:-20], CLEAN.replace("b.mp4,1", '"b.mp4,1')],
    "two columns named": [CLEAN.replace("yaw", "pitch")],
    "no header": [CLEAN.split("\n", 1)[1], ""],
}


def written(folder, content, name="table.csv"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(folder / name)


@pytest.mark.parametrize("form", SAME)
def test_a_table_saved_again_has_the_same_values(tmp_path, form):
    clean, saved = written(tmp_path, CLEAN, "clean.csv"), written(tmp_path, SAME[form])
    table = facefit.to_dataframe(saved)
    pandas.testing.assert_frame_equal(table, facefit.to_dataframe(clean))
    assert table.x_1[0] == 1116.038 and table.blink.tolist() == [pandas.NA, pandas.NA, True]
    first, second = read_predictions(saved)
    assert first.image == ("é.jpg",) and first.points[1] == 1116.038 + 20.5j and second.angles.tolist() == [4, 5, 6]


@pytest.mark.parametrize(
    ("cause", "content"), [(cause, each) for cause in REFUSED for each in REFUSED[cause]], ids=lambda _: ""
)
def test_an_unclear_table_is_refused_with_the_cause(tmp_path, cause, content):
    for read in (facefit.to_dataframe, read_predictions):
        with pytest.raises(facefit.DatasetError, match=rf"table\.csv.*{cause}"):
            read(written(tmp_path, content))


def test_a_users_own_columns_stay_and_long_tables_keep_their_order(tmp_path):
    rows = "".join(f"007,{frame},{'late' if frame > 2000 else ''}\n" for frame in range(2500))
    table = facefit.to_dataframe(written(tmp_path, "source,frame,note\n" + rows))
    assert table.frame.tolist() == list(range(2500)) and table.source[0] == "007" and table.note[2499] == "late"


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_a_mangled_table_gives_our_own_error_or_a_table(tmp_path, suffix):
    table, rng, path = facefit.to_dataframe(written(tmp_path, CLEAN)), np.random.default_rng(0), tmp_path / f"t{suffix}"
    writers = {".csv": table.to_csv, ".jsonl": lambda path: table.to_json(path, orient="records", lines=True)}
    writers.get(suffix, table.to_parquet)(path)
    pandas.testing.assert_frame_equal(facefit.to_dataframe(path), table)
    clean, accepted, pieces = path.read_bytes(), 0, [b"", b"\0", b"\xff", b"nan", b"1e999", b"-", b'"', b",", b"\n"]
    for _ in range(100):
        at = rng.integers(len(clean))
        path.write_bytes(clean[:at] + pieces[rng.integers(len(pieces))] + clean[at + rng.integers(6) :])
        with contextlib.suppress(facefit.DatasetError):
            accepted += len(facefit.to_dataframe(path)) > 0
    assert accepted < 90


def test_a_row_of_totals_is_not_taken_for_a_face(tmp_path):
    table = written(tmp_path, "source,frame,face_id,confidence\na.jpg,0,0,0.9\nb.jpg,0,0,0.8\nTotal,0,0,1.7\n")
    with pytest.raises(facefit.DatasetError, match="line 4, column confidence"):
        facefit.to_dataframe(table)
