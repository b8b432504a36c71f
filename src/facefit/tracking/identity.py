"""An embedding of a face, good enough to tell apart the people in one video."""

import math
from dataclasses import dataclass

import numpy as np

from facefit.alignment.features.sift import DescriptorScale
from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Floats, kernel
from facefit.runtime.layers.dense import Dense, dot

# Fixed in the face's frame rather than on landmarks, so that any scheme has them: the face, then the hair.
_PATCH_CENTRES = np.append(
    np.linspace(-0.39, 0.39, 4) + 1j * np.linspace(-0.36, 0.42, 4)[:, None], [-0.4 - 0.6j, -0.7j, 0.4 - 0.6j]
)
_SCALE = DescriptorScale(face_size=30.0, cell=0.1, span=1.8)


def descriptors(image: Pyramid, frame: Similarity) -> Floats:
    return _SCALE.describe(image, frame, frame.to_image(_PATCH_CENTRES))


@dataclass(frozen=True, eq=False)
class EmbeddingModel:
    projection: Dense
    """Keeps what differs between people, and drops what pose, light and occlusion change."""

    def __call__(self, image: Pyramid, frame: Similarity) -> Floats:
        """A unit vector. The cosine similarity of two is near 1 for one person, and near 0 for two."""
        return _normalise(self.projection(descriptors(image, frame)))


@kernel
def blended(embedding: Floats, other: Floats, share: float) -> Floats:
    """The unit vector a share of the way from one embedding to another."""
    result = np.empty_like(embedding)
    for index in range(len(result)):
        result[index] = embedding[index] + share * (other[index] - embedding[index])
    return _normalise(result)


@kernel
def _normalise(vector: Floats) -> Floats:
    """In place."""
    gain = 1 / (math.sqrt(dot(vector, vector)) + 1e-9)
    for index in range(len(vector)):
        vector[index] *= gain
    return vector
