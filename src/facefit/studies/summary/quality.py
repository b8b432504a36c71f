"""What makes a recording doubtful."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from facefit.results import GOOD_FIT
from facefit.runtime.kernel import Array
from facefit.studies.summary.recordings import Columns, Recording
from facefit.studies.summary.spans import NO_SPANS, Spans

_DARK, _SMALL, _UNCERTAIN = 35, 40, 0.04  # Gray levels, pixels, and a share of the face's size.
_UNCHANGED, _FROZEN_SECONDS, _KEY_FRAME = 0.04, 0.5, 0.1  # Gray levels; seconds; seconds.


class Check(NamedTuple):
    """A fault that a frame's main face can have."""

    column: str
    """That it needs."""
    is_faulty: Callable[[Columns], Array]
    tolerated: float
    """The share of the recording."""
    words: str


def _is_covered(rows: Columns) -> Array:
    return np.isnan(rows["mouth_openness"]) | np.isnan(rows.get("blink", np.zeros(1)))


def _is_uncertain(rows: Columns) -> Array:
    return (rows["confidence"] < GOOD_FIT) | (rows.get("uncertainty", np.zeros(1)) > _UNCERTAIN)


CHECKS = {
    "dark": Check("brightness", lambda rows: rows["brightness"] < _DARK, 0.1, "the face is dark"),
    "small": Check("size", lambda rows: rows["size"] < _SMALL, 0.2, f"the face is under {_SMALL} pixels wide"),
    "uncertain": Check("confidence", _is_uncertain, 0.15, "the landmarks are uncertain"),
    "covered": Check("mouth_openness", _is_covered, 0.08, "the eyes or the mouth are covered"),
}
_TOLERATED_GAPS, _TOLERATED_FROZEN = 0.1, 0.02


class Reason(NamedTuple):
    name: str
    share: float
    """Of the recording's time."""
    words: str


def missing_checks(columns: Collection[str]) -> list[str]:
    needs = {name: check.column for name, check in CHECKS.items()} | {"frozen": "pixel_change", "still": "yaw"}
    return [name for name, column in needs.items() if column not in columns]


def frozen_spans(recording: Recording, still: Sequence[int]) -> Spans:
    """Where no pixel changes of any face, among those that move at other times."""
    rows, frames = recording.rows, len(recording.seconds)
    if "pixel_change" not in rows:
        return NO_SPANS
    moves = ~np.isin(rows["face_id"], still)
    faces, unchanged = (
        np.bincount(rows["frame"][chosen], minlength=frames)
        for chosen in (moves, moves & (rows["pixel_change"] < _UNCHANGED))
    )
    # A low frame rate that was padded out repeats each frame a few times, so short runs go first.
    repeats = Spans.where((faces > 0) & (unchanged == faces), recording.times[:-1], recording.seconds)
    return repeats.lasting(_FROZEN_SECONDS / 2).joined(_KEY_FRAME).lasting(_FROZEN_SECONDS)


def reasons_to_doubt(recording: Recording, still: Sequence[int], frozen: Spans) -> list[Reason]:
    """The worst first. A frame is judged by its largest face that moves."""
    rows, total = recording.rows, float(recording.seconds.sum())
    moves = ~np.isin(rows["face_id"], still)
    order = np.flatnonzero(moves)
    order = order[np.argsort(-rows["size"][order], kind="stable")] if "size" in rows else order
    is_main = np.zeros(len(moves), bool)
    is_main[order[np.unique(rows["frame"][order], return_index=True)[1]]] = True

    def share_of(holds: Array) -> float:
        return float(rows["seconds"] @ holds) / total

    reasons = []
    for name, check in CHECKS.items():
        if check.column in rows and (share := share_of(is_main & check.is_faulty(rows))) > check.tolerated:
            reasons.append(Reason(name, share, check.words))
    if (share := float(frozen.lengths.sum()) / total) > _TOLERATED_FROZEN:
        reasons.append(Reason("frozen", share, "the picture is frozen"))
    if (share := 1 - share_of(is_main)) > _TOLERATED_GAPS and (moves.any() or not len(still)):
        reasons.append(Reason("gaps", share, "there are gaps, with no one in view"))
    if len(still):
        share = float(recording.seconds[np.unique(rows["frame"][~moves])].sum()) / total
        ids = ", ".join(map(str, still))
        reasons.append(Reason("still", share, f"a face never moves, like a poster or a photo (id {ids})"))
    return sorted(reasons, key=lambda reason: -reason.share)
