"""`facefit run`."""

import csv
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from facefit.cli import options
from facefit.cli.terminal import complain, print_passed_over, print_table, share_bar
from facefit.io.tables.formats import FORMATS
from facefit.io.tables.layouts import LAYOUTS
from facefit.io.tables.record import Record, Report
from facefit.jobs.analysis import Settings
from facefit.jobs.job import Job

_LISTED = 20


def run(
    inputs: options.Inputs,
    output: Annotated[
        Path | None, Option("--output", "-o", help=f"The table: {', '.join(FORMATS)}. Without it, CSV is printed.")
    ] = None,
    draw: Annotated[Path | None, Option(help="Draw the results: into a picture, an .mp4, or a folder.")] = None,
    plot: Annotated[Path | None, Option(help="Plot each video's pose and openness: into a .png, or a folder.")] = None,
    model: options.Model = "default",
    layout: Annotated[str, Option("--format", help=f"The table's columns: {' or '.join(LAYOUTS)}.")] = "facefit",
    fov: Annotated[float | None, Option(help="The camera's horizontal field of view, in degrees.")] = None,
    max_faces: options.MaxFaces = None,
    min_face: options.MinFace = None,
    start: options.Start = None,
    end: options.End = None,
    workers: Annotated[int | None, Option(help="How many cores to use; by default, all.")] = None,
    cluster: Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a row for each face in photos and videos. A stopped run resumes when it is repeated."""
    settings = Settings(model, fov, max_faces, min_face, start, end, layout)
    job = Job(inputs, settings, draw, plot, workers, cluster, overwrite)
    with share_bar("Finding faces") as advance:

        def listen(report: Report, share: float) -> None:
            advance(share)
            if report.error:
                complain(report.error)

        reports, passed_over = job.save(output, listen) if output else job.stream(sys.stdout.buffer, listen)
    if output and output.is_file():
        if output.suffix.lower() == ".csv" and layout == "facefit" and sum(each.frames for each in reports) == 1:
            _show_faces(output)
        _show_coverage(reports, output)
        print_passed_over(passed_over)
    if any(report.error for report in reports):
        raise typer.Exit(1)


def _show_faces(table: Path) -> None:
    with table.open(newline="", encoding="utf-8") as file:
        rows = [row for row in islice(csv.DictReader(file), _LISTED) if row["face_id"]]
    if rows:
        print_table([{name: row[name] for name in ("face_id", "confidence", "pitch", "yaw", "roll")} for row in rows])
        print()


def _show_coverage(reports: list[Report], table: Path) -> None:
    listed = reports if len(reports) <= _LISTED else sorted(reports, key=lambda each: each.coverage)[:_LISTED]
    print_table(
        [
            {
                "file": each.source,
                "frames": str(each.frames),
                "with a face": f"{each.coverage:.0%}",
                "faces": str(each.faces),
                "": "failed" if each.error else "its clock jumps" if each.notes else "",
            }
            for each in listed
        ]
    )
    if len(reports) > _LISTED:
        seen, failed = sum(each.faces > 0 for each in reports), sum(bool(each.error) for each in reports)
        print(f"\nThese have the least coverage of {len(reports)} files: {seen} have a face, and {failed} failed.")
        print(f"Every file is listed in {Record.path_for(table)}")
