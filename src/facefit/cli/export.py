"""`facefit crop` and `facefit label`."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from facefit.cli import options
from facefit.cli.terminal import complain, share_bar
from facefit.cropping import MAX_SIZE, Template
from facefit.errors import ImageError, VideoError
from facefit.jobs.analysis import Settings
from facefit.jobs.exports import write_crops, write_labels
from facefit.jobs.inputs import Media, find_media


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
    _export(inputs, output, lambda media: write_crops(media, settings, output, template, size, overwrite))


def label(
    inputs: options.Inputs,
    output: options.Folder,
    model: options.Model = "accurate",
    every: Annotated[int, Option(min=1, help="In video, take one frame in this many.")] = 30,
    max_faces: options.MaxFaces = None,
    min_face: options.MinFace = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Save predictions as a dataset of crops and .pts files, to correct and then train on."""
    settings = Settings(model, None, max_faces, min_face)
    _export(inputs, output, lambda media: write_labels(media, settings, output, every, overwrite))


def _export(inputs: list[Path], output: Path, write: Callable[[Media], int]) -> None:
    found, faces, failed = find_media(inputs, [output]), 0, False
    with share_bar("Writing faces") as advance:
        for media in found:
            try:
                faces += write(media)
            except (ImageError, VideoError) as error:
                complain(media.as_named(error))
                failed = True
            advance(1 / len(found))
    print(f"Faces written to {output}: {faces}")
    if failed:
        raise typer.Exit(1)
