"""Shape-indexed points: places at which features are read, which move with the landmarks."""

from dataclasses import dataclass

import numpy as np

from facefit.geometry.similarity import Points
from facefit.runtime.kernel import Array, Floats, kernel
from facefit.runtime.simd.lanes import item

_MOST_PARTS = 3


@dataclass(frozen=True, eq=False)
class ShapeIndexedPoints:
    """Each is a weighted mean of up to three landmarks, plus an offset in face coordinates."""

    landmarks: Array
    """(sample points, 1 to 3) uint16."""
    weights: Floats
    offsets: Array
    """(sample points,) complex64."""

    def __post_init__(self) -> None:
        typed = self.landmarks.dtype == np.uint16 and self.weights.dtype == np.float32 and np.iscomplexobj(self.offsets)
        shapes = [(len(self.offsets), parts + 1) for parts in range(_MOST_PARTS)]
        if not (typed and self.landmarks.shape == self.weights.shape and self.weights.shape in shapes):
            raise ValueError("the shape-indexed points' arrays do not match")

    @classmethod
    def of(cls, landmarks: Array, weights: Array, offsets: Array) -> ShapeIndexedPoints:
        return cls(landmarks.astype(np.uint16), weights.astype(np.float32), offsets.astype(np.complex64))

    @classmethod
    def around(cls, offsets: Points) -> ShapeIndexedPoints:
        """From (landmarks, sample points) offsets, each from its own landmark alone."""
        landmarks = np.arange(len(offsets)).repeat(offsets.shape[1])[:, None]
        return cls.of(landmarks, np.ones(landmarks.shape), offsets.ravel())

    def __len__(self) -> int:
        return len(self.offsets)

    def __call__(self, points: Points) -> Points:
        """From landmarks in face coordinates."""
        return place(self.landmarks, self.weights, self.offsets, points, 1 + 0j)

    def jacobian(self, modes: Points) -> Points:
        """How each moves with each of (modes, points) moves of the landmarks, as (modes, sample points)."""
        return (modes[:, self.landmarks] * self.weights).sum(2)


def square(side: int) -> Points:
    """A grid of unit steps about the origin, row by row."""
    line = np.arange(side) - (side - 1) / 2
    return (line + 1j * line[:, None]).ravel()


@kernel
def place(landmarks: Array, weights: Floats, offsets: Array, points: Points, axis: complex) -> Points:
    """The sample points of a face whose x axis in the points' coordinates is `axis`."""
    places, parts = np.empty(len(offsets), np.complex128), weights.shape[1]
    for index in range(len(offsets)):
        sample_point = offsets[index] * axis
        for part in range(min(parts, _MOST_PARTS)):  # With a known bound, the loop is unrolled.
            point, weight = item(points, item(landmarks, index * parts + part)), item(weights, index * parts + part)
            sample_point += complex(weight * point.real, weight * point.imag)
        places[index] = sample_point
    return places
