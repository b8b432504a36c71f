"""The deep cascade's layout, and the settings that it is trained with."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facefit.alignment.features.patches import PatchCentres
from facefit.alignment.shape_model import ShapeModel
from facefit.geometry.schemes import PARTS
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
_COARSE = (0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 21, 22, 25, 30, 33, 36, 39, 42, 45, 48, 51, 54, 57)
_MIDDLE = (
    *range(0, 17, 2),
    *(17, 19, 21, 22, 24, 26, 28, 30, 31, 33, 35, 36, 39, 42, 45, 37, 44, 40, 47, 48, 50, 52, 54, 56, 58, 62, 66),
)


@dataclass(frozen=True)
class StageDesign:
    landmarks: Sequence[int]
    outer_scale: float
    """Pixels across the face in the patches of jaw and brows, which need more context than the rest."""
    inner_scale: float
    reach: float
    side: int = 16
    layers: Sequence[Layer] = _PATCH

    def patches(self, shape: ShapeModel) -> PatchCentres:
        if not shape.scheme.is_ibug:  # As many of the scheme's points, spread over the face; all, if these are all.
            count = shape.count if len(self.landmarks) == 68 else min(len(self.landmarks), shape.count)
            face_sizes = np.full(count, (self.outer_scale + self.inner_scale) / 2)
            return PatchCentres(_spread_out(shape.mean_points, count), face_sizes, self.side)
        landmarks = np.array(self.landmarks)
        is_outer = np.isin(landmarks, PARTS["jaw"] + PARTS["brows"])
        return PatchCentres(landmarks, np.where(is_outer, self.outer_scale, self.inner_scale).astype(float), self.side)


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
    synthesized_share: float = 0.35
    pseudo_labelled_share: float = 0.45
    """Of pictures, drawn from the faces that the teacher labelled."""
    augmentation: Augmentation = Augmentation(occluded=0.3, degraded=0.7)
    blinking_share: float = 0.15
    """Of pictures, whose eyes are shut. It applies in the last part of training."""
    coupling: tuple[float, float] = (0.3, 0.05)
    """The rates while training. Each stage's own are then chosen on validation faces."""
    stages: tuple[StageDesign, ...] = (
        StageDesign([30], 26, 26, reach=0.1, side=48, layers=_WHOLE_FACE),
        StageDesign(_COARSE, 32, 40, reach=0.04),
        StageDesign(_MIDDLE, 48, 68, reach=0.02),
        StageDesign(range(68), 64, 104, reach=0.01),
    )
    rate: float = 3e-3


FINE_TUNING = DeepRecipe(steps_per_face=3, rate=4e-4)
