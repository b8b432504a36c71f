"""One training view: a subject seen through a window, augmented, with all its labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.imaging.window import Window
from facefit.models.loading import bundled_head
from facefit.morphable.model import YAW, mirrored_parameters, transformed
from facefit.runtime.kernel import Array, Doubles, Floats
from facefit.synthesis.augmentation import cut_edge, degrade, occlude, random_shift
from facefit.synthesis.subjects import Subject


class Augmentation(NamedTuple):
    """The shares of views that are partly covered, and that get other light, blur and noise."""

    occluded: float
    degraded: float


class View(NamedTuple):
    """Positions are pixels from the middle of the view."""

    pixels: Floats
    points: Points
    labelled: Array
    parameters: Doubles | None
    uncovered: Doubles
    """For each point, 0 under a pasted occluder and otherwise 1."""
    facing: Doubles
    """For each point, 0 if the head itself hides it and otherwise 1."""


def augmented_view(
    subject: Subject, window: Window, side: int, rng: Generator, augmentation: Augmentation, textures: Sequence[Pyramid]
) -> View:
    view, points, parameters = subject.render(window, side), window.points(subject.points), subject.parameters
    facing, labelled = np.ones(len(points)), subject.labelled
    if parameters is not None:
        head, turned = bundled_head(), subject.turned
        if subject.scheme.is_ibug:
            facing = turned.visibility if turned else head.model.visibility(parameters[YAW])
        parameters = transformed(parameters, window.frame.inverse())
        if window.mirrored:
            parameters = mirrored_parameters(parameters, head.symmetry)
    if window.mirrored:
        mirror = list(subject.scheme.mirror)
        points, facing, labelled = points[mirror], facing[mirror], labelled[mirror]

    (centre, axis), middle = Similarity.around(points, 0), (side - 1) / 2 * (1 + 1j)
    size, uncovered = min(abs(axis), side), np.ones(len(points))
    if rng.random() < augmentation.occluded:
        pixels = np.rint(points + middle)
        rows, columns = (part.astype(int).clip(0, side - 1) for part in (pixels.imag, pixels.real))
        for _ in range(1 + (rng.random() < 0.2)):
            covered = occlude(view, rng, middle + centre + size * random_shift(rng, 0.3), size, textures)
            uncovered[covered[rows, columns]] = 0
    if rng.random() < augmentation.degraded:
        view = degrade(view, rng, blur=size / 38)
    if rng.random() < 0.06 * augmentation.degraded:
        cut_edge(view, rng, centre, size)
    return View(view, points, labelled, parameters, uncovered, facing)
