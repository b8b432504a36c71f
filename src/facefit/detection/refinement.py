"""The detector's later stages: networks that read each candidate upright, score it and correct its box."""

import cmath
import math
from dataclasses import dataclass

import numpy as np

from facefit.detection.candidates import LENIENT_NMS, Candidates
from facefit.geometry.similarity import Points
from facefit.imaging.chroma import Colours, with_chroma
from facefit.imaging.contrast import standardize_by_core
from facefit.imaging.pyramid import Pyramid, warp_into
from facefit.runtime.kernel import Doubles, Floats, kernel
from facefit.runtime.layers.network import Network
from facefit.runtime.simd.lanes import LANES

_BATCH_PIXELS = 2**15  # Of the views refined at once, whose maps then stay in the cache.
_UPRIGHT = 0.8  # The cosine of the largest roll that counts as slight.
_TURNED_MARGIN, _TURNS = 1.0, 6


@dataclass(frozen=True)
class Framing:
    """How a candidate is shown to a network. Lengths are in the view's pixels."""

    side: int
    face: int
    core: int
    """The middle square, which alone sets the contrast."""
    softness: float
    channels: int = 1
    """3 with chroma."""

    def __post_init__(self) -> None:
        if not (0 < self.core <= self.side and self.face > 0 and self.channels in (1, 3)):
            raise ValueError("a refiner's framing is impossible")

    def views(self, image: Pyramid, colours: Colours | None, centres: Points, axes: Points) -> Floats:
        """(boxes, side, side, channels)"""
        views = _views(image, centres, axes, self.side, self.face, self.core, self.softness)
        if self.channels == 1:
            return views
        assert colours is not None
        return with_chroma(views, colours, centres, axes / self.face, mirrored=False)


@dataclass(frozen=True, eq=False)
class Refiner:
    network: Network
    """Gives a logit, the offset to the face in x and y, its log size, and its roll's cosine and sine."""
    framing: Framing
    sectors: int = 0
    """So many last outputs are the logits of the roll's sectors, which are rougher but seldom far out."""

    def __post_init__(self) -> None:
        fits = self.network.output_sides(self.framing.side) == [1] and self.network.inputs == self.framing.channels
        if not (fits and 0 <= self.sectors <= 10):
            raise ValueError("a refiner's parts do not match")

    def __call__(self, image: Pyramid, candidates: Candidates, colours: Colours | None = None) -> Candidates:
        """Score each candidate from a view of its own, and correct its position, size and roll."""
        refined = Candidates(candidates.centres.copy(), candidates.axes.copy(), np.empty(len(candidates.centres)))
        batch = _BATCH_PIXELS // self.framing.side**2 + 1
        for first in range(0, len(refined.centres), batch):
            centres, axes, logits = refined.take(slice(first, first + batch))
            views = self.framing.views(image, colours, centres, axes)
            _correct(centres, axes, logits, self.network(views)[0], self.sectors)
        return refined


def shortlist(refiner: Refiner, image: Pyramid, proposals: Candidates, min_logit: float) -> Candidates:
    """The proposals that are worth a closer look, by the sum of their logits and the refiner's.

    The roll of a face that is hard to see is often far out, and few faces are turned. So a turned
    candidate is passed on upright, and only if it is likely also as it is.
    """
    refined = refiner(image, proposals)
    centres, axes, logits = refined._replace(logits=refined.logits + proposals.logits).after_nms(min_logit, LENIENT_NMS)
    is_turned = axes.real < _UPRIGHT * np.abs(axes)
    upright = Candidates(centres, np.where(is_turned, np.abs(axes), axes), logits)
    return Candidates.joined(
        [upright, Candidates(centres, axes, logits).take(is_turned & (logits > min_logit + _TURNED_MARGIN))]
    )


def righted(refiner: Refiner, image: Pyramid, candidates: Candidates) -> Candidates:
    """Those that look much more like an upright face at another roll, so turned."""
    count, turns = len(candidates.logits), np.exp(1j * math.tau * np.arange(_TURNS) / _TURNS)
    axes = np.outer(candidates.axes, turns).ravel()
    seen = refiner(image, Candidates(candidates.centres.repeat(len(turns)), axes, np.zeros(len(axes))))
    is_upright = (seen.axes / axes).real > _UPRIGHT * np.abs(seen.axes / axes)
    logits = np.where(is_upright, seen.logits, -np.inf).reshape(count, len(turns))
    best = seen.take(np.arange(count) * len(turns) + logits.argmax(1))
    return best.take(logits.max(1) > np.maximum(logits[:, 0], 0) + _TURNED_MARGIN)


@kernel
def _views(image: Pyramid, centres: Points, axes: Points, side: int, face: int, core: int, softness: float) -> Floats:
    area = side * side
    views = np.empty(len(centres) * area + LANES, np.float32)
    for index in range(len(centres)):
        step = axes[index] * (1 / face)
        warp_into(views, index * area, image, centres[index], step, 1j * step, side, side)
        standardize_by_core(views[index * area : (index + 1) * area].reshape(side, side), core, softness)
    return views[:-LANES].reshape(len(centres), side, side, 1)


@kernel
def _correct(centres: Points, axes: Points, logits: Doubles, outputs: Floats, sectors: int) -> None:
    """In place, by the network's outputs."""
    for index in range(len(centres)):
        logits[index], right, down, log_size, cosine, sine = outputs[index, 0, 0, :6]
        centres[index] += axes[index] * complex(right, down)
        roll = math.atan2(sine, cosine)
        if sectors:
            rough = outputs[index, 0, 0, -sectors:].argmax() * (math.tau / sectors)
            roll = roll if math.cos(roll - rough) > math.cos(0.8 * math.tau / sectors) else rough
        axes[index] *= cmath.rect(math.exp(log_size), roll)
