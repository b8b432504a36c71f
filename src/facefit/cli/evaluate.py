"""`facefit eval`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

import facefit
from facefit.cli import options
from facefit.cli.terminal import print_table
lazy from facefit.evaluation.detection import DetectionEvaluation
lazy from facefit.evaluation.summaries import detection_summaries, summaries


def evaluate(
    dataset: options.DatasetPath,
    models: Annotated[
        list[str] | None, Option("--model", help="A bundled model or a model file; repeat it to compare.")
    ] = None,
    predictions: Annotated[
        list[Path] | None, Option(help="Another tool's results: a table, a label file or a folder. Can be repeated.")
    ] = None,
    boxes: Annotated[
        Literal["dataset", "tight", "loose", "detector"], Option(help="Where models' fits start.")
    ] = "dataset",
    min_face: Annotated[
        float | None, Option(help="For boxes: the width in pixels of the smallest face to look for and to count.")
    ] = None,
    report: Annotated[Path | None, Option(help="Write index.html, with curves and the worst faces, here.")] = None,
    images: options.Images = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compare models, and other tools' predictions, on labelled landmarks or boxes."""
    results: Any = facefit.evaluate(**locals(), progress=True)
    is_detection = isinstance(next(iter(results.values())), DetectionEvaluation)
    overview, *details = detection_summaries(results) if is_detection else summaries(results)
    print_table(overview.rows)
    for title, rows in details:
        print(f"\n{title}")
        print_table(rows)
