"""A short description of how a person looks, good enough to tell apart the people in one video."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from facefit.alignment.sift import Sampling
from facefit.compute.kernel import Floats, kernel
from facefit.geometry.placement import Placement
from facefit.imaging.pyramid import Pyramid
from facefit.io.model_files import BUNDLED, read_model
from facefit.layers.dense import Dense, dot

# Fixed in the face's frame rather than on landmarks, so that any scheme has them: the face, then the hair.
_SITES = np.append(
    np.linspace(-0.39, 0.39, 4) + 1j * np.linspace(-0.36, 0.42, 4)[:, None], [-0.4 - 0.6j, -0.7j, 0.4 - 0.6j]
)
_SAMPLING = Sampling(face_size=30.0, cell=0.1, span=1.8)


def descriptors(image: Pyramid, frame: Placement) -> Floats:
    return _SAMPLING.describe(image, frame, frame.to_image(_SITES))


@dataclass(frozen=True, eq=False)
class AppearanceModel:
    projection: Dense
    """Keeps what differs between people, and drops what pose, light and occlusion change."""

    def __call__(self, image: Pyramid, frame: Placement) -> Floats:
        """A look: a unit vector. The product of two is near 1 for one person and near 0 for two."""
        look = self.projection(descriptors(image, frame))
        return blended(look, look, 0.0)


@kernel
def blended(look: Floats, other: Floats, share: float) -> Floats:
    """The unit vector a share of the way from one look to another."""
    result = np.empty_like(look)
    for index in range(len(look)):
        result[index] = look[index] + share * (other[index] - look[index])
    gain = 1 / (math.sqrt(dot(result, result)) + 1e-9)
    for index in range(len(look)):
        result[index] *= gain
    return result


@cache
def bundled_appearance() -> AppearanceModel:
    return read_model(BUNDLED / "appearance.facefit", {"appearance": AppearanceModel})[0]
