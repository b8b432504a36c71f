"""Pose and estimators' outputs over the time of a video."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from facefit.errors import require
from facefit.results import Frame, Output

_POSE = ("pitch (degrees)", "yaw (degrees)", "roll (degrees)")
_PLOTTED_PEOPLE = 10


class TimePlot:
    """Gathers frames, keeping only the numbers to plot."""

    def __init__(self, outputs: Iterable[Output]) -> None:
        self._outputs = [output for output in outputs if output.plotted]
        self._series = [*_POSE, *(column.replace("_", " ") for each in self._outputs for column in each.columns)]
        self._people: dict[int, array[float]] = defaultdict(lambda: array("f"))

    def add(self, frame: Frame) -> None:
        for face in frame.faces:
            angles = (face.pose.pitch, face.pose.yaw, face.pose.roll) if face.pose else (np.nan,) * 3
            estimates = (number for each in self._outputs for number in each.numbers(face.estimates[each.name]))
            self._people[face.id].extend((frame.index, frame.time, *angles, *estimates))

    def figure(self, title: str) -> Any:
        """A Matplotlib figure with a panel for each series, and a line for each of the people most seen."""
        size, people = (11, 1.6 * len(self._series)), self._people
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
            panels[0].legend(loc="upper right", ncols=5, fontsize="small")
        return figure
