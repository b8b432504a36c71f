"""One self-contained page: the table, the cumulative error curves, and each model's worst faces."""

import base64
import io
from html import escape
from itertools import cycle

import numpy as np
from PIL import ImageDraw

from facefit.evaluation.scores import FAILURE, Scores, summary
from facefit.geometry.placement import Placement
from facefit.io.datasets import Dataset
from facefit.io.images import read_picture
from facefit.io.outputs import SIGNATURE

HEAD = f'<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="{SIGNATURE}">\n'

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000")
_WORST, _THUMBNAIL = 10, 180
_STYLE = """
body { font: 15px system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em }
table { border-collapse: collapse } th, td { padding: .3em .8em; text-align: right; border-bottom: 1px solid #ddd }
figure { display: inline-block; width: 180px; margin: .4em; vertical-align: top }
figcaption { font-size: 12px; overflow-wrap: anywhere } svg { max-width: 640px; font-size: 13px }
"""


def report_page(all_scores: list[Scores], dataset: Dataset) -> str:
    title, rows = escape(f"facefit on {dataset.path.resolve().name}"), summary(all_scores, dataset)
    header = "".join(f"<th>{escape(name)}</th>" for name in rows[0])
    body = "".join("<tr>" + "".join(f"<td>{escape(cell)}</td>" for cell in row.values()) + "</tr>" for row in rows)
    worst = "".join(
        f"<h2>Worst faces: {escape(scores.name)}</h2><p>Labels are green, the fit red.</p>{_worst(scores, dataset)}"
        for scores in all_scores
    )
    return (
        f"{HEAD}<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1><table><tr>{header}</tr>{body}</table>"
        f"<h2>Cumulative error</h2>{_curves(all_scores)}{worst}"
    )


def _curves(all_scores: list[Scores]) -> str:
    limits, parts = np.linspace(0, FAILURE, 101), []
    for step in range(6):
        x, y = 50 + 110 * step, 310 - 60 * step
        parts.append(f'<path d="M{x} 10V310M50 {y}H600" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="328" text-anchor="middle">{FAILURE * step / 5:g}</text>')
        parts.append(f'<text x="44" y="{y + 4}" text-anchor="end">{20 * step}%</text>')
    for place, (scores, colour) in enumerate(zip(all_scores, cycle(_COLOURS))):
        shares = (scores.main_errors <= limits[:, None]).mean(1)
        line = " ".join(f"{50 + 5.5 * step:.1f},{310 - 300 * share:.1f}" for step, share in enumerate(shares))
        parts.append(f'<polyline points="{line}" fill="none" stroke="{colour}" stroke-width="2"/>')
        parts.append(
            f'<text x="590" y="{298 - 18 * place}" text-anchor="end" fill="{colour}">{escape(scores.name)}</text>'
        )
    label = f"Faces under each error, in percent of {list(all_scores[0].errors)[-1]}"
    return f'<svg viewBox="0 0 620 355">{"".join(parts)}<text x="325" y="350" text-anchor="middle">{label}</text></svg>'


def _worst(scores: Scores, dataset: Dataset) -> str:
    errors, figures = scores.main_errors, []
    for index in np.argsort(-errors)[: min(_WORST, np.count_nonzero(~np.isnan(errors)))]:
        truth, image = scores.truth[index], dataset.faces[index].image
        centre, axis = Placement.around(truth[~np.isnan(truth)], 0)
        side, corner = round(1.6 * axis.real) + 1, np.round(centre - 0.8 * axis.real * (1 + 1j))
        left, top = int(corner.real), int(corner.imag)
        picture = read_picture(image).crop((left, top, left + side, top + side)).resize((_THUMBNAIL, _THUMBNAIL))
        pen, jpeg = ImageDraw.Draw(picture), io.BytesIO()
        for points, colour in ((truth, "lime"), (scores.points[index], "red")):
            for point in (points[~np.isnan(points)] - corner + (0.5 + 0.5j)) * _THUMBNAIL / side:
                pen.ellipse((point.real - 1, point.imag - 1, point.real + 1, point.imag + 1), colour)
        picture.save(jpeg, "JPEG", quality=88, subsampling=0)
        figures.append(
            f'<figure><img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}">'
            f"<figcaption>{errors[index]:.1f}: {escape(image.name)}</figcaption></figure>"
        )
    return "".join(figures)
