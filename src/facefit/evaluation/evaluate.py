"""`facefit.evaluate`."""

import os
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from facefit.datasets.dataset import Dataset, read_dataset
from facefit.datasets.scenes import holds_only_boxes, read_scenes
from facefit.errors import FacefitError
from facefit.evaluation.detection import SMALLEST_COUNTED, DetectionEvaluation
from facefit.evaluation.figures import Evaluation, evaluations
from facefit.evaluation.finds import read_finds, run_detector
from facefit.evaluation.predicting import Boxes, match_predictions, run_model
from facefit.evaluation.report import detection_page, report_page
from facefit.evaluation.scores import compare
from facefit.io.outputs import PathLike, as_paths, check_replaceable, optional_path, owning, replacing
from facefit.models.loading import model_path
from facefit.runtime.progress import showing_progress
from facefit.visualization.page import is_own_page

_PAGE = "index.html"


def evaluate(
    dataset: PathLike,
    models: PathLike | Iterable[PathLike] | None = None,
    *,
    predictions: PathLike | Iterable[PathLike] | None = None,
    boxes: str = "dataset",
    min_face: float | None = None,
    report: PathLike | None = None,
    images: PathLike | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Evaluation] | dict[str, DetectionEvaluation]:
    """Compare models, and other tools' predictions, on labelled faces: their landmarks, or how many they find.

    Parameters
    ----------
    dataset
        A folder of images with .pts files, a CVAT export, or dlib XML, COCO JSON or a WFLW list.
        One with boxes and no points, such as a table, measures detection.
    models
        Bundled models' names and model files; by default "default", unless there are `predictions`.
    predictions
        Other tools' results: tables, label files or folders.
    boxes
        Where models' fits start: the "dataset"'s boxes, "tight" or "loose" ones, or the "detector"'s.
    min_face
        For detection: the width in pixels of the smallest face to look for and to count; by default 24.
    report
        A folder for index.html, with curves and the worst faces.
    images
        The folder that a label file's image names start from, if not its own.
    overwrite, progress
        As for `run`.

    Returns
    -------
    dict of str to Evaluation, or to DetectionEvaluation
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
            check_replaceable(Path(report, _PAGE), is_own_page, overwrite)
        path, folder = Path(dataset), optional_path(images)
        if holds_only_boxes(path):
            return _of_detection(path, folder, names, files, min_face, report)
        if min_face is not None:
            raise FacefitError("`min_face` works only with a dataset of boxes")
        return _of_landmarks(read_dataset(path, training=False, images=folder), names, files, Boxes(boxes), report)


def _of_landmarks(
    dataset: Dataset, models: list[str], files: list[Path], boxes: Boxes, report: PathLike | None
) -> dict[str, Evaluation]:
    stored = [match_predictions(file, dataset) for file in files]
    fitted = [run_model(name, dataset, boxes) for name in models]
    results = evaluations(compare(fitted + stored, dataset), dataset)
    if report:
        _write(report, report_page(results, dataset))
    return results


def _of_detection(
    dataset: Path,
    images: Path | None,
    models: list[str],
    files: list[Path],
    min_face: float | None,
    report: PathLike | None,
) -> dict[str, DetectionEvaluation]:
    scenes = read_scenes(dataset, images)
    stored = [read_finds(file, scenes, images or dataset.parent) for file in files]
    found = [run_detector(name, scenes, min_face) for name in models]
    results = {each.name: DetectionEvaluation.of(each, scenes, min_face or SMALLEST_COUNTED) for each in found + stored}
    if report:
        _write(report, detection_page(results, dataset))
    return results


def _write(report: PathLike, page: str) -> None:
    with replacing(Path(report, _PAGE)) as draft:
        draft.write_bytes(page.encode(errors="replace"))
