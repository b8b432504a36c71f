"""The search for newcomers, spread over frames so that no frame pays for all of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facefit.compute.kernel import Floats, helper, kernel
from facefit.detection.detector import Area, Detection, propose, search_areas
from facefit.finding import Finder
from facefit.geometry.placement import Placement, Points
from facefit.imaging.pyramid import Pyramid, warp

SWEEP_SECONDS = 0.46

_AREA_SIDE = 208
_FIXED_COST = 4000  # What reading any area costs, in pixels' worth.
_PROPOSAL_LOGIT = -1.0  # Stricter than in a photo: a face that is missed gets another chance in each sweep.
_COARSENESS = 6  # Of the thumbnails that show whether an area has changed. The smallest face is three of their pixels.
_CHANGE = 14  # Gray levels.
_RESTS = 3  # Sweeps in a row that may pass over an unchanged area.


@dataclass
class _Watched:
    area: Area
    thumbnail: Floats | None = None
    """From when it was last searched."""
    rests: int = 0

    @property
    def cost(self) -> int:
        return self.area.rows * self.area.columns + _FIXED_COST

    def needs_search(self, image: Pyramid, taken: Sequence[Placement]) -> bool:
        """No one can have come where nothing has changed but the known faces."""
        centre, step, rows, columns = self.area
        step, rows, columns = step * _COARSENESS, rows // _COARSENESS + 1, columns // _COARSENESS + 1
        thumbnail = warp(image, centre, complex(step), 1j * step, rows, columns)
        if self.thumbnail is not None and self.rests < _RESTS:
            faces = [((face.centre - centre) / step, face.axis / step) for face in taken]
            if not _has_changed(thumbnail, self.thumbnail, np.array(faces, np.complex128).reshape(-1, 2)):
                self.rests += 1
                return False
        self.thumbnail, self.rests = thumbnail, 0
        return True


@kernel
def _has_changed(thumbnail: Floats, before: Floats, faces: Points) -> bool:
    """Outside some faces, each a centre and an axis in pixels from the middle."""
    rows, columns = thumbnail.shape
    for row in range(rows):
        for column in range(columns):
            is_changed = abs(thumbnail[row, column] - before[row, column]) >= _CHANGE
            if is_changed and not _is_covered(complex(column - (columns - 1) / 2, row - (rows - 1) / 2), faces):
                return True
    return False


@helper
def _is_covered(place: complex, faces: Points) -> bool:
    for face in range(len(faces)):
        gap = place - faces[face, 0]
        if max(abs(gap.real), abs(gap.imag)) <= 0.6 * abs(faces[face, 1]):
            return True
    return False


class Search:
    """Sweeps frames of one size area by area, at a pace set by their times."""

    def __init__(self, finder: Finder, image: Pyramid) -> None:
        self._finder = finder
        self._watched = [_Watched(area) for area in search_areas(image, finder.smallest(image), _AREA_SIDE)]
        self._sweep_cost = sum(each.cost for each in self._watched)
        self._next, self._credit = 0, 0.0

    def forget(self) -> None:
        """Search every area at its next turn. For when a face is lost, and may still be there."""
        for each in self._watched:
            each.thumbnail = None

    def everywhere(self, image: Pyramid) -> list[Detection]:
        return self._finder.promising(image, self._finder.detector(image, self._finder.smallest(image)))

    def step(self, image: Pyramid, elapsed: float, taken: Sequence[Placement]) -> list[Detection]:
        """Search the share of the image that is due, passing over the faces already `taken`."""
        self._credit += self._sweep_cost * min(elapsed / SWEEP_SECONDS, 1)
        due = []
        while self._credit > (watched := self._watched[self._next]).cost / 2:
            self._credit -= watched.cost
            self._next = (self._next + 1) % len(self._watched)
            if watched.needs_search(image, taken):
                due.append(watched.area)
        if not due:
            return []
        detector = self._finder.detector
        candidates = propose(detector.proposer, image, due, _PROPOSAL_LOGIT)
        for centre, axis in taken if len(candidates.centres) else ():
            candidates = candidates.take(np.abs(candidates.centres - centre) > 0.5 * abs(axis))
        return self._finder.promising(image, detector.examine(image, candidates))
