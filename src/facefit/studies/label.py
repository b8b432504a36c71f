"""`facefit.label`."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from facefit.datasets.formats.cvat import CocoWriter
from facefit.datasets.formats.pts import PtsWriter
from facefit.errors import FacefitError
from facefit.geometry.similarity import as_points
from facefit.imaging.crops import plain_crop
from facefit.io.media import Media
from facefit.io.outputs import PathLike, owning, replacing
from facefit.io.pictures import check_picture
from facefit.models.loading import ModelName
from facefit.results import GOOD_FIT
from facefit.runtime.progress import showing_progress
from facefit.studies.analysis import Settings
from facefit.studies.exports import Export, ExportSummary

LabelFormat = Literal["pts", "coco"]

_WRITERS: dict[str, type[PtsWriter | CocoWriter]] = {"pts": PtsWriter, "coco": CocoWriter}
_MARGIN = 0.6  # Face sizes kept on each side of a labelled face.
_LEDGER = ".facefit-labelled"  # The inputs that are done, so that a face which a person has deleted stays deleted.


def label(
    inputs: PathLike | Iterable[PathLike],
    output: PathLike,
    *,
    model: ModelName = "accurate",
    detector: ModelName = "default",
    format: LabelFormat = "pts",
    every: int = 30,
    max_faces: int | None = None,
    min_face: float | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> ExportSummary:
    """Save a model's fits as a dataset of unscaled crops, to correct and then train on.

    Labels that are already there may have been corrected, so a repeated call adds only the new inputs.

    Parameters
    ----------
    inputs
        Photos, videos and folders of them: one path, or several.
    output
        The dataset's folder.
    format
        "pts" for a file beside each crop, or "coco" for COCO keypoints as CVAT imports them.
    every
        In video, take one frame in this many.
    model, detector, max_faces, min_face, overwrite, progress
        As for `run`.

    Returns
    -------
    ExportSummary
        The crops written, and any errors.
    """

    def write(media: Media, digest: str) -> None:
        entry = f"{digest} {format} {every if media.is_video else 1}"
        for face, image, path in (
            () if entry in earlier and not overwrite else export.faces(media, writer.images, every)
        ):
            if face.confidence < GOOD_FIT:
                export.summary.doubtful += 1
                continue
            if not overwrite:
                check_picture(path, lambda origin: origin in (digest, ""))
            if overwrite or not writer.has(path):
                cut, corner = plain_crop(image, as_points(face.landmarks), _MARGIN)
                export.save(cut, path, digest)
                writer.put(path, cut.size, as_points(face.landmarks) - corner)
        done.add(entry)

    if format not in _WRITERS or every < 1:
        raise FacefitError(f"`format` must be {' or '.join(_WRITERS)}, and `every` at least 1")
    folder, ledger = Path(output), Path(output, _LEDGER)
    settings = Settings(
        os.fspath(model), estimate=(), max_faces=max_faces, min_face=min_face, detector=os.fspath(detector)
    )
    export = Export(inputs, folder, settings)
    with owning(folder, is_folder=True), showing_progress(progress):
        writer = _WRITERS[format](folder, export.analyzer.pose_solver.shape)
        earlier, done = set(ledger.read_text().splitlines() if ledger.exists() else ()), set[str]()
        try:
            return export.each_file(write)
        finally:
            writer.finish()
            with replacing(ledger) as draft:
                draft.write_text("\n".join(sorted(earlier | done)))
