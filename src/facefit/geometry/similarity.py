"""Points, and the similarity transforms that say where a face sits in an image.

Inside facefit a 2D point is the complex number x + iy, so that scaling and rotating a shape is one
multiplication. `as_points` and `as_xy` convert at the edges.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from facefit.runtime.kernel import Doubles, helper, kernel

Points = NDArray[np.complex128]


def as_points(xy: ArrayLike) -> Points:
    """(..., 2) coordinates as (...) complex points."""
    return np.ascontiguousarray(xy, np.float64).view(np.complex128)[..., 0]


def as_xy(points: Points) -> Doubles:
    """(...) complex points as (..., 2) coordinates."""
    return np.ascontiguousarray(points)[..., None].view(np.float64)


def bounds(points: Points) -> Doubles:
    """The box x0, y0, x1, y1 around some points."""
    x, y = points.real, points.imag
    return np.array([x.min(), y.min(), x.max(), y.max()])


class Similarity(NamedTuple):
    """A similarity transform from face coordinates (upright, centred, about one wide) to pixels.

    As it maps the unit square onto a face, it also serves as that face's rotated box.
    """

    centre: complex
    axis: complex
    """The face's x axis in the image: its length is the face's size, its angle the clockwise roll."""

    @classmethod
    def of_box(cls, box: Sequence[float] | Doubles) -> Similarity:
        """The upright transform onto a box x0, y0, x1, y1."""
        x0, y0, x1, y1 = box
        return cls(complex(x0 + x1, y0 + y1) / 2, complex(x1 - x0 + y1 - y0) / 2)

    @classmethod
    def around(cls, points: Points, roll: float) -> Similarity:
        """The transform onto the tightest box around some points that is rotated by `roll` radians."""
        rotation = complex(np.cos(roll), np.sin(roll))
        upright = cls.of_box(bounds(points / rotation))
        return cls(upright.centre * rotation, upright.axis * rotation)

    @property
    def size(self) -> float:
        return abs(self.axis)

    def to_image(self, points: Points) -> Points:
        return self.centre + self.axis * points

    def to_face(self, points: Points) -> Points:
        return (points - self.centre) / self.axis

    def inverse(self) -> Similarity:
        return Similarity(-self.centre / self.axis, 1 / self.axis)

    def moved(self, shift: complex, stretch: complex) -> Similarity:
        """Shifted in face coordinates, then scaled and rotated by the factor `stretch`."""
        return Similarity(complex(self.centre + self.axis * shift), complex(self.axis * stretch))


@helper
def transform_points(points: Points, transform: Similarity) -> Points:
    """`Similarity.to_image`, for kernels."""
    result = np.empty_like(points)
    for index in range(len(points)):
        result[index] = transform.centre + transform.axis * points[index]
    return result


@kernel
def align(reference: Points, points: Points) -> Similarity:
    """The transform that lays a reference shape over `points`, passing over any that are NaN.

    Rotation and translation are the least-squares ones. The scale matches the two shapes' spreads, which
    unlike the least-squares scale does not shrink as a head turns away from the reference.
    """
    reference_centre, centre, known = 0j, 0j, 1e-12
    for index in range(len(points)):
        if points[index] == points[index]:
            reference_centre, centre, known = reference_centre + reference[index], centre + points[index], known + 1
    reference_centre, centre = reference_centre * (1 / known), centre * (1 / known)
    product, reference_spread, spread = 1e-12 + 0j, 1e-12, 1e-12
    for index in range(len(points)):
        if points[index] != points[index]:
            continue
        source, target = reference[index] - reference_centre, points[index] - centre
        product += target * source.conjugate()
        reference_spread += source.real**2 + source.imag**2
        spread += target.real**2 + target.imag**2
    axis = product * (np.sqrt(spread / reference_spread) / abs(product))
    return Similarity(centre - axis * reference_centre, axis)


@kernel
def mean_distance(points: Points, others: Points) -> float:
    result = 0.0
    for index in range(len(points)):
        gap = points[index] - others[index]
        result += np.sqrt(gap.real**2 + gap.imag**2)
    return result / len(points)
