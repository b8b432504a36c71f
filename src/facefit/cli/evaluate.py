"""`facefit eval`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Option

from facefit.cli import options
from facefit.cli.terminal import print_table, share_bar
from facefit.errors import FacefitError
from facefit.evaluation.answers import Boxes, read_answers, run_model
from facefit.io.datasets import read_dataset
from facefit.io.outputs import owning, replacing
from facefit.loading import model_path


def evaluate(
    dataset: options.DatasetPath,
    model: Annotated[list[str] | None, Option(help="A bundled model or a model file; repeat it to compare.")] = None,
    predictions: Annotated[
        list[Path] | None, Option(help="Another tool's results: a table, a label file or a folder. Can be repeated.")
    ] = None,
    boxes: Annotated[Boxes, Option(help="Where models' fits start.")] = Boxes.DATASET,
    report: Annotated[Path | None, Option(help="Write index.html, with curves and the worst faces, here.")] = None,
    images: options.Images = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Compare models, and other tools' predictions, on labelled faces."""
    from facefit.evaluation.report import HEAD, report_page
    from facefit.evaluation.scores import compare
    from facefit.evaluation.summaries import summaries

    page, models = report and report / "index.html", model or ([] if predictions else ["default"])
    with owning(report, is_folder=True) if report else nullcontext():
        if page and page.exists() and not overwrite and not page.read_bytes().startswith(HEAD.encode()):
            raise FacefitError(f"{page}: exists, and facefit did not make it; pass --overwrite to replace it")
        for each in models:
            model_path(each)  # A mistyped last name should not wait for the others to run.
        labelled = read_dataset(dataset, training=False, images=images)
        stored = [read_answers(path, labelled) for path in predictions or []]
        with share_bar("Fitting") as advance:
            work = len(models) * len(labelled.faces)
            fitted = [run_model(each, labelled, boxes, lambda faces: advance(faces / work)) for each in models]
        scores = compare(fitted + stored, labelled)
        overview, *details = summaries(scores, labelled)
        print_table(overview.rows)
        for title, rows in details:
            print(f"\n{title}")
            print_table(rows)
        if page:
            with replacing(page) as draft:
                draft.write_bytes(report_page(scores, labelled).encode(errors="replace"))
