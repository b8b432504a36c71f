"""The report on a comparison: its tables, its curves, and each model's worst mistakes."""

from collections.abc import Mapping
from html import escape
from pathlib import Path

import numpy as np

from facefit.datasets.dataset import Dataset
from facefit.evaluation.detection import DetectionEvaluation
from facefit.evaluation.figures import Evaluation
from facefit.evaluation.scores import FAILURE, Scores
from facefit.evaluation.summaries import detection_summaries, summaries
from facefit.runtime.kernel import Doubles
from facefit.visualization.page import chart, page, table, thumbnail

_WORST = 10
_MOST_FALSE = 0.5  # A photo, where the chart ends.


def report_page(results: Mapping[str, Evaluation], dataset: Dataset) -> str:
    all_scores = [each.scores for each in results.values()]
    overview, *details = (table(*summary) for summary in summaries(results))
    key = (
        f"<p>NME is the normalised mean error, in percent. AUC is the area under the curve below, "
        f"and a face has failed if it is missed or beyond {FAILURE:g} there. "
        "Time is the median time for a face on one thread. A figure after ± is half of a 95% interval.</p>"
    )
    measured = [scores for scores in all_scores if not np.isnan(scores.main_errors).all()]
    caption = f"Faces under each error, in {all_scores[0].main_unit}"
    curves = chart("Cumulative error", caption, FAILURE, {scores.name: _cumulative(scores) for scores in measured})
    return page(
        _title(dataset.path), "".join([overview, key, curves, *details, *(_worst(each, dataset) for each in measured)])
    )


def _title(dataset: Path) -> str:
    return f"facefit on {dataset.resolve().name}"


def _cumulative(scores: Scores) -> Doubles:
    outcomes = np.sort(scores.outcomes[~np.isnan(scores.outcomes)])
    return np.searchsorted(outcomes, np.linspace(0, FAILURE, 101), "right") / len(outcomes)


def _worst(scores: Scores, dataset: Dataset) -> str:
    errors, figures = scores.main_errors, []
    for index in np.argsort(-errors)[: min(_WORST, np.count_nonzero(~np.isnan(errors)))]:
        face, dots = dataset.faces[index], [(scores.truth[index], "lime"), (scores.predictions.points[index], "red")]
        figures.append(thumbnail(face.image, face.tight_box, dots, f"{errors[index]:.1f}: {face.image.name}"))
    return f"<h2>Worst faces: {escape(scores.name)}</h2><p>Labels are green, the fit red.</p>{''.join(figures)}"


def detection_page(results: Mapping[str, DetectionEvaluation], dataset: Path) -> str:
    parts = [table(*summary) for summary in detection_summaries(results)]
    parts.append("<p>AP is the average precision. A figure after ± is half of a 95% interval.</p>")
    limits = np.linspace(0, _MOST_FALSE, 251)
    curves = {name: np.array([*map(each.curve.recall_at, limits)]) for name, each in results.items() if each.faces}
    parts.append(chart("Faces found", "False positives a photo, as the threshold falls", _MOST_FALSE, curves))
    for name, each in results.items():
        for title, mistakes in ("Largest missed faces", each.missed), ("Surest false positives", each.false):
            figures = "".join(thumbnail(image, box, [], image.name) for image, box in mistakes[:_WORST])
            parts.append(f"<h2>{title}: {escape(name)}</h2>{figures or '<p>None.</p>'}")
    return page(_title(dataset), "".join(parts))
