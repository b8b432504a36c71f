"""One self-contained page: the tables, the cumulative error curves, and each model's worst faces."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle, product

import numpy as np
from PIL import ImageDraw

from facefit.datasets.dataset import Dataset
from facefit.evaluation.figures import Evaluation
from facefit.evaluation.scores import FAILURE, Scores
from facefit.evaluation.summaries import Summary, summaries
from facefit.geometry.similarity import Similarity
from facefit.io.images import read_pillow
from facefit.io.outputs import SIGNATURE

HEAD = f'<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="{SIGNATURE}">\n'

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000")
_STROKES = [
    f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
    for dashes, colour in product(("none", "7 4", "2 3"), _COLOURS)
]
_WORST, _THUMBNAIL = 10, 180
_STYLE = """
body { font: 15px system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em }
h1, h2, li, figcaption { overflow-wrap: anywhere } h2 { font-size: 1.15em; margin-top: 1.8em }
section { overflow-x: auto } table { padding-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3em .7em; text-align: right; padding-bottom: 1px solid #ddd } td { white-space: nowrap }
tr > :first-child { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 7em }
figure { display: inline-block; width: 180px; margin: .4em; vertical-align: top } figcaption { font-size: 12px }
.curves { display: flex; flex-wrap: wrap; gap: 1em } .curves > svg { flex: 0 1 640px; font-size: 13px }
ul { list-style: none; padding: 0; flex: 1 1 200px }
"""


def report_page(results: Mapping[str, Evaluation], dataset: Dataset) -> str:
    all_scores = [each.scores for each in results.values()]
    title = escape(f"facefit on {dataset.path.resolve().name}")
    overview, *details = map(_table, summaries(results))
    key = (
        f"<p>NME is the normalised mean error, in percent. AUC is the area under the curve below, "
        f"and a face has failed if it is missed or beyond {FAILURE:g} there. "
        "Time is the median time for a face on one thread. A figure after ± is half of a 95% interval.</p>"
    )
    measured = [scores for scores in all_scores if not np.isnan(scores.main_errors).all()]
    return (
        f'{HEAD}<meta name="viewport" content="width=device-width"><title>{title}</title><style>{_STYLE}</style>'
        f"<h1>{title}</h1>{overview}{key}{_curves(measured, all_scores[0].main_unit)}{''.join(details)}"
        + "".join(_worst(scores, dataset) for scores in measured)
    )


def _table(summary: Summary) -> str:
    header = "".join(f"<th>{escape(name)}</th>" for name in summary.rows[0])
    rows = ("".join(f"<td>{escape(cell)}</td>" for cell in row.values()) for row in summary.rows)
    body = "".join(f"<tr>{row}</tr>" for row in (header, *rows))
    return f"<h2>{escape(summary.title)}</h2><section><table>{body}</table></section>"


def _curves(all_scores: Sequence[Scores], unit: str) -> str:
    limits, parts, legend = np.linspace(0, FAILURE, 101), [], []
    for step in range(6):
        x, y = 50 + 110 * step, 310 - 60 * step
        parts.append(f'<path d="M{x} 10V310M50 {y}H600" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="328" text-anchor="middle">{FAILURE * step / 5:g}</text>')
        parts.append(f'<text x="44" y="{y + 4}" text-anchor="end">{20 * step}%</text>')
    for scores, stroke in zip(all_scores, cycle(_STROKES)):
        outcomes = np.sort(scores.outcomes[~np.isnan(scores.outcomes)])
        shares = np.searchsorted(outcomes, limits, "right") / len(outcomes)
        line = " ".join(f"{50 + 5.5 * step:.1f},{310 - 300 * share:.1f}" for step, share in enumerate(shares))
        parts.append(f'<polyline points="{line}" {stroke}><title>{escape(scores.name)}</title></polyline>')
        legend.append(f'<li><svg width="36" height="10"><path d="M0 5H30" {stroke}/></svg>{escape(scores.name)}</li>')
    parts.append(f'<text x="325" y="350" text-anchor="middle">Faces under each error, in {unit}</text>')
    chart = f'<svg viewBox="0 0 620 355">{"".join(parts)}</svg><ul>{"".join(legend)}</ul>'
    return f'<h2>Cumulative error</h2><div class="curves">{chart}</div>'


def _worst(scores: Scores, dataset: Dataset) -> str:
    errors, figures = scores.main_errors, []
    for index in np.argsort(-errors)[: min(_WORST, np.count_nonzero(~np.isnan(errors)))]:
        face = dataset.faces[index]
        centre, axis = Similarity.of_box(face.tight_box)
        side, corner = round(1.6 * axis.real) + 1, np.round(centre - 0.8 * axis.real * (1 + 1j))
        left, top = int(corner.real), int(corner.imag)
        picture = read_pillow(face.image).crop((left, top, left + side, top + side)).resize((_THUMBNAIL, _THUMBNAIL))
        pen, jpeg = ImageDraw.Draw(picture), io.BytesIO()
        for points, colour in ((scores.truth[index], "lime"), (scores.predictions.points[index], "red")):
            for point in (points[~np.isnan(points)] - corner + (0.5 + 0.5j)) * _THUMBNAIL / side:
                pen.ellipse((point.real - 1, point.imag - 1, point.real + 1, point.imag + 1), colour)
        picture.save(jpeg, "JPEG", quality=88, subsampling=0)
        figures.append(
            f'<figure><img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}">'
            f"<figcaption>{errors[index]:.1f}: {escape(face.image.name)}</figcaption></figure>"
        )
    return f"<h2>Worst faces: {escape(scores.name)}</h2><p>Labels are green, the fit red.</p>{''.join(figures)}"
