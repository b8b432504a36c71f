"""The share of a job that goes into each table and into drawing.

A table's cost is that of the whole job with the analysis replayed from memory: rows, parts, joining
and the record. Drawing's is the time inside the drawing itself, without decoding or encoding pictures.
"""

import time
from pathlib import Path
from unittest.mock import patch

from common import cpu_ms, print_markdown
from timing import inputs

import facefit
from facefit.io.media import find_media
from facefit.studies import pictures, tasks
from facefit.studies.analysis import Settings, analyse, analyzer_for

TABLES = {
    "CSV": ("out.csv", "facefit"),
    "OpenFace CSV": ("out.csv", "openface"),
    "JSON Lines": ("out.jsonl", "facefit"),
    "Parquet": ("out.parquet", "facefit"),
}


def job_ms(source, table="out.csv", layout="facefit", draw=None, rounds=3):
    options = {"format": layout, "draw": draw, "workers": 1, "overwrite": True}
    return cpu_ms(lambda _: facefit.run(source, table, **options), range(rounds)).min()


def drawing_ms(source):
    spent, draw_on = [], pictures.draw_on

    def timed(*arguments, **options):
        begun = time.thread_time()
        canvas = draw_on(*arguments, **options)
        spent.append(time.thread_time() - begun)
        return canvas

    with patch.object(pictures, "draw_on", timed):
        job_ms(source, draw=Path("drawn"), rounds=1)
    return 1000 * sum(spent)


def shares(source):
    settings, known = Settings(), {}

    def analyse_all(_):
        known.update(
            {each.path: list(analyse(each, analyzer_for(settings), settings)) for each in find_media([source]).media}
        )

    analysis = cpu_ms(analyse_all, range(3)).min()
    with patch.object(tasks, "analyse", lambda media, *_, **__: known[media.path]):
        costs = [*(job_ms(source, *table) for table in TABLES.values()), drawing_ms(source)]
    return [analysis / 1000, *(f"{cost / (analysis + cost):.0%}" for cost in costs)]


def report(dlib, mediapipe):
    sources = {
        "A thousand small files": inputs.small_files(),
        "Crowds of 50": inputs.saved([inputs.crowd(50)], "crowds-for-tables", repeats=20),
        "640x480 video, one face": inputs.filmed(inputs.talking(300, inputs.VGA), "vga.mp4", repeats=4),
        "1080p video, five people": inputs.filmed(inputs.five_people(), "five-for-tables.mp4"),
    }
    header = ["", "Analysis, seconds", *TABLES, "Drawing"]
    print_markdown(header, ([name, *shares(source)] for name, source in sources.items()))
