"""Random, augmented views of the detector's training photos."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from facefit.geometry.similarity import Similarity
from facefit.imaging.chroma import with_chroma
from facefit.imaging.window import Window
from facefit.runtime.kernel import Array, Floats
from facefit.synthesis.augmentation import (
    backlight,
    cut_edge,
    degrade,
    occlude,
    paste_shape,
    random_shift,
    random_stretch,
    random_texture,
    wear_mask,
)
from facefit.training.scenes import Photo

SMALLEST_LABEL = 13

_FULL_WEIGHT_SIZE = 26  # Smaller faces are drawn less often, since they are not sought by default.
_CROP_SHARE, _GRAY_SHARE = 0.22, 0.2
_HARDSHIPS = 3 * ["occluder"] + 2 * ["backlight", "edge"] + ["mask"]


def slight_roll(rng: Generator) -> complex:
    return complex(np.exp(1j * np.radians(rng.normal(0, 8) if rng.random() < 0.75 else rng.uniform(-50, 50))))


def any_roll(rng: Generator) -> complex:
    """Half the time near a quarter turn, as in a photo stored on its side."""
    return 1j ** int(rng.integers(1, 4)) * random_stretch(rng, 0, 10 if rng.random() < 0.5 else 180)


class View(NamedTuple):
    pixels: Floats
    hides_others: bool
    """Whether faces other than the subject may have been painted over."""
    painted: list[Array]
    """Masks of what no longer shows the photo."""


def in_colour(luma: Floats, photo: Photo, window: Window, painted: Sequence[Array], rng: Generator) -> Floats:
    """A (side, side, 1) view with its chroma, under another light; or as if the photo were gray."""
    centres, steps = np.array(window.frame, np.complex128)[:, None]
    view = with_chroma(luma[None], photo.colours, centres, steps, window.mirrored)[0]
    for mask in painted:
        view[mask, 1:] = rng.normal(0, rng.choice([0.1, 0.7]), 2)
    is_gray = rng.random() < _GRAY_SHARE
    saturation = 0 if is_gray else np.exp(rng.normal(-0.05, 0.25))
    for channel in 1, 2:
        view[..., channel] = view[..., channel] * np.float32(saturation) + np.float32(
            0 if is_gray else rng.normal(0, 0.15)
        )
    return view


class Views:
    def __init__(self, photos: Sequence[Photo]) -> None:
        self.scenes = [photo for photo in photos if not photo.is_crop]
        self.crops = [photo for photo in photos if photo.is_crop]
        self._textures = [photo.image for photo in self.scenes if not len(photo.centres)]
        self._faces = [
            (photo, index)
            for photo in self.scenes
            for index in np.flatnonzero(~photo.ignored & (np.abs(photo.axes) >= SMALLEST_LABEL))
        ]
        sizes = np.array([abs(photo.axes[index]) for photo, index in self._faces])
        weights = np.minimum(sizes, _FULL_WEIGHT_SIZE) ** 3
        self._shares, self.face_count = np.cumsum(weights / weights.sum())[:-1], len(self._faces)

    def face(self, rng: Generator) -> tuple[Photo, Similarity, bool]:
        """A random face's photo and box, and whether that is exact."""
        if self.crops and rng.random() < _CROP_SHARE:
            photo, index = self.crops[rng.integers(len(self.crops))], np.intp(0)
        else:
            photo, index = self._faces[self._shares.searchsorted(rng.random())]
        return photo, Similarity(complex(photo.centres[index]), complex(photo.axes[index])), photo.exact[index]

    def render(
        self, photo: Photo, window: Window, side: int, subject: Similarity, is_plain: bool, rng: Generator
    ) -> View:
        """In poor light, and with at most one hardship for a subject, which is given in the window's coordinates.

        Only a plain, large face can bear one: a face made unrecognisable would teach false positives.
        Non-faces get them too, or they would be a cue.
        """
        view, middle = window.render(photo.image, side), (side - 1) / 2 * (1 + 1j)
        placed, size_in_photo = Similarity(subject.centre + middle, subject.axis), subject.size * window.frame.size
        painted = []
        if is_framed := bool(self._textures) and rng.random() < (0.6 if photo.is_crop else 0.04):
            before, view = view, self._surrounded(view, photo, window, placed, rng)
            painted.append(np.abs(view - before) > 0.5)
        view = degrade(view, rng, blur=placed.size / 22 * min(size_in_photo / 48, 1), strength=0.7, noise=0.008)
        has_hardship = is_plain and rng.random() < 0.5 * min(size_in_photo / 60, 1)
        hardship = _HARDSHIPS[rng.integers(len(_HARDSHIPS))] if has_hardship else None
        before = view.copy() if hardship else view
        if hardship == "occluder" and self._textures:
            occlude(
                view, rng, placed.centre + placed.size * random_shift(rng, 0.35), 0.85 * placed.size, self._textures
            )
        elif hardship == "mask":
            wear_mask(view, rng, placed)
        elif hardship == "backlight":
            view = backlight(view, rng, placed)
        elif hardship == "edge":
            cut_edge(view, rng, subject.centre, subject.size, least=-0.05)
        if hardship:
            painted.append(view > before if hardship == "backlight" else view != before)
        return View(view, is_framed or hardship in ("backlight", "edge"), painted)

    def _surrounded(self, view: Floats, photo: Photo, window: Window, subject: Similarity, rng: Generator) -> Floats:
        """With another background beyond a crop's edges, or beyond a crop's worth of a scene."""
        background = random_texture(view, rng, subject.size, self._textures)
        if photo.is_crop:
            width, height = photo.image.width, photo.image.height
            centre = complex(window.points(np.array(complex(width - 1, height - 1) / 2)))
            whole = Similarity(centre + (len(view) - 1) / 2 * (1 + 1j), complex(window.axes(np.array(1 + 0j))))
            paste_shape(background, view, whole, width, height, 1.0)
        else:
            paste_shape(background, view, subject, rng.uniform(1.1, 1.8), rng.uniform(1.1, 1.8), 1.0)
        return background
