"""Our detector's search for new faces in video, spread over frames so that no frame pays for all of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from facefit.detection.candidates import Candidates
from facefit.detection.detector import SWEEP_SECONDS, Detection
from facefit.detection.overlap import NESTED
from facefit.detection.proposals import Area, propose, search_areas
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.picture import Picture
from facefit.imaging.pyramid import Pyramid, warp
from facefit.runtime.kernel import Floats, helper, kernel
from facefit.runtime.layers.network import Network

_AREA_SIDE = 208
_FIXED_COST = 4000  # What reading any area costs, in pixels' worth.
_PROPOSAL_LOGIT = -1.0  # Stricter than in a photo: a face that is missed gets another chance in each sweep.
_COARSENESS = 6  # Of the thumbnails that show whether an area has changed. The smallest face is three of their pixels.
_CHANGE = 14  # Gray levels.
_FACE_REACH = 0.6  # Face sizes from a known face's centre, within which a change is that face's own.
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

    def needs_search(self, image: Pyramid, known: Sequence[Similarity]) -> bool:
        """No one can have come where nothing has changed but the known faces."""
        centre, step, rows, columns = self.area
        step, rows, columns = step * _COARSENESS, rows // _COARSENESS + 1, columns // _COARSENESS + 1
        thumbnail = warp(image, centre, step, 1j * step, rows, columns)
        if self.thumbnail is not None and self.rests < _RESTS:
            faces = [((face.centre - centre) / step, face.axis / step) for face in known]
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
        if max(abs(gap.real), abs(gap.imag)) <= _FACE_REACH * abs(faces[face, 1]):
            return True
    return False


class AreaSweep:
    """A `Sweep` that goes area by area, at a pace set by the frames' times."""

    def __init__(
        self,
        image: Pyramid,
        min_face: float,
        proposer: Network,
        refine: Callable[[Picture, Candidates], list[Detection]],
    ) -> None:
        self._proposer, self._refine = proposer, refine
        self._watched = [_Watched(area) for area in search_areas(image, min_face, _AREA_SIDE)]
        self._sweep_cost = sum(each.cost for each in self._watched)
        self._next, self._credit = 0, 0.0

    def __call__(
        self, picture: Picture, elapsed: float, known: Sequence[Similarity], has_lost: bool
    ) -> list[Detection]:
        for watched in self._watched if has_lost else ():  # The lost face may be there still, unchanged.
            watched.thumbnail = None
        self._credit += self._sweep_cost * min(elapsed / SWEEP_SECONDS, 1)
        image, due = picture.pyramid, []
        while self._credit > (watched := self._watched[self._next]).cost / 2:
            self._credit -= watched.cost
            self._next = (self._next + 1) % len(self._watched)
            if watched.needs_search(image, known):
                due.append(watched.area)
        if not due:
            return []
        proposals = propose(self._proposer, image, due, _PROPOSAL_LOGIT)
        for face in known if len(proposals.logits) else ():
            proposals = proposals.take(np.abs(proposals.centres - face.centre) > NESTED.of_larger * face.size)
        return self._refine(picture, proposals)
