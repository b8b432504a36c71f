"""`facefit.evaluate`."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from facefit.datasets.dataset import read_dataset
from facefit.errors import FacefitError
from facefit.evaluation.figures import Evaluation, evaluations
from facefit.evaluation.predicting import Boxes, match_predictions, run_model
from facefit.evaluation.report import HEAD, report_page
from facefit.evaluation.scores import compare
from facefit.io.outputs import PathLike, as_paths, check_replaceable, optional_path, owning, replacing
from facefit.models.loading import model_path
from facefit.runtime.progress import showing_progress

_PAGE = "index.html"


def evaluate(
    dataset: PathLike,
    models: PathLike | Iterable[PathLike] | None = None,
    *,
    predictions: PathLike | Iterable[PathLike] | None = None,
    boxes: str = "dataset",
    report: PathLike | None = None,
    images: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Evaluation]:
    """Compare models, and other tools' predictions, on labelled faces.

    Parameters
    ----------
    dataset
        A folder of images with .pts files, a CVAT export, or dlib XML, COCO JSON or a WFLW list.
    models
        Bundled models' names and model files; by default "default", unless there are `predictions`.
    predictions
        Other tools' results: tables, label files or folders.
    boxes
        Where models' fits start: the "dataset"'s boxes, "tight" or "loose" ones, or the "detector"'s.
    report
        A folder for index.html, with curves and the worst faces.
    images
        The folder that a label file's image names start from, if not its own.
    overwrite, progress
        As for `run`.

    Returns
    -------
    dict of str to Evaluation
        By the name of each model or file, in the order given.
    """
    if boxes not in list(Boxes):
        raise FacefitError(f"`boxes` must be one of {', '.join(Boxes)}")
    files = as_paths(predictions or [])
    given = [models] if isinstance(models, str | os.PathLike) else models or ([] if files else ["default"])
    names = [os.fspath(each) for each in given]
    for name in names:
        model_path(name)  # A mistyped last name should not wait for the others to run.
    with owning(Path(report), is_folder=True) if report else nullcontext(), showing_progress(progress):
        if report:
            check_replaceable(Path(report, _PAGE), lambda page: page.read_bytes().startswith(HEAD.encode()), overwrite)
        labelled = read_dataset(Path(dataset), training=False, images=optional_path(images))
        stored = [match_predictions(file, labelled) for file in files]
        fitted = [run_model(name, labelled, Boxes(boxes)) for name in names]
        results = evaluations(compare(fitted + stored, labelled), labelled)
        if report:
            with replacing(Path(report, _PAGE)) as draft:
                draft.write_bytes(report_page(results, labelled).encode(errors="replace"))
    return results
