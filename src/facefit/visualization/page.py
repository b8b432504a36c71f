"""The parts of a self-contained report: tables, charts and thumbnails. All text is escaped."""

import base64
import io
from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle, product
from pathlib import Path

import numpy as np
from PIL import ImageDraw

from facefit.geometry.similarity import Points, Similarity
from facefit.io.images import ImageLike, read_pillow
from facefit.io.outputs import SIGNATURE
from facefit.runtime.kernel import Doubles

_HEAD = f'<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="{SIGNATURE}">\n'

_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000")
_STROKES = [
    f'fill="none" stroke="{colour}" stroke-width="2" stroke-dasharray="{dashes}"'
    for dashes, colour in product(("none", "7 4", "2 3"), _COLOURS)
]
_THUMBNAIL = 180
_STYLE = """
body { font: 15px system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em }
h1, h2, li, figcaption { overflow-wrap: anywhere } h2 { font-size: 1.15em; margin-top: 1.8em }
section { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .3em .7em; text-align: right; border-bottom: 1px solid #ddd } td { white-space: nowrap }
tr > :first-child { text-align: left; white-space: normal; overflow-wrap: anywhere; min-width: 7em }
figure { display: inline-block; width: 180px; margin: .4em; vertical-align: top } figcaption { font-size: 12px }
.curves { display: flex; flex-wrap: wrap; gap: 1em } .curves > svg { flex: 0 1 640px; font-size: 13px }
ul { list-style: none; padding: 0; flex: 1 1 200px }
"""


def is_own_page(path: Path) -> bool:
    return path.read_bytes().startswith(_HEAD.encode())


def page(title: str, body: str) -> str:
    title = escape(title)
    head = f'{_HEAD}<meta name="viewport" content="width=device-width"><title>{title}</title><style>{_STYLE}</style>'
    return f"{head}<h1>{title}</h1>{body}"


def table(title: str, rows: Sequence[Mapping[str, str]]) -> str:
    header = "".join(f"<th>{escape(name)}</th>" for name in rows[0])
    lines = ("".join(f"<td>{escape(cell)}</td>" for cell in row.values()) for row in rows)
    body = "".join(f"<tr>{row}</tr>" for row in (header, *lines))
    return f"<h2>{escape(title)}</h2><section><table>{body}</table></section>"


def chart(title: str, caption: str, limit: float, shares: Mapping[str, Doubles]) -> str:
    """A curve for each name, of shares from 0 to 1 at even steps from 0 to `limit`."""
    parts, legend = [], []
    for step in range(6):
        x, y = 50 + 110 * step, 310 - 60 * step
        parts.append(f'<path d="M{x} 10V310M50 {y}H600" stroke="#ddd"/>')
        parts.append(f'<text x="{x}" y="328" text-anchor="middle">{limit * step / 5:g}</text>')
        parts.append(f'<text x="44" y="{y + 4}" text-anchor="end">{20 * step}%</text>')
    for (name, curve), stroke in zip(shares.items(), cycle(_STROKES)):
        places = zip(np.linspace(50, 600, len(curve)), 310 - 300 * curve, strict=True)
        line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
        parts.append(f'<polyline points="{line}" {stroke}><title>{escape(name)}</title></polyline>')
        legend.append(f'<li><svg width="36" height="10"><path d="M0 5H30" {stroke}/></svg>{escape(name)}</li>')
    parts.append(f'<text x="325" y="350" text-anchor="middle">{escape(caption)}</text>')
    drawing = f'<svg viewBox="0 0 620 355">{"".join(parts)}</svg><ul>{"".join(legend)}</ul>'
    return f'<h2>{escape(title)}</h2><div class="curves">{drawing}</div>'


def thumbnail(image: ImageLike, box: Doubles, dots: Sequence[tuple[Points, str]], caption: str) -> str:
    """A box with its surroundings, and sets of points each in a colour."""
    centre, axis = Similarity.of_box(box)
    side, corner = round(1.6 * axis.real) + 1, np.round(centre - 0.8 * axis.real * (1 + 1j))
    left, top = int(corner.real), int(corner.imag)
    picture = read_pillow(image).crop((left, top, left + side, top + side)).resize((_THUMBNAIL, _THUMBNAIL))
    pen, jpeg = ImageDraw.Draw(picture), io.BytesIO()
    for points, colour in dots:
        for point in (points[~np.isnan(points)] - corner + (0.5 + 0.5j)) * _THUMBNAIL / side:
            pen.ellipse((point.real - 1, point.imag - 1, point.real + 1, point.imag + 1), colour)
    picture.save(jpeg, "JPEG", quality=88, subsampling=0)
    return (
        f'<figure><img alt="" src="data:image/jpeg;base64,{base64.b64encode(jpeg.getvalue()).decode()}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
    )
