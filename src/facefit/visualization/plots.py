"""Confidence, pose and estimators' outputs over the time of a video."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from facefit.errors import require
from facefit.results import Frame, Output

_ALWAYS = ("confidence", "pitch (degrees)", "yaw (degrees)", "roll (degrees)")
_PLOTTED_PEOPLE = 10


class TimePlot:
    """Gathers frames, keeping only the numbers to plot."""

    def __init__(self, outputs: Iterable[Output]) -> None:
        self._columns = [(output, output.columns.index(name)) for output in outputs for name in output.plotted_columns]
        self._series = [*_ALWAYS, *(each.columns[at].replace("_", " ") for each, at in self._columns)]
        self._people: dict[int, array[float]] = defaultdict(lambda: array("f"))

    def add(self, frame: Frame) -> None:
        for face in frame.faces:
            angles = (face.pose.pitch, face.pose.yaw, face.pose.roll) if face.pose else (np.nan,) * 3
            estimates = (each.numbers(face.estimates[each.name])[at] for each, at in self._columns)
            self._people[face.id].extend((frame.index, frame.time, face.confidence, *angles, *estimates))

    def figure(self, title: str) -> Any:
        """A Matplotlib figure with a panel for each series, and a line for each of the people most seen."""
        size, people = (11, 1.3 * len(self._series)), self._people
        figure = require("matplotlib.figure", "plots").Figure(figsize=size, layout="constrained")
        panels = figure.subplots(len(self._series), sharex=True)
        for face_id in sorted(sorted(people, key=lambda each: -len(people[each]))[:_PLOTTED_PEOPLE]):
            rows = np.array(people[face_id]).reshape(-1, 2 + len(self._series))
            gaps = np.flatnonzero(np.diff(rows[:, 0]) > 1) + 1
            _, times, *series = np.insert(rows, gaps, np.nan, axis=0).T  # No line is drawn across a gap.
            for panel, values in zip(panels, series, strict=True):
                panel.plot(times, values, linewidth=0.9, label=f"face {face_id}")
        for panel, name in zip(panels, self._series, strict=True):
            panel.set_ylabel(name)
            panel.grid(alpha=0.3)
        panels[0].set_title(title, parse_math=False)
        panels[-1].set_xlabel("time (seconds)")
        if people:
            figure.legend(handles=panels[0].lines, loc="outside lower center", ncols=_PLOTTED_PEOPLE, fontsize="small")
        return figure
