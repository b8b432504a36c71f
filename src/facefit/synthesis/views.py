"""One training view: a subject seen through a window, augmented, with all its labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from facefit.geometry.schemes import PARTS
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.imaging.window import Window
from facefit.models.loading import bundled_head
from facefit.morphable.model import YAW, mirrored_parameters, transformed
from facefit.runtime.kernel import Array, Doubles, Floats
from facefit.synthesis.augmentation import backlight, cut_edge, darken, degrade, occlude, random_shift
from facefit.synthesis.subjects import Subject
from facefit.synthesis.wearables import wear_fitted_mask, wear_lenses

_HARDSHIPS = 3 * ["darkness"] + 2 * ["backlight", "lenses"] + ["mask"]
_EYES = list(PARTS["eyes"])
_SEE_THROUGH = 0.3  # The share of light that lenses pass, over which the eyes behind them count as in view.


class Augmentation(NamedTuple):
    """The shares of views that are partly covered; that get other light, blur and noise; and that get a hardship."""

    occluded: float
    degraded: float
    hard: float = 0.0
    """Darkness, backlight, dark lenses or a mask."""


class View(NamedTuple):
    """Positions are pixels from the middle of the view."""

    pixels: Floats
    points: Points
    labelled: Array
    parameters: Doubles | None
    uncovered: Doubles
    """For each point, 0 if something lies in front of it and otherwise 1."""
    facing: Doubles
    """For each point, 0 if the head itself hides it and otherwise 1."""


def augmented_view(
    subject: Subject, window: Window, side: int, rng: Generator, augmentation: Augmentation, textures: Sequence[Pyramid]
) -> View:
    view, points, parameters = subject.render(window, side), window.points(subject.points), subject.parameters
    (facing, uncovered), labelled = _visibilities(subject), subject.labelled
    if parameters is not None:
        parameters = transformed(parameters, window.frame.inverse())
        if window.mirrored:
            parameters = mirrored_parameters(parameters, bundled_head().symmetry)
    if window.mirrored:
        mirror = list(subject.scheme.mirror)
        points, facing, uncovered, labelled = points[mirror], facing[mirror], uncovered[mirror], labelled[mirror]

    (centre, axis), middle = Similarity.around(points, 0), (side - 1) / 2 * (1 + 1j)
    size = min(abs(axis), side)
    hardship = rng.choice(_HARDSHIPS) if augmentation.hard and rng.random() < augmentation.hard else None
    if hardship == "lenses" and subject.scheme.is_ibug:
        uncovered[_EYES] *= wear_lenses(view, rng, points[_EYES].reshape(2, -1) + middle, size) > _SEE_THROUGH
    elif hardship == "mask" and subject.scheme.is_ibug:
        uncovered[_under(wear_fitted_mask(view, rng, points + middle), points + middle)] = 0
    if rng.random() < augmentation.occluded:
        for _ in range(1 + (rng.random() < 0.2)):
            covered = occlude(view, rng, middle + centre + size * random_shift(rng, 0.3), size, textures)
            uncovered[_under(covered, points + middle)] = 0
    if rng.random() < augmentation.degraded:
        view = degrade(view, rng, blur=size / 38)
    if hardship == "backlight":
        view = backlight(view, rng, Similarity(centre + middle, complex(size)))
    elif hardship == "darkness":
        view = darken(view, rng)
    if rng.random() < 0.06 * augmentation.degraded:
        cut_edge(view, rng, centre, size)
    return View(view, points, labelled, parameters, uncovered, facing)


def _visibilities(subject: Subject) -> tuple[Doubles, Doubles]:
    """Which points face the camera, and which are uncovered. A known visibility is split between the two."""
    facing, known, turned = np.ones(len(subject.points)), subject.visibility, subject.turned
    if subject.parameters is not None and subject.scheme.is_ibug:
        facing = turned.visibility if turned else bundled_head().model.visibility(subject.parameters[YAW])
    if known is None:
        return facing, np.ones(len(facing))
    if turned:
        return facing, known.copy()
    facing = np.maximum(facing, known)
    return facing, 1 - (facing - known) / np.maximum(facing, 0.5)


def _under(mask: Array, points: Points) -> Array:
    rows, columns = (np.rint(part).astype(int).clip(0, len(mask) - 1) for part in (points.imag, points.real))
    return np.asarray(mask[rows, columns])
