"""Our own detector: a cascade of a proposal network, a refiner and verifiers, each given fewer boxes than the last."""

import math
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from facefit.detection.candidates import STRICT_NMS, Candidates
from facefit.detection.detector import Detection, Detector, Sweep, Thresholds
from facefit.detection.proposals import SMALLEST_PROPOSAL, Area, propose, search_areas
from facefit.detection.refinement import Refiner, righted, shortlist
from facefit.detection.sweep import AreaSweep
from facefit.geometry.similarity import Similarity
from facefit.imaging.chroma import Colours
from facefit.imaging.picture import Picture
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.layers.network import Network

_PROPOSED, _LISTED, _HOPELESS = -1.6, -1.6, -1.5  # The logits that a candidate needs to reach the next stage.
_LIKELY, _DOUBTED, _CERTAIN = 0.0, 3.0, 4.5
_CROPPED_FACE, _CROP_LOGIT = 0.75, 1.0
_EARLIER_WEIGHT, _ARBITER_WEIGHT = 0.2, 0.7
_SIZE_TOLERANCE = 0.7  # A box may come out this much smaller than its face.
_NEARBY_FACE, _NEARBY_SIDE = 34, 96  # Pixels of the expected face, and of the area searched around it.


@dataclass(frozen=True, eq=False)
class CascadeDetector(Detector):
    proposer: Network
    refiner: Refiner
    verifier: Refiner
    arbiter: Refiner | None
    thresholds: Thresholds
    gives_roll: ClassVar[bool] = True

    def detect(self, picture: Picture, min_face: float | None) -> list[Detection]:
        image, min_face = picture.pyramid, min_face or default_min_face(picture.size)
        faces = self._faces(picture, propose(self.proposer, image, search_areas(image, min_face), _PROPOSED), min_face)
        if any(each.logit > self.thresholds.accepted for each in faces):
            return faces
        # The picture may be a tight crop, whose face the proposer sees with no head around it.
        whole = Similarity(complex(image.width - 1, image.height - 1) / 2, complex(_CROPPED_FACE * min(picture.size)))
        return faces + self._faces(picture, Candidates.of([whole])._replace(logits=np.array([_CROP_LOGIT])), min_face)

    def detect_near(self, picture: Picture, expected: Similarity) -> list[Detection]:
        area = Area(expected.centre, expected.axis / _NEARBY_FACE, _NEARBY_SIDE, _NEARBY_SIDE)
        best_two = propose(self.proposer, picture.pyramid, [area], _PROPOSED).boxes[:2]
        return self._faces(picture, Candidates.of([expected, *best_two]), 0)

    def sweep(self, picture: Picture, min_face: float | None) -> Sweep:
        min_face = min_face or default_min_face(picture.size)
        return AreaSweep(picture.pyramid, min_face, self.proposer, partial(self._faces, min_face=min_face))

    def hard_negatives(self, image: Pyramid) -> list[Similarity]:
        """Every box that it would look at closely, however it then scores it, in an image with no face."""
        proposals = propose(self.proposer, image, search_areas(image, SMALLEST_PROPOSAL), _PROPOSED)
        return self.refiner(image, proposals).boxes

    def _faces(self, picture: Picture, proposals: Candidates, min_face: float) -> list[Detection]:
        listed = shortlist(self.refiner, picture.pyramid, proposals, _LISTED)
        listed = listed.take(np.abs(listed.axes) >= _SIZE_TOLERANCE * min_face)
        if not len(listed.logits):
            return []
        image, colours = picture.pyramid, picture.chroma()
        found = self._verified(image, colours, listed)
        # A likely face that the verifier doubts may have been given the wrong way up.
        is_disputed = (listed.logits > _LIKELY) & (found.logits < _DOUBTED)
        if len((turned := righted(self.refiner, image, listed.take(is_disputed))).logits):
            found = Candidates.joined([found, self._verified(image, colours, turned)])
        found = self._arbitrated(image, colours, found.after_nms(_HOPELESS, STRICT_NMS))
        found = found.after_nms(self.thresholds.lowest_useful, STRICT_NMS)
        return list(map(Detection, found.boxes, found.logits.tolist(), strict=True))

    def _verified(self, image: Pyramid, colours: Colours, listed: Candidates) -> Candidates:
        found = self.verifier(image, listed, colours)
        return found._replace(logits=found.logits + _EARLIER_WEIGHT * listed.logits)

    def _arbitrated(self, image: Pyramid, colours: Colours, found: Candidates) -> Candidates:
        """The slowest network sees only those that are still in doubt."""
        if self.arbiter is None:
            return found
        doubtful = found.take(found.logits < _CERTAIN)
        judged = self.arbiter(image, doubtful, colours)
        judged = judged._replace(logits=_ARBITER_WEIGHT * judged.logits + (1 - _ARBITER_WEIGHT) * doubtful.logits)
        return Candidates.joined([found.take(found.logits >= _CERTAIN), judged])


def default_min_face(size: tuple[int, int]) -> float:
    """24 px up to about 1.5 megapixels, and then growing to 40 px, so that time grows slower than the photo."""
    return min(max(math.sqrt(math.prod(size)) / 50, 24), 40)
