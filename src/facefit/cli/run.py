"""`facefit run`."""

import csv
import sys
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

import facefit
from facefit.cli import options
from facefit.cli.terminal import MOST_LISTED, print_passed_over, print_table
from facefit.io.outputs import is_stream
from facefit.io.tables.formats import FORMATS
from facefit.io.tables.layouts import LAYOUTS
from facefit.io.tables.record import Report
from facefit.pipeline.strategies import STRATEGIES

_ENOUGH_COVERAGE = 0.9


def run(
    inputs: options.Inputs,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="PATH",
            help=f"The table: {', '.join(FORMATS)}; or FOLDER/, for a CSV of each input. Without it, CSV is printed.",
        ),
    ] = None,
    draw: Annotated[Path | None, Option(help="Draw the results: into a picture, an .mp4, or a folder.")] = None,
    mesh: Annotated[bool, Option("--mesh", help="Draw the head mesh too.")] = False,
    blank: Annotated[bool, Option("--blank", help="Draw on a plain background, with no pixel of the source.")] = False,
    plot: Annotated[Path | None, Option(help="Plot each video's results: into a .png, or a folder.")] = None,
    model: options.Model = "default",
    detector: options.Detector = "default",
    format: Annotated[str, Option(help=f"The table's columns: {', '.join(LAYOUTS)}.")] = "facefit",
    estimate: Annotated[
        list[str] | None, Option(help="gaze, expression, quality or none; by default all. Can be repeated.")
    ] = None,
    fps: Annotated[float | None, Option(help="Take each folder of stills as one video, at this frame rate.")] = None,
    fov: Annotated[float | None, Option(help="The camera's horizontal field of view, in degrees.")] = None,
    camera: Annotated[
        tuple[float, float, float, float] | None, Option(metavar="FX FY CX CY", help="The camera, in pixels.")
    ] = None,
    max_faces: options.MaxFaces = None,
    min_face: options.MinFace = None,
    region: Annotated[
        tuple[float, float, float, float] | None,
        Option(metavar="X0 Y0 X1 Y1", help="Keep only faces there: in pixels, or in shares of the frame from 0 to 1."),
    ] = None,
    start: options.Start = None,
    end: options.End = None,
    strategy: Annotated[str, Option(help=f"How each frame's fit starts: {', '.join(STRATEGIES)}.")] = "landmarks",
    smooth: Annotated[bool, Option(help="Filter the landmarks over time.")] = True,
    adapt: Annotated[bool, Option(help="Learn each person's 3D shape.")] = True,
    workers: options.Workers = None,
    cluster: Annotated[str | None, Option(help="The address of a Dask scheduler to run on.")] = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write a row for each face in photos and videos. A stopped run resumes when it is repeated."""
    given: Any = locals() | {"output": output or sys.stdout.buffer, "camera": camera and facefit.Camera(*camera)}
    summary = facefit.run(**given, progress=True)
    if output and not is_stream(table := Path(output)):
        if (
            table.suffix.lower() == ".csv"
            and table.is_file()
            and format == "facefit"
            and sum(each.frames for each in summary.files) == 1
        ):
            _show_faces(table)
        _show_files(summary.files)
        print_passed_over(summary.passed_over)
    if summary.errors:
        raise typer.Exit(1)


def _show_faces(table: Path) -> None:
    with table.open(newline="", encoding="utf-8") as file:
        rows = [row for row in islice(csv.DictReader(file), MOST_LISTED) if row["face_id"]]
    if rows:
        print_table([{name: row[name] for name in ("face_id", "confidence", "pitch", "yaw", "roll")} for row in rows])
        print()


def _show_files(reports: list[Report]) -> None:
    doubtful = [each for each in reports if each.error or each.notes or each.coverage < _ENOUGH_COVERAGE]
    rows = []
    for each in sorted(doubtful, key=lambda each: (not each.error, each.coverage))[:MOST_LISTED]:
        row = {"needs attention": each.source, "frames": str(each.frames), "with a face": f"{each.coverage:.0%}"}
        rows.append(
            {**row, "people": str(each.faces), "": "failed" if each.error else "its clock jumps" * bool(each.notes)}
        )
    if rows:
        print_table(rows)
        print(
            f"...and {len(doubtful) - len(rows)} more, which the record lists.\n" if len(doubtful) > len(rows) else ""
        )
    people = sum(each.faces for each in reports)
    print(f"Files: {len(reports)}, of which {len(doubtful)} need attention. People, counted in each file: {people}.")
