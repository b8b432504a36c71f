"""The teacher's training data: every labelled set, in colour, synthesized and augmented."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from facefit.datasets.labels import LabelledFace
from facefit.geometry.similarity import Similarity, as_xy
from facefit.imaging.pyramid import Pyramid
from facefit.imaging.window import Window
from facefit.io.images import read_colours
from facefit.morphable.model import transformed
from facefit.runtime.kernel import Array, Bytes, Floats
from facefit.synthesis.augmentation import jittered
from facefit.synthesis.eyes import shut_eyes
from facefit.synthesis.subjects import PoseRange, Subject, fitted
from facefit.synthesis.views import Augmentation, augmented_view
from facefit.training.labelled_sets import LabelledSet
from facefit.training.networks.teacher.transformer import CONTEXT, SIDE

_AUGMENTATION = Augmentation(occluded=0.25, degraded=0.55, hard=0.08)
_SYNTHESIZED, _BLINKING = 0.25, 0.06  # Shares of 300-W's faces.
_COVERED, _SELF_OCCLUDED = 1, 2  # MERL-RAV's codes.


def read_channels(image: Path) -> list[Pyramid]:
    return [Pyramid.of(channel) for channel in read_colours(image).transpose(2, 0, 1)]


class Sample(NamedTuple):
    """Positions are in crop sides from the crop's centre."""

    crop: Bytes
    points: Floats
    labelled: Floats
    covered: Floats
    covered_weights: Floats
    self_occluded: Floats
    parameters: Floats
    """Of the 3D model; NaN if it does not fit the labels."""


@dataclass(frozen=True, eq=False)
class ColourFace:
    source: LabelledSet
    subject: Subject
    channels: Sequence[Pyramid]
    occlusion: Array | None

    @classmethod
    def load(cls, source: LabelledSet, face: LabelledFace) -> ColourFace:
        points, scheme = source.completed(face.points), source.shape.scheme
        subjects = [Subject.cut(channel, face, points, scheme) for channel in read_channels(face.image)]
        channels = [each.image for each in subjects]
        return cls(source, fitted(subjects[0], source.face_model), channels, source.occlusion.get(face.image))

    def sample(self, rng: Generator, textures: Sequence[Sequence[Pyramid]]) -> Sample:
        """`textures` has photos to cut occluders from, for each channel."""
        subject, channels, shape = self.subject, self.channels, self.source.shape
        is_300w = shape.scheme.is_ibug and self.occlusion is None
        if is_300w and rng.random() < _SYNTHESIZED:
            subject = subject.posed(rng, PoseRange())
        elif is_300w and rng.random() < _BLINKING:
            subject, channels = _with_shut_eyes(subject, channels, min(rng.uniform(0.6, 1.4), 1))

        spread = 2.2 if rng.random() < 0.2 else 1
        frame = jittered(shape.tight_frame_of(subject.points), rng, 0.035 * spread, 0.06 * spread, 8 * spread)
        window = Window(Similarity(frame.centre, frame.axis * CONTEXT / SIDE), rng.random() < 0.5)
        seed, views = rng.integers(1 << 62), []
        for channel, own_textures in zip(channels, textures, strict=True):
            same_draws = np.random.default_rng(seed)  # So that the three channels are augmented alike.
            views.append(
                augmented_view(replace(subject, image=channel), window, SIDE, same_draws, _AUGMENTATION, own_textures)
            )
        view, crop = views[0], _colour_jitter(np.stack([each.pixels for each in views]), rng)

        covered, self_occluded = 1 - view.uncovered, 1 - view.facing
        # Where a set does not label occlusion, only a pasted occluder is certain. 300-W's faces are seldom covered.
        weights = np.maximum(covered, 0.2 * is_300w)
        if self.occlusion is not None:
            codes = self.occlusion[list(shape.scheme.mirror) if window.mirrored else slice(None)]
            covered, self_occluded = np.maximum(covered, codes == _COVERED), codes == _SELF_OCCLUDED
            weights = codes != _SELF_OCCLUDED
        parameters = np.full(self.source.face_model.parameter_count, np.nan)
        if view.parameters is not None:
            parameters = transformed(view.parameters, Similarity(0j, complex(1 / SIDE)))
        labels = as_xy(view.points / SIDE), view.labelled, covered, weights, self_occluded, parameters
        return Sample(crop, *(np.asarray(each, np.float32) for each in labels))

    def plain(self) -> tuple[Floats, Array]:
        """Its crop from its tight box, and its labels in crop sides."""
        frame = self.source.shape.tight_frame_of(self.subject.points)
        window = Window(Similarity(frame.centre, frame.axis * CONTEXT / SIDE), mirrored=False)
        crop = np.stack([window.render(channel, SIDE) for channel in self.channels], 2)
        return crop, np.where(self.subject.labelled, window.points(self.subject.points) / SIDE, np.nan)


def _with_shut_eyes(subject: Subject, channels: Sequence[Pyramid], amount: float) -> tuple[Subject, list[Pyramid]]:
    planes = [channel.luma.astype(np.float32) for channel in channels]
    for plane in planes:
        points = shut_eyes(plane, subject.points, amount)
    return replace(subject, points=points), [Pyramid.of(np.rint(plane).astype(np.uint8)) for plane in planes]


def _colour_jitter(channels: Floats, rng: Generator) -> Bytes:
    saturation = 0 if rng.random() < 0.12 else rng.uniform(0.6, 1.3)
    tint = np.exp(rng.normal(0, 0.06 if saturation else 0, (3, 1)))
    mixing = (tint * (saturation * np.eye(3) + (1 - saturation) / 3)).astype(np.float32)
    return (channels.reshape(3, -1).T @ mixing.T + 0.5).clip(0, 255).astype(np.uint8).reshape(SIDE, SIDE, 3)
