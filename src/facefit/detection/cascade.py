"""Our own detector: a cascade of a proposal network and a refiner."""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from facefit.detection.candidates import LENIENT_NMS, STRICT_NMS, Candidates
from facefit.detection.detector import Detection, Detector, Sweep, Thresholds
from facefit.detection.proposals import SMALLEST_PROPOSAL, Area, propose, search_areas
from facefit.detection.refinement import refine
from facefit.detection.sweep import AreaSweep
from facefit.geometry.similarity import Similarity
from facefit.imaging.picture import Picture
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.layers.network import Network

_MIN_LOGIT = -2.0  # Under which a candidate is dropped after either of the refiner's passes.
_DEFAULT_MIN_FACE, _DEFAULT_FACES_ACROSS = 24, 30
_SIZE_TOLERANCE = 0.8  # A box may come out this much smaller than its face.
_NEARBY_FACE, _NEARBY_SIDE = 34, 88  # Pixels of the expected face, and of the area searched around it.


@dataclass(frozen=True, eq=False)
class CascadeDetector(Detector):
    proposer: Network
    refiner: Network
    thresholds: Thresholds
    gives_roll: ClassVar[bool] = True

    def detect(self, picture: Picture, min_face: float | None) -> list[Detection]:
        image, min_face = picture.pyramid, min_face or _default_min_face(picture)
        return self._promising(image, propose(self.proposer, image, search_areas(image, min_face)), min_face)

    def detect_near(self, picture: Picture, expected: Similarity) -> list[Detection]:
        area = Area(expected.centre, expected.size / _NEARBY_FACE, _NEARBY_SIDE, _NEARBY_SIDE)
        best_two = propose(self.proposer, picture.pyramid, [area]).boxes[:2]
        return self._refined(picture.pyramid, Candidates.of([expected, *best_two]))

    def sweep(self, picture: Picture, min_face: float | None) -> Sweep:
        min_face = min_face or _default_min_face(picture)
        return AreaSweep(picture.pyramid, min_face, self.proposer, partial(self._promising, min_face=min_face))

    def hard_negatives(self, image: Pyramid) -> list[Similarity]:
        """Every box that it would look at closely, however it then scores it, in an image with no face."""
        return refine(self.refiner, image, propose(self.proposer, image, search_areas(image, SMALLEST_PROPOSAL))).boxes

    def _promising(self, image: Pyramid, proposals: Candidates, min_face: float) -> list[Detection]:
        """Those large enough, and that a good fit could still get accepted."""
        limits, large_enough = self.thresholds, _SIZE_TOLERANCE * min_face
        hopeless = limits.accepted - limits.fit_weight * limits.max_fit_logit
        found = self._refined(image, proposals)
        return [each for each in found if each.box.size >= large_enough and each.logit > hopeless]

    def _refined(self, image: Pyramid, proposals: Candidates) -> list[Detection]:
        """Two passes, as a false positive seldom survives being centred, rotated upright and mirrored."""
        if not len(proposals.logits):
            return []
        first = refine(self.refiner, image, proposals).after_nms(_MIN_LOGIT, LENIENT_NMS)
        second = refine(self.refiner, image, first, mirrored=True)
        best = second._replace(logits=(first.logits + second.logits) / 2).after_nms(_MIN_LOGIT, STRICT_NMS)
        return list(map(Detection, best.boxes, best.logits.tolist(), strict=True))


def _default_min_face(picture: Picture) -> float:
    return max(_DEFAULT_MIN_FACE, min(picture.size) / _DEFAULT_FACES_ACROSS)
