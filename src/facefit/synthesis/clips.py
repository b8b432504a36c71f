"""Video with known landmarks, made by moving a labelled face over a photo."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.random import Generator
from scipy import ndimage

from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid, sample
from facefit.models.loading import bundled_rig
from facefit.morphable.model import PITCH, YAW, rotation_of, transformed
from facefit.morphable.rig import BLENDSHAPES
from facefit.runtime.kernel import Array, Doubles, Floats
from facefit.synthesis.augmentation import noise_like, paste_shape, random_stretch, random_texture
from facefit.synthesis.subjects import Subject

RATE = 30
"""Frames a second."""

_PIECE = 23 / 7  # The side of the piece of photo that moves, in outer-eye distances.
_SPEECH = {"jawOpen": 0.25, "mouthSmile": 0.4, "mouthPucker": 0.4, "browInnerUp": 0.5}  # The most of each.


class Actor:
    """A face that the 3D model fits, with its outer eye corners `eyes` pixels apart."""

    def __init__(self, subject: Subject, eyes: float) -> None:
        assert subject.parameters is not None
        self._subject, self.pitch, self.yaw = subject, subject.parameters[PITCH], subject.parameters[YAW]
        self._centre, self.side = Similarity.around(subject.points, 0).centre, round(_PIECE * eyes)
        self._step, line = abs(subject.points[45] - subject.points[36]) / eyes, np.linspace(-1, 1, self.side)
        self._mask = np.clip((1 - np.hypot(line / 0.72, (line[:, None] + 0.08) / 0.9)) * 12, 0, 1).astype(np.float32)

    def paint(
        self,
        canvas: Floats,
        position: complex,
        roll: float = 0,
        pitch: float = 0,
        yaw: float = 0,
        moves: Array | None = None,
    ) -> tuple[Points, Doubles]:
        """Returns its points and its rotation. Angles are radians from the photo's; `yaw` turns it further."""
        turned = self._subject.meshed.turned(self.pitch + pitch, self.yaw + yaw * np.sign(self.yaw), moves)
        left, top = int(position.real) - self.side // 2, int(position.imag) - self.side // 2
        axis = self._step * np.exp(-1j * roll)
        piece = Similarity(self._centre + axis * (complex(left, top) - position), axis)
        face = sample(self._subject.image, turned.sources(piece, self.side, self.side), self._step)
        region = canvas[top : top + self.side, left : left + self.side]
        region += self._mask * (face - region)
        rotation = rotation_of(transformed(turned.parameters, piece.inverse()))
        return piece.to_face(turned.points) + complex(left, top), rotation


def random_clip(
    subject: Subject, frames: int, rng: Generator, textures: Sequence[Pyramid]
) -> Iterator[tuple[Pyramid, Points]]:
    """Someone who moves and talks, and is now and then blurred, in the dark, or behind something."""

    def wave(most: float, hertz: float = 1.5) -> Doubles:
        phases = 2 * np.pi * (rng.uniform(0.2, hertz) * np.arange(frames) / RATE + rng.random())
        return most * liveliness * rng.random() * np.sin(phases)

    def now_and_then(chance: float) -> Array:
        first = rng.integers(3, frames - 3)
        return np.isin(np.arange(frames), range(first, first + rng.integers(3, frames))) & (rng.random() < chance)

    eyes, liveliness = rng.uniform(36, 72), rng.random() ** 0.5
    actor = Actor(subject, eyes)
    side = actor.side + round(2 * eyes) + 2
    background, cover = (
        random_texture(np.empty((side, side), np.float32), rng, 1.5 * eyes, textures) for _ in range(2)
    )
    places = (side // 2) * (1 + 1j) + wave(eyes) + 1j * wave(eyes / 2)
    rolls, pitches, yaws = wave(0.25), wave(0.25), np.abs(wave(0.8, 0.7))
    shapes = np.array([np.char.startswith(BLENDSHAPES, name) for name in _SPEECH], np.float32)
    weights = np.array([np.abs(wave(most, 2.5)) for most in _SPEECH.values()], np.float32).T @ shapes
    blendshapes = bundled_rig().blendshapes.astype(np.float32)
    is_blurred, is_dark, is_covered = now_and_then(0.4), now_and_then(0.25), now_and_then(0.5)
    blur, light, noise = rng.uniform(0.1, 0.3) * eyes, rng.uniform(0.08, 0.3), rng.uniform(1, 5)
    path = eyes * (
        random_stretch(rng, 0, 180) * np.linspace(-1.6, 1.6, frames) * rng.random() + rng.normal(0, 0.5, 2) @ [1, 1j]
    )
    outline = rng.uniform(0.5, 1.1), rng.uniform(0.7, 2.5), rng.random()
    turn, axis = eyes * random_stretch(rng, 0, 180), rng.integers(2)
    for index, place in enumerate(places.tolist()):
        canvas = background.copy()
        points, _ = actor.paint(
            canvas, place, rolls[index], pitches[index], yaws[index], np.tensordot(weights[index], blendshapes, 1)
        )
        if is_covered[index]:
            paste_shape(canvas, cover, Similarity(complex(place + path[index]), turn), *outline)
        if is_blurred[index]:
            canvas = ndimage.uniform_filter1d(canvas, 1 + 2 * round(blur / 2), axis)
        canvas = canvas * (light if is_dark[index] else 1) + noise * noise_like(canvas, rng)
        yield Pyramid.of(np.rint(canvas).clip(0, 255).astype(np.uint8)), points
