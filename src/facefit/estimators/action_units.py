"""Action units from the skin's texture and the landmarks' places, each read only where its muscle acts."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from facefit.alignment.features.sift import DescriptorScale
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Points, Similarity, align, as_points
from facefit.imaging.pyramid import Pyramid
from facefit.models.files import BUNDLED, read_model
from facefit.models.loading import bundled_head
from facefit.morphable.model import FACE_MILLIMETRES
from facefit.runtime.kernel import Array, Doubles, Floats, kernel
from facefit.runtime.layers.dense import Dense

# Each site lies a share of the way from one of iBUG's points to another. Those off the middle have a mirror image.
_PLACES = {
    "forehead": (30, 27, 2.1),
    "outer forehead": (41, 19, 1.7),
    "glabella": (21, 22, 0.5),
    "inner brow": (20, 21, 0.8),
    "outer brow": (17, 19, 0.45),
    "upper lid": (37, 38, 0.5),
    "lower lid": (40, 41, 0.5),
    "crow's feet": (39, 36, 1.35),
    "cheek": (41, 48, 0.28),
    "nose root": (27, 28, 0.2),
    "nose side": (39, 31, 0.5),
    "nostril": (33, 31, 1.4),
    "fold": (31, 4, 0.33),
    "lip corner": (60, 48, 0.8),
    "dimple": (54, 48, 1.22),
    "upper lip": (49, 50, 0.7),
    "lower lip": (59, 58, 0.7),
    "between the lips": (62, 66, 0.5),
    "under the corner": (48, 6, 0.45),
    "chin": (57, 8, 0.45),
}


def _sites() -> dict[tuple[int, int, float], str]:
    sites = {place: name for name, place in _PLACES.items()}
    for name, (start, end, share) in _PLACES.items():
        if IBUG_68.mirror[start] != end or share != 0.5:
            sites[IBUG_68.mirror[start], IBUG_68.mirror[end], share] = name
    return sites


SITES = _sites()
_ENDS, _SHARES = np.array([site[:2] for site in SITES]), np.array([site[2] for site in SITES])
_SCALE = DescriptorScale(face_size=72.0, cell=0.045, span=1.5)


class Unit(NamedTuple):
    blendshape: str
    """The nearest in the rig, without its side."""
    part: str
    """The one of the `PARTS` that it moves."""
    sites: tuple[str, ...]
    is_habitual: bool = True
    """Whether some people's resting faces look like it."""


_LIPS = "upper lip", "lower lip", "between the lips", "lip corner"
UNITS = {
    "AU01": Unit("browInnerUp", "brows", ("forehead", "glabella", "inner brow")),
    "AU02": Unit("browOuterUp", "brows", ("outer forehead", "outer brow")),
    "AU04": Unit("browDown", "brows", ("glabella", "inner brow", "nose root")),
    "AU05": Unit("eyeWide", "eyes", ("upper lid", "lower lid")),
    "AU06": Unit("cheekSquint", "eyes", ("lower lid", "crow's feet", "cheek"), is_habitual=False),
    "AU07": Unit("eyeSquint", "eyes", ("upper lid", "lower lid", "crow's feet")),
    "AU09": Unit("noseSneer", "nose", ("nose root", "nose side", "nostril")),
    "AU12": Unit("mouthSmile", "mouth", ("lip corner", "dimple", "fold"), is_habitual=False),
    "AU14": Unit("mouthDimple", "mouth", ("lip corner", "dimple")),
    "AU15": Unit("mouthFrown", "mouth", ("lip corner", "under the corner", "lower lip")),
    "AU17": Unit("mouthShrugLower", "mouth", ("chin", "lower lip", "under the corner")),
    "AU20": Unit("mouthStretch", "mouth", (*_LIPS, "dimple", "under the corner")),
    "AU23": Unit("mouthPress", "mouth", _LIPS),
    "AU25": Unit("mouthLowerDown", "mouth", _LIPS, is_habitual=False),
    "AU26": Unit("jawOpen", "mouth", (*_LIPS, "chin"), is_habitual=False),
}


@dataclass(frozen=True, eq=False)
class UnitModel:
    """Each unit's log odds are the sum of two linear functions."""

    of_texture: Dense
    of_shape: Dense
    resting: Doubles
    """(68, 3): the mean offsets of the landmarks of faces at rest."""

    def shape_logits(self, offsets: Doubles) -> Floats:
        return self.of_shape(offsets.astype(np.float32))[: len(UNITS)]

    def texture_logits(self, descriptors: Floats) -> Floats:
        return self.of_texture(descriptors)[: len(UNITS)]


@cache
def bundled_units() -> UnitModel:
    return read_model(BUNDLED / "units.facefit", {"units": UnitModel})[0]


@cache
def _upright_face() -> Points:
    """About one wide."""
    return as_points(bundled_head().model.mean[: IBUG_68.points, :2]) / FACE_MILLIMETRES


def site_descriptors(image: Pyramid, points: Points) -> Floats:
    """From iBUG's points."""
    return _SCALE.describe(image, *_placed(_upright_face(), points, _ENDS, _SHARES))


@kernel
def _placed(mean: Points, points: Points, ends: Array, shares: Doubles) -> tuple[Similarity, Points]:
    sites = np.empty(len(shares), np.complex128)
    for index in range(len(shares)):
        start, end = points[ends[index, 0]], points[ends[index, 1]]
        sites[index] = start + shares[index] * (end - start)
    return align(mean, points), sites
