"""`facefit.crop`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from facefit.io.media import Media
from facefit.io.outputs import PathLike, owning
from facefit.io.pictures import check_picture
from facefit.models.loading import ModelName
from facefit.runtime.cores import check_workers
from facefit.runtime.progress import showing_progress
from facefit.studies.analysis import Settings
from facefit.studies.exports import Export, ExportSummary
from facefit.visualization.crops import Template, check_crop, crop_faces


def crop_files(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    template: Template = "portrait",
    size: int | None = None,
    *,
    model: ModelName = "default",
    detector: ModelName = "default",
    max_faces: int | None = None,
    min_face: float | None = None,
    start: float | None = None,
    end: float | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> ExportSummary:
    """Write an upright, aligned picture of each face in photos and videos.

    Parameters
    ----------
    inputs
        Photos, videos and folders of them: one path, or several.
    output
        The folder to write into.
    template, size
        As for cutting faces out of one image.
    model, detector, max_faces, min_face, start, end, workers, overwrite, progress
        As for `run`.

    Returns
    -------
    ExportSummary
        The pictures written, and any errors.
    """

    def write(media: Media, digest: str) -> None:
        for face, image, path in export.faces(media, folder):
            if not overwrite:
                check_picture(path, lambda origin: origin == digest)
            export.save(crop_faces(image, [face], template, size)[0], path, digest)

    check_workers(workers)
    folder = Path(output)
    settings = Settings(os.fspath(model), estimate=(), max_faces=max_faces, min_face=min_face, start=start, end=end)
    export = Export(inputs, folder, replace(settings, detector=os.fspath(detector)))
    check_crop(template, size, export.analyzer.scheme)
    with owning(folder, is_folder=True), showing_progress(progress):
        return export.each_file(write, workers)


def crop(*arguments: Any, **options: Any) -> Any:
    """`crop(image, faces, ...)` is `crop_faces`, and `crop(inputs, folder, ...)` is `crop_files`, the command."""
    is_command = "output" in options or (len(arguments) > 1 and isinstance(arguments[1], str | os.PathLike))
    return crop_files(*arguments, **options) if is_command else crop_faces(*arguments, **options)
