"""Hard negatives: what the earlier stages let through, drawn the more often the more they fool a later one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from scipy.special import expit
from torch import Tensor
from torch.utils import data

from facefit.detection.candidates import Candidates
from facefit.detection.proposals import Area, search_areas
from facefit.detection.refinement import Framing
from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Array
from facefit.training.networks.detector.views import any_roll, slight_roll
from facefit.training.networks.loop import loaded
from facefit.training.scenes import Photo

Search = Callable[[Pyramid, Sequence[Area]], Candidates]
"""The stages before the one in training."""

_PHOTOS_AT_ONCE = 32
_RANDOM_BOXES = 2  # In each photo.
_MOST_WEIGHT = 0.4  # The very hardest are often faces that the labellers missed.
_REACH, _SIZE_RATIO = 0.6, 2.3  # A box this near a face, in the larger one's sizes, is not learned as none.


@dataclass(eq=False)
class Searches(data.Dataset[tuple[Array, ...]]):
    """One round's search of each photo at a new scale and roll. An item is what some photos' backgrounds hold."""

    photos: Sequence[Photo]
    search: Search
    framing: Framing
    seed: Sequence[int]

    def __len__(self) -> int:
        return math.ceil(len(self.photos) / _PHOTOS_AT_ONCE)

    def __getitem__(self, index: int) -> tuple[Array, ...]:
        """For each candidate: its photo's number, its box and its view."""
        rng, found = np.random.default_rng([*self.seed, index]), []
        for number in range(len(self.photos))[index * _PHOTOS_AT_ONCE :][:_PHOTOS_AT_ONCE]:
            photo = self.photos[number]
            boxes = Candidates.joined([self.search(photo.image, _random_areas(photo, rng)), _random_boxes(photo, rng)])
            centres, axes, _ = boxes.take(_is_background(photo, boxes))
            found.append(
                (
                    np.full(len(axes), number),
                    centres,
                    axes,
                    self.framing.views(photo.image, photo.colours, centres, axes),
                )
            )
        return tuple(map(np.concatenate, zip(*found, strict=True)))


class HardNegatives:
    def __init__(
        self, searches: Searches, score: Callable[[Tensor], Tensor], floor: float, device: torch.device
    ) -> None:
        """`score` gives views' logits. `floor` is the weight of a negative that does not fool it at all."""
        found = [
            [each.cpu().numpy() for each in (*boxes, score(views))]
            for *boxes, views in loaded(searches, range(len(searches)), device)
        ]
        self._owners, self._centres, self._axes, logits = map(np.concatenate, zip(*found, strict=True))
        weights = np.minimum(expit(logits, dtype=np.float64), _MOST_WEIGHT) + floor
        self._photos, self._shares = searches.photos, np.cumsum(weights / weights.sum())[:-1]

    def draw(self, rng: Generator) -> tuple[Photo, Similarity]:
        index = self._shares.searchsorted(rng.random())
        return self._photos[self._owners[index]], Similarity(complex(self._centres[index]), complex(self._axes[index]))


def _random_areas(photo: Photo, rng: Generator) -> list[Area]:
    roll = any_roll(rng) if not len(photo.centres) and rng.random() < 0.3 else slight_roll(rng)
    return [area._replace(step=area.step * roll) for area in search_areas(photo.image, rng.uniform(18, 32))]


def _random_boxes(photo: Photo, rng: Generator) -> Candidates:
    """So that there are negatives even where nothing fools the earlier stages."""
    width, height = photo.image.width, photo.image.height
    centres = rng.uniform(0, width, _RANDOM_BOXES) + 1j * rng.uniform(0, height, _RANDOM_BOXES)
    axes = min(width, height) * rng.uniform(0.03, 0.3, _RANDOM_BOXES)
    return Candidates(centres, axes.astype(np.complex128), np.zeros(_RANDOM_BOXES))


def _is_background(photo: Photo, candidates: Candidates) -> Array:
    """Those in the image that are on no face. A part of a face is none, and nor is a whole figure."""
    centres, sizes, face_sizes = candidates.centres, np.abs(candidates.axes), np.abs(photo.axes)
    larger, smaller = np.maximum(sizes[:, None], face_sizes), np.minimum(sizes[:, None], face_sizes)
    on_face = (np.abs(centres[:, None] - photo.centres) < _REACH * larger) & (larger < _SIZE_RATIO * smaller)
    x, y = centres.real, centres.imag
    inside = (
        (x > -sizes / 4) & (x < photo.image.width + sizes / 4) & (y > -sizes / 4) & (y < photo.image.height + sizes / 4)
    )
    return inside & ~on_face.any(1) & photo.known_background(centres, sizes)
