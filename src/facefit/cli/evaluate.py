"""`facefit eval`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from facefit.cli import options
from facefit.cli.terminal import print_table, share_bar
from facefit.errors import FacefitError
from facefit.evaluation.report import HEAD, report_page
from facefit.evaluation.scores import Boxes, score, summary
from facefit.io.datasets import read_dataset
from facefit.io.outputs import replacing


def evaluate(
    dataset: options.DatasetPath,
    model: Annotated[list[str] | None, Option(help="A bundled model or a model file; repeat it to compare.")] = None,
    boxes: Annotated[Boxes, Option(help="Where fits start.")] = Boxes.DATASET,
    report: Annotated[Path | None, Option(help="Write index.html, with curves and the worst faces, here.")] = None,
    images: options.Images = None,
    overwrite: options.Overwrite = False,
) -> None:
    """Measure models' landmark errors on labelled faces."""
    page, models = report and report / "index.html", model or ["default"]
    if page and page.exists() and not overwrite and not page.read_bytes().startswith(HEAD.encode()):
        raise FacefitError(f"{page}: exists, and facefit did not make it; pass --overwrite to replace it")
    labelled = read_dataset(dataset, training=False, images=images)
    with share_bar("Fitting") as advance:
        share = 1 / len(models) / len(labelled.faces)
        scores = [score(each, labelled, boxes, lambda: advance(share)) for each in models]
    print_table(summary(scores, labelled))
    if page:
        with replacing(page) as draft:
            draft.write_bytes(report_page(scores, labelled).encode(errors="replace"))
