"""Augmented patches of a face's two eyes, with what is known of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from facefit.estimators.eyes import BLINK_SIDE, GAZE_SIDE, IRIS_UNIT, TURN_UNIT, with_head
from facefit.geometry.similarity import Points, Similarity, as_xy
from facefit.imaging.eye_patches import EyePlaces, eye_patches, left_mirrored
from facefit.imaging.pyramid import Pyramid, warp
from facefit.morphable.model import FACE_MILLIMETRES
from facefit.runtime.kernel import Doubles, Floats
from facefit.synthesis.augmentation import darken, degrade, occlude, random_shift, random_stretch
from facefit.synthesis.eyes import move_irises, shut_eyes
from facefit.synthesis.wearables import wear_lenses
from facefit.training.eye_data import CORNERS, EYE_POINTS, LOWER_LID, UPPER_LID, EyeFace

_VIEW_WIDTH, _VIEW_HEIGHT = 132, 52  # Millimetres.
_FINEST, _COARSEST = 1.0, 5.0  # Millimetres a pixel.
_SHUTTING, _LENSES, _OCCLUDED, _DEGRADED, _DARK, _SMALL = 0.07, 0.035, 0.1, 0.7, 0.05, 0.3  # Shares of samples.
_OTHER_SKIN, _DARK_LINES = 0.04, [*range(17, 27), *range(31, 36), 48, 54, 62]  # A share; and iBUG's points.
_TURNING, _NEARLY_STRAIGHT, _NEARLY_FRONTAL = 0.4, 0.2, 0.45  # A share, and radians.
_FURTHEST, _EYEBALL = 5.0, 11.5  # Millimetres: that an iris is moved, and from it to where the eye turns about.
_HEAD_NOISE = 0.03  # Radians.
_USUAL_HEAD = 0.8  # Columbia's heads are turned by about this share of what was asked of them.


class Sample(NamedTuple):
    """A row for each eye, in its own patch's directions and the networks' units. NaN is unknown."""

    patches: Floats
    small_patches: Floats
    covered: Floats
    shut: Floats
    iris: Floats
    turn: Floats
    landmarks: Floats
    """The middles of the fitted corners, upper lid and lower lid."""


def draw_sample(face: EyeFace, rng: Generator, other: EyeFace, textures: Sequence[Pyramid]) -> Sample:
    """`other` and `textures` are what may cover it."""
    view, window = _band(face, rng)
    points, step = window.to_face(face.points), face.places.step / window.axis
    covered, shut, gaze = face.covered.copy(), face.shut.copy(), face.gaze
    if rng.random() < _SHUTTING and not shut.any():
        # Eyes that the same warp leaves ajar keep its traces from giving it away.
        is_shut = rng.random() < 0.6
        shut_eyes(view, points, 1.0 if is_shut else rng.uniform(0.3, 0.65))
        shut[:], gaze = is_shut, complex(np.nan, np.nan)
    elif (
        rng.random() < _TURNING and abs((gaze - face.head).real) < _NEARLY_STRAIGHT and abs(face.head) < _NEARLY_FRONTAL
    ):
        # Columbia's people all look near the camera, which a network would otherwise learn to answer.
        millimetres = rng.uniform(-_FURTHEST, _FURTHEST)
        move_irises(view, points, millimetres * abs(step))
        gaze = complex(np.arcsin(np.clip(np.sin(gaze.real) + millimetres / _EYEBALL, -1, 1)), gaze.imag)
    _cover(view, rng, points[EYE_POINTS], abs(step), covered, other, textures)
    if rng.random() < _DEGRADED:
        view = degrade(view, rng, blur=1.8 * abs(step) + 0.3)
    if rng.random() < _DARK:
        view = darken(view, rng)
    image = Pyramid.of(np.rint(view).astype(np.uint8))

    # Other landmark models, and other frames, put the patches a little elsewhere.
    spread = 2.5 if rng.random() < 0.15 else 1
    shifts = random_shift(rng, 0.7 * spread) + np.array([random_shift(rng, 0.6 * spread) for _ in range(2)])
    stretch = random_stretch(rng, 0.05 * spread, 2 * spread)
    places = EyePlaces(window.to_face(face.places.centres) + step * shifts, step * stretch)
    head, trust = _told_head(face, rng)
    head, gaze = (bearing * abs(stretch) / stretch for bearing in (head, gaze))

    eyes = points[EYE_POINTS]
    middles = [places.to_patches(eyes[:, part].mean(1)) for part in (CORNERS, UPPER_LID, LOWER_LID)]
    return Sample(
        with_head(eye_patches(image, *places, GAZE_SIDE), head, trust),
        eye_patches(image, *places, BLINK_SIDE),
        covered.astype(np.float32),
        shut.astype(np.float32),
        _in_units(places.to_patches(window.to_face(face.irises)), IRIS_UNIT),
        _in_units(left_mirrored(np.full(2, gaze - head)), TURN_UNIT),
        _in_units(np.stack(middles, 1), IRIS_UNIT),
    )


def _band(face: EyeFace, rng: Generator) -> tuple[Floats, Similarity]:
    """A level picture of both eyes, often as a poorer camera would take it, and where its pixels lie in the photo."""
    coarseness = np.exp(rng.uniform(np.log(_FINEST), np.log(_COARSEST))) if rng.random() < _SMALL else _FINEST
    rows, columns, step = round(_VIEW_HEIGHT / coarseness), round(_VIEW_WIDTH / coarseness), face.places.step
    centre, step = complex(face.places.centres.mean()), complex(step * coarseness)
    corner = centre - step * complex(columns - 1, rows - 1) / 2
    return warp(face.image, centre, step, 1j * step, rows, columns), Similarity(corner, step)


def _cover(
    view: Floats,
    rng: Generator,
    eyes: Points,
    millimetre: float,
    covered: Doubles,
    other: EyeFace,
    textures: Sequence[Pyramid],
) -> None:
    """Now and then, lay lenses or something else over the view, and note it in `covered`."""
    if rng.random() < _LENSES:
        passed = wear_lenses(view, rng, eyes, FACE_MILLIMETRES * millimetre)
        covered[:] = 1 if passed < 0.1 else np.where(covered == 1, 1, np.nan)
    if rng.random() < _OTHER_SKIN:
        # A brow, a nostril or the gap between two fingers is a dark line on skin, as a shut eye is.
        centre = rng.choice(other.points[_DARK_LINES]) + other.places.step * random_shift(rng, 4)
        step = other.places.step / millimetre * random_stretch(rng, 0.2, 15) / rng.uniform(1, 4)
        eye = eyes[rng.integers(2)].mean()
        offset = complex(view.shape[1], view.shape[0]) / 2 - eye
        view[:], covered[:] = warp(other.image, complex(centre + step * offset), step, 1j * step, *view.shape), 1
        if abs(step) * millimetre > 0.5 * abs(other.places.step):  # It may show the other face's own eye.
            covered[np.abs(eyes.mean(1) - eye) > 0] = np.nan
    if rng.random() < _OCCLUDED:
        centre = rng.choice(eyes.ravel()) + random_shift(rng, 22 * millimetre)
        mask = occlude(view, rng, centre, FACE_MILLIMETRES * millimetre * rng.uniform(0.7, 2), textures)
        rows, columns = np.rint(eyes.imag).astype(int), np.rint(eyes.real).astype(int)
        hidden = mask[rows.clip(0, len(mask) - 1), columns.clip(0, mask.shape[1] - 1)].sum(1)
        covered[:] = np.select([(hidden >= 5) | (covered == 1), hidden <= 1], [1, covered], np.nan)


def _told_head(face: EyeFace, rng: Generator) -> tuple[complex, float]:
    if not np.isnan(face.true_head) and rng.random() < 0.5:
        return _USUAL_HEAD * face.true_head + random_shift(rng, 2.5 * _HEAD_NOISE), 1.0
    if rng.random() < 0.1:  # As under a mask.
        return face.head + random_shift(rng, 3 * _HEAD_NOISE), rng.uniform(0, 0.3)
    return face.head + random_shift(rng, _HEAD_NOISE), face.trust


def _in_units(points: Points, unit: float) -> Floats:
    return (as_xy(points) / unit).astype(np.float32)
