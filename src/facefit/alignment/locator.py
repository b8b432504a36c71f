"""Linear regressors that bring a rough box onto its face before a cascade starts."""

import cmath
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import NamedTuple

import numpy as np

from facefit.alignment.features.sift import SCALE_FIELDS, DescriptorScale, describe_anew
from facefit.alignment.shape_model import transform_face
from facefit.geometry.similarity import Points, Similarity, transform_points
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Array, Doubles, Floats, kernel, pretyped, thin_kernel
from facefit.runtime.layers.dense import Dense, PackedDense, multiply, stacked, unstacked

_GRID = (np.linspace(-0.45, 0.45, 4) + 1j * np.linspace(-0.45, 0.45, 4)[:, None]).ravel()


@dataclass(frozen=True, eq=False)
class Locator:
    """A linear regressor that moves, scales and rotates a rough box onto the face."""

    scale: DescriptorScale
    regressor: Dense

    @staticmethod
    def features(scale: DescriptorScale, image: Pyramid, frame: Similarity) -> Floats:
        return scale.describe(image, frame, frame.to_image(_GRID))

    def __post_init__(self) -> None:
        if not self.scale.face_size:
            raise ValueError("a locator needs a view of its own")


class PackedLocators(NamedTuple):
    scales: Array
    """A record of `SCALE_FIELDS` for each."""
    regressors: PackedDense

    @classmethod
    def of(cls, locators: Sequence[Locator]) -> PackedLocators:
        scales = np.array([astuple(each.scale) for each in locators], SCALE_FIELDS)
        return pretyped(cls(scales, stacked([each.regressor for each in locators])))


@thin_kernel
def locate(image: Pyramid, box: Similarity, locators: PackedLocators) -> Similarity:
    scales, regressors = locators
    for index in range(len(scales)):
        scale, grid = scales[index], transform_points(_GRID, box)
        features = describe_anew(image, box, grid, scale["face_size"], scale["cell"], scale["span"])
        right, down, log_scale, roll = multiply(features, unstacked(regressors, index))[:4]
        centre = box.centre + box.axis * complex(right, down)
        box = Similarity(centre, box.axis * cmath.exp(complex(np.float64(log_scale), roll)))
    return box


@kernel
def initial_face(
    image: Pyramid, box: Similarity, mean: Points, parameters: Doubles, locators: PackedLocators
) -> tuple[Points, Doubles]:
    """The mean face, laid on the located box."""
    return transform_face(mean, parameters, locate(image, box, locators))
