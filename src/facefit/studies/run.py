"""`facefit.run`."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from facefit.errors import FacefitError
from facefit.estimators import ALWAYS, ESTIMATORS
from facefit.geometry.camera import Camera, FieldOfView
from facefit.io.outputs import PathLike, as_paths, optional_path
from facefit.models.loading import ModelName
from facefit.pipeline.finder import Region
from facefit.runtime.progress import showing_progress
from facefit.studies.analysis import Settings
from facefit.studies.job import Job, RunSummary
from facefit.studies.pictures import Style


def run(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike | BinaryIO,
    *,
    draw: PathLike | None = None,
    mesh: bool = False,
    blank: bool = False,
    plot: PathLike | None = None,
    model: ModelName = "default",
    detector: ModelName = "default",
    format: str = "facefit",
    estimate: Iterable[str] | None = None,
    fps: float | None = None,
    fov: float | None = None,
    camera: Camera | FieldOfView | None = None,
    max_faces: int | None = None,
    min_face: float | None = None,
    region: Region | None = None,
    start: float | None = None,
    end: float | None = None,
    strategy: str = "landmarks",
    smooth: bool = True,
    adapt: bool = True,
    workers: int | None = None,
    cluster: str | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> RunSummary:
    """Write a table with a row for each face in photos and videos. A stopped run resumes when it is repeated.

    A bad file raises nothing: it is logged and listed in the result, and the rest go on.

    Parameters
    ----------
    inputs
        Photos, videos and folders of them: one path, or several.
    output
        The table, whose name ends in .csv, .jsonl or .parquet; a folder, which exists or ends in a slash, for a CSV
        of each input; or a binary stream, for CSV.
    draw, plot
        Where to draw the results, and to plot each video's: a file for one input, or a folder.
    mesh, blank
        Whether drawings show the head mesh; and whether they are on a plain background, with no pixel of the source.
    model, camera, max_faces, min_face, region
        As for `Analyzer`.
    detector
        The file of a detector that you trained.
    format
        The table's columns: "facefit", "openface" or "openface-windows".
    estimate
        The estimators to run beside openness and blinks, such as "gaze" and "expression": by default all, or "none".
    fps
        If given, each folder's photos are the frames of one video, at so many a second.
    fov, start, end, strategy, smooth, adapt
        As for `track`.
    workers
        How many cores to use; by default, all.
    cluster
        The address of a Dask scheduler to run on.
    overwrite
        Whether to replace outputs that are in the way.
    progress
        Whether to show a progress bar.

    Returns
    -------
    RunSummary
        What became of each file. `to_dataframe` reads the table itself.
    """
    names = ESTIMATORS if estimate is None else [estimate] if isinstance(estimate, str) else estimate
    named = {*names} - {*ALWAYS, "none"}
    further = None if named == ESTIMATORS.keys() - ALWAYS else tuple(sorted(named))
    settings = Settings(os.fspath(model), fov, camera, max_faces, min_face, region, start, end)
    settings = replace(settings, estimate=further, layout=format, fps=fps)
    settings = replace(settings, detector=os.fspath(detector), strategy=strategy, smooth=smooth, adapt=adapt)
    if (mesh or blank) and draw is None:
        raise FacefitError("`mesh` and `blank` change what `draw` shows, so they need it")
    pictures = optional_path(draw), optional_path(plot)
    job = Job(as_paths(inputs), settings, *pictures, workers, cluster, overwrite, Style(mesh, blank))
    with showing_progress(progress):
        if not isinstance(output, str | os.PathLike):
            return job.stream(output)
        is_folder = os.fspath(output).endswith(("/", os.sep)) or Path(output).is_dir()
        return job.save_each(Path(output)) if is_folder else job.save(Path(output))
