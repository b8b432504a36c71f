"""The page that ranks a study's recordings, with each person's timeline and a paragraph on the methods."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

import numpy as np

from facefit.io.tables.record import Record
from facefit.studies.summary.people import AT_CAMERA, LONGEST_BLINK, Person
from facefit.studies.summary.quality import Reason
from facefit.studies.summary.spans import Spans
from facefit.version import VERSION
from facefit.visualization.page import page

_WIDTH, _LANE = 800, 9  # Pixels.
_COLOURS = {"valid": "#0072b2", "not valid": "#d55e00", "blink": "#000", "closure": "#777", "smile": "#e69f00"}
_COLOURS |= {"nod": "#009e73", "shake": "#cc79a7", "look_away": "#56b4e9"}
_LANES = dict(zip(_COLOURS, (0, 0, 1, 1, 2, 3, 3, 4), strict=True))
_STYLE = """<style>
.files td, .files th { text-align: left; white-space: normal; vertical-align: top }
.files tr > :first-child { min-width: 2em; overflow-wrap: normal } .doubt { color: #a83c00 }
article { content-visibility: auto; contain-intrinsic-size: auto 120px; scroll-margin-top: 3em }
article svg { display: block; width: 100%; background: #f3f3f3 } h3 { font-size: 1em; margin: 1.4em 0 .2em }
a, h3, blockquote, .doubt { overflow-wrap: anywhere } article p { margin: .4em 0 .1em; font-size: 13px }
.key { position: sticky; top: 0; z-index: 1; padding: .5em 0; background: #fff }
.key i { display: inline-block; width: .8em; height: .8em; margin: 0 .3em 0 .8em }
</style>"""
_CITATION = (
    "Gou, C., and Ji, Q. (2020). Coupled cascade regression from real and synthesized faces for simultaneous landmark "
    "detection and head pose estimation. Journal of Electronic Imaging, 29(2), 023028. doi:10.1117/1.JEI.29.2.023028"
)


class Entry(NamedTuple):
    """One recording."""

    source: str
    seconds: float
    people: int
    reasons: list[Reason]
    timelines: str

    @property
    def doubt(self) -> float:
        return sum(reason.share for reason in self.reasons)


def timeline(person: Person, start: float, end: float, picture: str) -> str:
    """Marks that would share a pixel are joined, so a long recording's is no larger than a short one's."""
    lanes = {"valid": person.spans(person.is_valid), "not valid": person.spans(~person.is_valid), **person.events}
    scale, paths = _WIDTH / (end - start), []
    for name, spans in lanes.items():
        marks = Spans(np.floor((spans.starts - start) * scale), np.ceil((spans.ends - start) * scale)).joined(0)
        line = "".join(f"M{x:.0f} {_LANE * _LANES[name] + 4}H{x1:.0f}" for x, x1 in zip(*marks, strict=True))
        paths.append(f'<path d="{line}" stroke="{_COLOURS[name]}"/>' * bool(line))
    measures = person.measures()
    caption = f"Id {person.face_id}: {measures['time_in_view']:.1f} s in view, {measures['valid_time']:.1f} s valid"
    caption += "; never moves" * person.is_still
    return f'{picture}<p>{caption}</p><svg viewBox="0 0 {_WIDTH} {5 * _LANE}" stroke-width="8">{"".join(paths)}</svg>'


def report_page(title: str, entries: Sequence[Entry], records: Iterable[Record], notes: Sequence[str]) -> str:
    ranked = sorted(entries, key=lambda entry: -entry.doubt)
    rows, sections = [], []
    for rank, entry in enumerate(ranked, 1):
        name, reasons = escape(entry.source), "<br>".join(map(_in_words, entry.reasons))
        cells = rank, f'<a href="#file-{rank}">{name}</a>', f"{entry.seconds:.0f}&nbsp;s", entry.people
        row = "".join(f"<td>{cell}</td>" for cell in cells) + (
            f'<td class="doubt">{reasons}</td>' if reasons else "<td>Good</td>"
        )
        rows.append(f"<tr>{row}</tr>")
        sections.append(f'<article id="file-{rank}"><h3>{name} ({entry.seconds:.1f} s)</h3>{entry.timelines}</article>')
    flagged = sum(bool(entry.reasons) for entry in ranked)
    key = "".join(f'<i style="background:{colour}"></i>{name.replace("_", " ")}' for name, colour in _COLOURS.items())
    header = "".join(f"<th>{name}</th>" for name in ("", "File", "Length", "People", "Quality"))
    return page(
        title,
        f"{_STYLE}<p>Files that need attention: {flagged} of {len(ranked)}. The worst are first.</p>"
        + "".join(f"<p>{escape(note)}</p>" for note in notes)
        + f'<table class="files"><tr>{header}</tr>{"".join(rows)}</table>'
        + f'<h2>Timelines</h2><p class="key">{key}</p>{"".join(sections)}'
        + f"<h2>Methods</h2><blockquote>{escape(_methods(records))}</blockquote><p>{_CITATION}</p>"
        + f"<p>The facefit authors. facefit, version {VERSION}. Computer software.</p>",
    )


def _in_words(reason: Reason) -> str:
    words = escape(reason.words[0].upper() + reason.words[1:])
    return words if reason.name == "error" else f"{words}: {reason.share:.0%} of the time"


def _methods(records: Iterable[Record]) -> str:
    runs = dict.fromkeys(map(_run_in_words, records)) or ["facefit (its record was not beside the table)"]
    return (
        f"Faces were tracked with {' and with '.join(runs)}, which fits landmarks and head pose by coupled cascade "
        f"regression (Gou and Ji, 2020). Measures were computed with facefit {VERSION}. A frame was valid if the fit's "
        "confidence was at least 0.5 and the picture was not frozen, and rates are per minute of valid time. "
        f"A blink was a closure of both eyes for up to {LONGEST_BLINK} s. Nods and shakes were quick strokes of the "
        "head, back and forth. An action unit counted as present where its chance was over 0.5, and smiling was AU12. "
        f"A gaze within {AT_CAMERA:g} degrees of the camera counted as looking at it."
    )


def _run_in_words(record: Record) -> str:
    """Users' own models go by their digests, since a path can give away a person or a study."""
    cards = {"landmark model": record.model, "detector": record.detector}
    models = [
        f"{kind} {card.get('name', 'trained by the authors')}, SHA-256 {str(card.get('sha256'))[:12]}"
        for kind, card in cards.items()
        if card
    ]
    chosen = {name: value for name, value in record.settings.items() if name not in ("model", "detector", "layout")}
    settings = ", ".join(f"{name} {value}" for name, value in chosen.items() if value is not None)
    return f"facefit {record.version} ({'; '.join(models)}; {settings})"
