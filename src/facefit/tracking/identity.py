"""An embedding of a face, good enough to tell apart the people in one video."""

from dataclasses import dataclass

import numpy as np

from facefit.alignment.features.sift import DescriptorScale
from facefit.geometry.schemes import Scheme
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Floats
from facefit.runtime.layers.dense import Dense

SITES = [17, 19, 21, 22, 24, 26, 36, 39, 42, 45, 27, 29, 31, 35, 48, 51, 54, 57, 1, 4, 8, 12, 15]
"""The iBUG points that are described finely."""

# A coarse grid in the face's frame, and then the hair.
_GRID = np.append(
    np.linspace(-0.39, 0.39, 4) + 1j * np.linspace(-0.36, 0.42, 4)[:, None], [-0.4 - 0.6j, -0.7j, 0.4 - 0.6j]
)
_COARSE, _FINE = DescriptorScale(face_size=30.0, cell=0.1, span=1.8), DescriptorScale(face_size=56.0, cell=0.055)


def descriptors(image: Pyramid, frame: Similarity, sites: Points) -> Floats:
    return np.concatenate([_COARSE.describe(image, frame, frame.to_image(_GRID)), _FINE.describe(image, frame, sites)])


@dataclass(frozen=True, eq=False)
class EmbeddingModel:
    components: Dense
    """Each descriptor's principal ones."""
    projection: Dense
    """Keeps what differs between people, and drops what pose, expression and light change."""
    usual_sites: Points
    """In the face's frame. They stand in for points that a scheme lacks."""

    def __call__(self, image: Pyramid, frame: Similarity, points: Points, scheme: Scheme) -> Floats:
        """A unit vector. The cosine similarity of two is high for one person, and near 0 for two."""
        sites = scheme.as_ibug(points)[SITES] if scheme.ibug68 else np.full(len(SITES), np.nan)
        sites = np.where(np.isnan(sites), frame.to_image(self.usual_sites), sites)
        return unit(self.projection(self.components(descriptors(image, frame, sites))))


def unit(vector: Floats) -> Floats:
    return vector / np.float32(np.sqrt(vector @ vector) + 1e-9)
