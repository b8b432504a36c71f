"""`facefit crop` and `facefit label`."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from facefit.cli import options
from facefit.cli.terminal import complain, print_passed_over, share_bar
from facefit.cropping import MAX_SIZE, Template
from facefit.jobs.analysis import Settings
from facefit.jobs.exports import Export, LabelFormat, Listener, write_crops, write_labels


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
    max_faces: options.MaxFaces = None,
    min_face: options.MinFace = None,
    start: options.Start = None,
    end: options.End = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Write an upright, aligned picture of each face."""
    settings = Settings(model, None, max_faces, min_face, start, end)
    _export(output, partial(write_crops, inputs, output, settings, template, size, overwrite))


def label(
    inputs: options.Inputs,
    output: options.Folder,
    model: options.Model = "accurate",
    label_format: Annotated[
        LabelFormat, Option("--format", help="A .pts file for each face, or COCO for CVAT.")
    ] = "pts",
    every: Annotated[int, Option(min=1, help="In video, take one frame in this many.")] = 30,
    max_faces: options.MaxFaces = None,
    min_face: options.MinFace = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Save predictions as a dataset of crops and labels, to correct and then train on."""
    settings = Settings(model, None, max_faces, min_face)
    _export(output, partial(write_labels, inputs, output, settings, label_format, every, overwrite))


def _export(output: Path, write: Callable[[Listener], Export]) -> None:
    with share_bar("Writing faces") as advance:

        def listen(error: str | None, share: float) -> None:
            advance(share)
            if error:
                complain(error)

        export = write(listen)
    print(f"Faces written to {output}: {export.faces}")
    if export.doubtful:
        print(f"Left out, with a confidence under 0.5: {export.doubtful}")
    print_passed_over(export.passed_over)
    if export.errors:
        raise typer.Exit(1)
