"""The deep cascade's layout, and the settings that it is trained with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facefit.alignment.features.patches import PatchCentres
from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.schemes import IBUG_68, PARTS
from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Array
from facefit.runtime.layers.design import Layer, conv, separable
from facefit.synthesis.views import Augmentation

_WHOLE_FACE = (
    Layer(16, size=4, stride=2, padding=1),
    conv(32, 2),
    *separable(32),
    conv(64, 2),
    *separable(64),
    conv(64, 2),
)
_PATCH = (Layer(16, size=4, stride=2), Layer(32, size=3, stride=2))
# The landmarks of each patch on the face's right half. Neighbours' patches would overlap, so they share one.
_COARSE = "0 2 4 6 7+8 18 21 29+30 36 39 48 57+58"
_MIDDLE = "0+1 2+3 4+5 6+7 7+8 17+18 20+21 27+28 30+31 36 37+41 38+39 48+60 50+62 58+66"
_FINE = (
    "0+1 2+3 4+5 6+7 7+8 17+18 19 20+21 27+28 29+30 31+32 32+33 36 37+41 38+40 39 48+60 49 50+61 51+62 59 58+67 57+66"
)
_NOSE_TIP = 30


@dataclass(frozen=True)
class StageDesign:
    half: str
    """Empty for one patch of the whole face."""
    outer_scale: float
    """Pixels across the face in the patches of jaw and brows, which need more context than the rest."""
    inner_scale: float
    reach: float
    side: int = 16
    layers: Sequence[Layer] = _PATCH

    def patches(self, shape: ShapeModel, is_last: bool) -> PatchCentres:
        half = np.array([(2 * each.split("+"))[:2] for each in self.half.split()], np.int64)
        if not shape.scheme.is_ibug:  # As many of the scheme's points, spread over the face; and in the end, all.
            count = shape.count if is_last else min(max(2 * len(half), 1), shape.count)
            face_sizes = np.full(count, (self.outer_scale + self.inner_scale) / 2)
            return PatchCentres(_spread_out(shape.mean_points, count), face_sizes, self.side)
        if not self.half:
            return PatchCentres(np.array([_NOSE_TIP]), np.array([float(self.inner_scale)]), self.side)
        landmarks, partners = np.concatenate([half, np.take(IBUG_68.mirror, half)]).T.copy()
        is_outer, is_left = np.isin(landmarks, PARTS["jaw"] + PARTS["brows"]), np.arange(len(landmarks)) >= len(half)
        face_sizes = np.where(is_outer, self.outer_scale, self.inner_scale).astype(float)
        return PatchCentres(landmarks, face_sizes, self.side, partners, is_left)


def _spread_out(points: Points, count: int) -> Array:
    """The numbers of some points, each as far as can be from those chosen before, starting in the middle."""
    chosen = [np.abs(points).argmin()]
    while len(chosen) < count:
        gaps = np.abs(points[:, None] - points[chosen]).min(1)
        gaps[chosen] = -1
        chosen.append(gaps.argmax())
    return np.sort(chosen)


@dataclass(frozen=True)
class DeepRecipe:
    steps_per_face: float = 9
    steps: int = 0
    batch: int = 52
    new_pictures: int = 24
    """In each step. The rest of a batch are recent pictures with new starts."""
    kept_batches: int = 60
    """Of new pictures, which count as recent."""
    synthesized_share: float = 0.27
    pseudo_labelled_share: float = 0.7
    """Of pictures, drawn from the faces that the teacher labelled."""
    augmentation: Augmentation = Augmentation(occluded=0.2, degraded=0.55, hard=0.16)
    blinking_share: float = 0.07
    """Of pictures, whose eyes are shut."""
    small_share: float = 0.14
    """Of pictures, which are shrunk."""
    coupling: tuple[float, float] = (0.3, 0.05)
    """The rates while training. Each stage's own are then chosen on validation faces."""
    stages: tuple[StageDesign, ...] = (
        StageDesign("", 26, 26, reach=0.1, side=48, layers=_WHOLE_FACE),
        StageDesign(_COARSE, 32, 40, reach=0.04),
        StageDesign(_MIDDLE, 48, 68, reach=0.02),
        StageDesign(_FINE, 64, 104, reach=0.01),
    )
    rate: float = 3e-3
    muon: bool = False


FINE_TUNING = DeepRecipe(steps_per_face=3, rate=4e-4)
