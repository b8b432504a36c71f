"""`facefit crop` and `facefit label`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Option

import facefit
from facefit.cli import options
from facefit.cli.terminal import print_passed_over
from facefit.visualization.crops import MAX_SIZE, Template


def crop(
    inputs: options.Inputs,
    output: options.Folder,
    template: Annotated[
        Template, Option(help="The whole head, or the five-point template for recognition.")
    ] = "portrait",
    size: Annotated[
        int | None, Option(min=1, max=MAX_SIZE, help="Pixels; 256 for portrait and 112 for arcface.")
    ] = None,
    model: options.Model = "default",
    detector: options.Detector = "default",
    max_faces: options.MaxFaces = None,
    min_face: options.MinFace = None,
    start: options.Start = None,
    end: options.End = None,
    workers: options.Workers = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write an upright, aligned picture of each face."""
    _report(output, facefit.crop(**locals(), progress=True))


def label(
    inputs: options.Inputs,
    output: options.Folder,
    model: options.Model = "accurate",
    detector: options.Detector = "default",
    format: Annotated[Literal["pts", "coco"], Option(help="A .pts file for each face, or COCO for CVAT.")] = "pts",
    every: Annotated[int, Option(min=1, help="In video, take one frame in this many.")] = 30,
    max_faces: options.MaxFaces = None,
    min_face: options.MinFace = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Save predictions as a dataset of crops and labels, to correct and then train on."""
    _report(output, facefit.label(**locals(), progress=True))


def _report(output: Path, summary: Any) -> None:
    print(f"Faces written to {output}: {len(summary.written)}")
    if summary.doubtful:
        print(f"Left out, with a confidence under 0.5: {summary.doubtful}")
    print_passed_over(summary.passed_over)
    if summary.errors:
        raise typer.Exit(1)
