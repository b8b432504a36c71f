"""One person's events, and their measures over any stretch of time."""

import math
from collections.abc import Collection
from functools import cached_property

import numpy as np

from facefit.estimators.expression import ACTION_UNITS
from facefit.results import GOOD_FIT
from facefit.runtime.kernel import Array
from facefit.studies.summary.head import FOR_GESTURES, FOR_SPEED, HeadMotion
from facefit.studies.summary.recordings import ANGLES, OPENNESS, Columns
from facefit.studies.summary.spans import Spans

AT_CAMERA = 10.0
"""Degrees."""
LONGEST_BLINK = 0.5
"""Seconds."""

_FLICKER, _BRIDGED, _SHORTEST = 0.07, 0.2, 0.3  # Seconds: a break in a blink; one in a smile or a look; their least.
_RANGE = 5, 95  # Percentiles.
_STILL_SECONDS, _STILL_DEGREES, _STILL_OPENNESS = 2.0, 1.2, 0.025

# Each measure, with the column that it rests on.
MEASURES = {
    "time_in_view": "time",
    "valid_time": "time",
    "head_speed": "yaw",
    **{f"{angle}_range": angle for angle in ANGLES},
    **dict.fromkeys(("blinks", "blink_rate", "blink_duration", "closures"), "blink"),
    **dict.fromkeys(("nods", "nod_rate", "shakes", "shake_rate"), "yaw"),
    "smiling": "AU12",
    "looking_at_camera": "off_camera",
    **{unit: unit for unit in ACTION_UNITS},
}


def missing_measures(columns: Collection[str]) -> list[str]:
    return [measure for measure, needed in MEASURES.items() if needed not in columns]


def never_moves(rows: Columns) -> bool:
    """Whether a face keeps one pose and one expression, as a poster's does however it is filmed."""
    limits = {"pitch": _STILL_DEGREES, "yaw": _STILL_DEGREES, **dict.fromkeys(OPENNESS, _STILL_OPENNESS)}
    if rows["seconds"].sum() < _STILL_SECONDS or "yaw" not in rows:
        return False
    blinks = "blink" in rows and (rows["blink"] == 1).any() and (rows["blink"] == 0).any()
    return not blinks and not any(_range(rows[name]) > limit for name, limit in limits.items() if name in rows)


class Person:
    def __init__(self, face_id: int, rows: Columns, frozen: Spans, is_still: bool) -> None:
        self.face_id, self.rows, self.is_still = face_id, rows, is_still
        self.is_valid = ~frozen.cover(rows["time"])
        if "confidence" in rows:
            self.is_valid &= rows["confidence"] >= GOOD_FIT
        self._head = HeadMotion.of(rows, self.is_valid, FOR_SPEED) if set(ANGLES) <= rows.keys() else None
        self._speeds = self._head.speeds() if self._head else np.empty(0)

    def spans(self, holds: Array, bridged: float = 0.0) -> Spans:
        return Spans.where(holds, self.rows["time"], self.rows["seconds"], bridged)

    @cached_property
    def events(self) -> dict[str, Spans]:
        """By kind, as far as the table can tell."""
        rows, valid = self.rows, self.is_valid
        events: dict[str, Spans] = {}
        if "blink" in rows:
            shut = self.spans(valid & (rows["blink"] == 1), _FLICKER)
            is_blink = shut.lengths <= LONGEST_BLINK + 1e-3
            # One that was under way as the face came or went has no known length.
            in_view = self.spans(valid, _FLICKER)
            is_whole = ~np.isin(shut.starts, in_view.starts) & ~np.isin(shut.ends, in_view.ends)
            events |= {"blink": shut.take(is_blink & is_whole), "closure": shut.take(~is_blink)}
        if self._head:
            quick = HeadMotion.of(rows, valid, FOR_GESTURES)
            events |= {"nod": quick.nods(), "shake": quick.shakes()}
        if "AU12" in rows:
            events["smile"] = self.spans(valid & (rows["AU12"] > 0.5), _BRIDGED).lasting(_SHORTEST)
        if "off_camera" in rows:
            # A blink does not end a look, though it hides the gaze.
            is_seen = np.isfinite(rows["off_camera"])
            latest = np.maximum.accumulate(np.arange(len(valid)) * is_seen)
            is_away = (rows["off_camera"][latest] > AT_CAMERA) & (rows["time"] - rows["time"][latest] <= LONGEST_BLINK)
            events["look_away"] = self.spans(valid & is_away, _BRIDGED).lasting(_SHORTEST)
        return events

    def measures(self, start: float = -math.inf, end: float = math.inf) -> dict[str, float]:
        """Of the frames and the events that start from `start` to before `end`. Those that it lacks are left out."""
        span = slice(*np.searchsorted(self.rows["time"], (start, end)))
        rows, is_valid = {name: values[span] for name, values in self.rows.items()}, self.is_valid[span]
        valid = rows["seconds"] * is_valid

        def seconds_of(holds: Array) -> float:
            return float(valid @ holds)

        def share(column: str, holds: Array) -> float:
            return _ratio(seconds_of(holds), seconds_of(np.isfinite(rows[column])))

        found = {"time_in_view": float(rows["seconds"].sum()), "valid_time": float(valid.sum())}
        found |= {f"{name}_range": _range(rows[name][is_valid]) for name in ANGLES if name in rows}
        found |= {unit: share(unit, rows[unit] > 0.5) for unit in ACTION_UNITS if unit in rows}
        found |= {"smiling": found["AU12"]} if "AU12" in rows else {}
        if "off_camera" in rows:
            found["looking_at_camera"] = share("off_camera", rows["off_camera"] <= AT_CAMERA)
        events = {kind: spans.starting_in(start, end) for kind, spans in self.events.items()}
        if self._head:
            speeds = self._speeds[slice(*np.searchsorted(self._head.times, (start, end)))]
            found["head_speed"] = _ratio(float(speeds.sum(dtype=np.float64)), len(speeds))
            for kind in "nod", "shake":
                found |= _counted(kind, events[kind], seconds_of(np.isfinite(rows["yaw"])))
        if "blink" in rows and (readable := seconds_of(np.isfinite(rows["blink"]))):
            found |= _counted("blink", events["blink"], readable) | {"closures": len(events["closure"].starts)}
            found["blink_duration"] = _ratio(float(events["blink"].lengths.sum()), found["blinks"])
        return found


def _counted(kind: str, spans: Spans, seconds: float) -> dict[str, float]:
    return {f"{kind}s": len(spans.starts), f"{kind}_rate": _ratio(60 * len(spans.starts), seconds)} if seconds else {}


def _ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def _range(values: Array) -> float:
    known = values[np.isfinite(values)].astype(np.float32)
    if not len(known):
        return math.nan
    # About the first, so that a head that is upside down does not seem to go right round.
    return float(np.ptp(np.percentile((known - known[0] + 180) % 360, _RANGE)))
