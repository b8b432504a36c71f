"""The search for newcomers, spread over frames so that no frame pays for all of it."""

from collections.abc import Sequence

import numpy as np

from facefit.detection.detector import Area, Detection, propose, search_areas
from facefit.finding import Finder
from facefit.geometry.placement import Placement
from facefit.imaging.pyramid import Pyramid

SWEEP_SECONDS = 0.45

_AREA_SIDE = 208
_FIXED_COST = 6000  # What reading any area costs, in pixels' worth.


def _cost(area: Area) -> int:
    return area.rows * area.columns + _FIXED_COST


class Search:
    """Sweeps frames of one size area by area, at a pace set by their times."""

    def __init__(self, finder: Finder, image: Pyramid) -> None:
        self._finder = finder
        self._areas = search_areas(image, finder.smallest(image), _AREA_SIDE)
        self._sweep_cost = sum(map(_cost, self._areas))
        self._next, self._credit = 0, 0.0

    def everywhere(self, image: Pyramid) -> list[Detection]:
        return self._look(image, search_areas(image, self._finder.smallest(image)), [])

    def step(self, image: Pyramid, elapsed: float, taken: Sequence[Placement]) -> list[Detection]:
        """Search the share of the image that is due, passing over the faces already `taken`."""
        self._credit += self._sweep_cost * min(elapsed / SWEEP_SECONDS, 1)
        due: list[Area] = []
        while self._credit > _cost(area := self._areas[self._next]) / 2 and len(due) < len(self._areas):
            due.append(area)
            self._credit -= _cost(area)
            self._next = (self._next + 1) % len(self._areas)
        return self._look(image, due, taken) if due else []

    def _look(self, image: Pyramid, areas: Sequence[Area], taken: Sequence[Placement]) -> list[Detection]:
        detector = self._finder.detector
        candidates = propose(detector.proposer, image, areas)
        for centre, axis in taken:
            if len(candidates.centres):
                candidates = candidates.take(np.abs(candidates.centres - centre) > 0.45 * abs(axis))
        return self._finder.promising(image, detector.examine(image, candidates))
