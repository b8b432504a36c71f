"""A picture of each person in a recording, for a report that is asked for them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from facefit.errors import FacefitError
from facefit.io.media import read_frames
from facefit.studies.summary.people import Person
from facefit.visualization.page import thumbnail

_SETTLED_SECONDS = 1.0  # After first being seen, by when someone who walks in is whole.


def thumbnails_of(path: Path, fps: float | None, people: Sequence[Person]) -> dict[int, str]:
    """By id; none from a file that is gone."""
    wanted, found = [], {}
    for person in (each for each in people if "size" in each.rows):
        times = person.rows["time"]
        row = min(int(np.searchsorted(times, times[np.argmax(person.is_valid)] + _SETTLED_SECONDS)), len(times) - 1)
        x, y, size = (float(person.rows[name][row]) for name in ("x", "y", "size"))
        wanted.append((times[row], person.face_id, np.array([x, y, x, y]) + np.array([-1, -1, 1, 1]) * size / 2))
    wanted.sort(key=lambda each: -each[0])
    with suppress(FacefitError):
        for frame in read_frames(path, fps) if wanted else ():
            while wanted and frame.time >= wanted[-1][0] - 1e-3:
                _, face_id, box = wanted.pop()
                found[face_id] = thumbnail(frame.colours(), box, [], f"Id {face_id}")
            if not wanted:
                break
    return found
