"""Landmark schemes as data: what the points of a labelling convention mean."""

from dataclasses import dataclass

import numpy as np

from facefit.geometry.placement import Placement, Points, align


@dataclass(frozen=True)
class Scheme:
    """Left and right are the subject's."""

    mirror: tuple[int, ...]
    """For each point, the one that takes its place in a mirror."""
    right_eye: tuple[int, ...]
    left_eye: tuple[int, ...]
    outer_eye_corners: tuple[int, ...]
    ibug68: tuple[int, ...]
    """The points nearest in meaning to iBUG's 68."""
    contours: tuple[tuple[int, ...], ...]
    """Runs of points that follow one line of the face."""


def _span(first: int, last: int) -> tuple[int, ...]:
    step = 1 if last >= first else -1
    return tuple(range(first, last + step, step))


def _loop(first: int, last: int) -> tuple[int, ...]:
    return (*_span(first, last), first)


# fmt: off
IBUG_68 = Scheme(
    mirror=(
        *_span(16, 0), *_span(26, 17), *_span(27, 30), *_span(35, 31), *_span(45, 42), 47, 46,
        *_span(39, 36), 41, 40, *_span(54, 48), *_span(59, 55), *_span(64, 60), *_span(67, 65),
    ),
    right_eye=_span(36, 41),
    left_eye=_span(42, 47),
    outer_eye_corners=(36, 45),
    ibug68=_span(0, 67),
    contours=(
        _span(0, 16), _span(17, 21), _span(22, 26), _span(27, 30), _span(31, 35),
        _loop(36, 41), _loop(42, 47), _loop(48, 59), _loop(60, 67),
    ),
)
WFLW_98 = Scheme(
    mirror=(
        *_span(32, 0), *_span(46, 42), *_span(50, 47), *_span(37, 33), *_span(41, 38), *_span(51, 54),
        *_span(59, 55), *_span(72, 68), *_span(75, 73), *_span(64, 60), *_span(67, 65), *_span(82, 76),
        *_span(87, 83), *_span(92, 88), *_span(95, 93), 97, 96,
    ),
    right_eye=_span(60, 67),
    left_eye=_span(68, 75),
    outer_eye_corners=(60, 72),
    ibug68=(
        *range(0, 33, 2), *_span(33, 37), *_span(42, 46), *_span(51, 59),
        60, 61, 63, 64, 65, 67, 68, 69, 71, 72, 73, 75, *_span(76, 95),
    ),
    contours=(
        _span(0, 32), _loop(33, 41), _loop(42, 50), _span(51, 54), _span(55, 59),
        _loop(60, 67), _loop(68, 75), _loop(76, 87), _loop(88, 95),
    ),
)
# fmt: on
SCHEMES = {68: IBUG_68, 98: WFLW_98}


def mean_shape(shapes: Points) -> Points:
    """The mean of (N, points) shapes in face coordinates, upright as the shapes are on average."""
    centred = shapes - shapes.mean(1, keepdims=True)
    mean = (centred / centred.std(1, keepdims=True)).mean(0)
    mean = np.mean([align(mean, shape).to_face(shape) for shape in shapes], axis=0)
    return Placement.around(mean, 0).to_face(mean)


def tight_placement(reference: Points, points: Points) -> Placement:
    """The tight box around a face, turned with it."""
    return Placement.around(points, float(np.angle(align(reference, points).axis)))
