"""Pairs of unlabelled frames, with their optical flow, for supervision by registration (Dong et al. 2018)."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from facefit.alignment.aligner import Aligner, Fit
from facefit.errors import DatasetError
from facefit.geometry.similarity import Similarity
from facefit.imaging.flow import flow
from facefit.imaging.pyramid import Pyramid
from facefit.imaging.window import Window
from facefit.io.media import find_media, read_frames
from facefit.models.loading import bundled_detector
from facefit.pipeline.finder import FaceFinder
from facefit.runtime.progress import progress
from facefit.training.examples import Example

_FACE, _SIDE = 100, 190  # Pixels, in a crop.
_EVERY, _MOST_OF_A_CLIP = 3, 200  # Frames between pairs; and pairs.
_SURE = 0.9
_ROUND_TRIP, _AGREEMENT = 0.3, 2.5  # Pixels of a crop: by which the flow may miss its way back, and the fits' own move.

type Pair = tuple[Example, Example]
"""The second's points are the first's, carried by the flow. Those that it may have lost are not labelled."""


def registered_pairs(folder: Path, aligner: Aligner) -> list[Pair]:
    videos = [each.path for each in find_media([folder]).media if each.is_video]
    finder = FaceFinder(bundled_detector(), aligner, min_face=48, max_faces=1)
    if not (pairs := [pair for video in progress(videos, "Optical flow") for pair in _pairs_of(video, finder)]):
        raise DatasetError(f"{folder}: holds no video with a face of 48 pixels or more")
    return pairs


def _pairs_of(video: Path, finder: FaceFinder) -> Iterator[Pair]:
    earlier: list[tuple[Pyramid, Fit]] = []
    for frame in read_frames(video, None):
        for image, fit in earlier:
            yield _pair(finder.aligner, image, frame.picture().pyramid, fit)
        if frame.index >= _EVERY * _MOST_OF_A_CLIP:
            return
        picture = None if frame.index % _EVERY else frame.picture()
        earlier = [(picture.pyramid, fit) for fit in finder.find(picture) if fit.confidence > _SURE] if picture else []


def _pair(aligner: Aligner, first: Pyramid, second: Pyramid, fit: Fit) -> Pair:
    frame, middle = aligner.shape.tight_frame_of(fit.points), (_SIDE - 1) / 2 * (1 + 1j)
    window, box = Window(frame.moved(0j, 1 / _FACE), mirrored=False), Similarity(middle, complex(_FACE))
    crops = [Pyramid.of(np.rint(window.render(image, _SIDE)).astype(np.uint8)) for image in (first, second)]
    before, after = (aligner.fit_box(crop, box) for crop in crops)
    carried = flow(crops[0], crops[1], before.points, after.points, 1.5)
    returned = flow(crops[1], crops[0], carried, carried + before.points - after.points, 1.5)
    is_held = (np.abs(returned - before.points) < _ROUND_TRIP) & (np.abs(carried - after.points) < _AGREEMENT)
    parameters, in_view = aligner.shape.parameters_for(before.points, before.parameters), np.ones(len(carried))
    example = Example(crops[0], before.points, is_held, parameters, in_view, in_view, box)
    return example, replace(example, image=crops[1], points=carried)
