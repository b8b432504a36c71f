"""The faces that the eye networks learn from. Each set labels only some of what they give."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from facefit.alignment.aligner import Fit, fit_with_restarts
from facefit.datasets import behaviour
from facefit.datasets.labels import LabelledFace
from facefit.estimators.eyes import EyeReader
from facefit.geometry.directions import bearing_of, direction_from_angles
from facefit.geometry.schemes import WFLW_98
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.eye_patches import EYE_DISTANCE, EyePlaces
from facefit.imaging.picture import Picture
from facefit.imaging.pyramid import Pyramid
from facefit.io.images import read_picture, read_pyramid
from facefit.io.video import read_video
from facefit.pipeline.analyzer import Analyzer
from facefit.runtime.kernel import Array, Doubles
from facefit.runtime.progress import progress
from facefit.training.labelled_sets import LabelledSet, read_labelled_sets

EYE_POINTS = np.arange(36, 48).reshape(2, 6)
UPPER_LID, LOWER_LID, CORNERS = [1, 2], [5, 4], [0, 3]
"""Among an eye's points."""

_UNKNOWN = complex(math.nan, math.nan)
_REACH = 85  # Millimetres of the photo that are kept, around the middle between the eyes.
_SHUT_GAP, _OPEN_GAP, _NARROW_GAP = 1.2, 2.4, 5.0  # Millimetres between labelled lids.
_MISFIT = 5.0  # Millimetres from the fitted eyes to the labelled ones.
_LEAST_LABELLED = 22  # Pixels between the eyes, for labels of the lids to mean anything.
_WFLW_IRISES = [96, 97]
_AROUND_A_BLINK = 0.08  # Seconds, in which the lids may still be moving.


def _both(value: float) -> Doubles:
    return np.full(2, value, np.float64)


@dataclass(frozen=True, eq=False)
class EyeFace:
    """The eyes of a fitted face. Pairs are the right and the left eye's, and NaN is unknown."""

    image: Pyramid
    points: Points
    places: EyePlaces
    head: complex
    trust: float
    covered: Doubles = field(default_factory=lambda: _both(0))
    shut: Doubles = field(default_factory=lambda: _both(0))
    irises: Points = field(default_factory=lambda: np.full(2, _UNKNOWN))
    gaze: complex = _UNKNOWN
    """Like `head`, a bearing with the eyes level."""
    true_head: complex = _UNKNOWN
    """For a face of which too little is in the picture for `head` to be right."""

    def looking(self, pitch: float, yaw: float) -> EyeFace:
        return replace(self, gaze=self.level_bearing(pitch, yaw))

    def level_bearing(self, pitch: float, yaw: float) -> complex:
        return bearing_of(direction_from_angles(pitch, yaw)) * abs(self.places.step) / self.places.step


class _Reader:
    """Fits faces with the bundled cascade, as they will be when the networks run."""

    def __init__(self) -> None:
        self.finder = Analyzer(threads=1, max_faces=1, min_face=48).finder
        self._eyes = EyeReader(self.finder.aligner.shape)

    def of_fit(self, image: Pyramid, fit: Fit) -> Iterator[EyeFace]:
        if (places := self._eyes.locate(fit)) is None:
            return
        middle, reach = places.centres.mean(), _REACH * abs(places.step)
        left, top = max(int(middle.real - reach), 0), max(int(middle.imag - reach), 0)
        crop, corner = image.luma[top : int(middle.imag + reach), left : int(middle.real + reach)], complex(left, top)
        if min(crop.shape) > reach:
            moved = EyePlaces(places.centres - corner, places.step)
            yield EyeFace(Pyramid.of(crop), fit.points - corner, moved, *self._eyes.head_of(fit, places))

    def in_box(self, image: Pyramid, box: Similarity) -> Iterator[EyeFace]:
        return self.of_fit(image, fit_with_restarts(self.finder.aligner, image, box))

    def found(self, picture: Picture) -> Iterator[EyeFace]:
        for fit in self.finder.find(picture):
            yield from self.of_fit(picture.pyramid, fit)

    def labelled(self, source: LabelledSet, labels: LabelledFace) -> Iterator[EyeFace]:
        image, scheme = read_pyramid(labels.image), source.shape.scheme
        fit = self.finder.aligner.fit_box(image, source.shape.tight_frame_of(source.completed(labels.points)))
        for face in self.of_fit(image, fit):
            corner, step = fit.points[0] - face.points[0], face.places.step
            eyes = scheme.as_ibug(labels.points)[EYE_POINTS] - corner
            if (np.abs(eyes.mean(1) - face.places.centres) > _MISFIT * abs(step)).any():
                continue
            is_sharp = abs(step) * EYE_DISTANCE >= _LEAST_LABELLED
            gaps = lid_gaps(eyes, step) if is_sharp else _both(math.nan)
            shut = np.select([gaps < _SHUT_GAP, gaps > _OPEN_GAP], [1, 0], np.nan)
            face = replace(face, shut=shut, covered=_covered(source.occlusion.get(labels.image), face))
            if scheme == WFLW_98 and is_sharp:
                face = replace(face, irises=labels.points[_WFLW_IRISES] - corner)
            yield face


def lid_gaps(eyes: Points, step: complex) -> Doubles:
    """In millimetres, for (2, 6) points."""
    return np.asarray(((eyes[:, LOWER_LID] - eyes[:, UPPER_LID]) / step).imag.mean(1))


def _covered(codes: Array | None, face: EyeFace) -> Doubles:
    if codes is None:
        return _both(math.nan)
    hidden = (codes[EYE_POINTS] != 0).sum(1)
    return np.select([hidden >= 5, hidden <= 1], [1, 0], np.nan)


def _columbia(reader: _Reader, folder: Path) -> Iterator[EyeFace]:
    for each in progress(behaviour.read_columbia(folder, training=True), "Columbia"):
        for face in reader.in_box(Pyramid.of(each.padded()), Similarity.of_box(behaviour.COLUMBIA_BOX)):
            yield replace(face.looking(each.pitch, each.yaw), true_head=face.level_bearing(0, each.head_yaw))


def _pointing(reader: _Reader, folder: Path) -> Iterator[EyeFace]:
    for each in progress(behaviour.read_pointing(folder, training=True), "Pointing'04"):
        if abs(each.pitch) <= 60 and abs(each.yaw) <= 60:
            for face in reader.found(read_picture(each.image)):
                # In a steep view, an eye may be hidden by the nose, the brow or its own lid.
                known = 0 if abs(each.pitch) <= 30 and abs(each.yaw) <= 45 else math.nan
                yield replace(face.looking(each.pitch, each.yaw), covered=_both(known))


def _zju(reader: _Reader, folder: Path) -> Iterator[EyeFace]:
    """A blink's labels span the lids' whole movement. The frames where they are nearest count as shut."""
    for clip in progress(behaviour.read_zju(folder, training=True), "ZJU"):
        seen = [(frame.time, face) for frame in read_video(clip.video) for face in reader.found(frame.picture())]
        times = np.array([time for time, _ in seen])
        gaps = np.array([lid_gaps(face.points[EYE_POINTS], face.places.step).mean() for _, face in seen])
        shut = np.zeros(len(seen))
        for start, end in clip.blinks:
            shut[(times > start - _AROUND_A_BLINK) & (times < end + _AROUND_A_BLINK)] = np.nan
            if (within := (times >= start) & (times <= end)).any():
                least = gaps[within].min()
                shut[within & (gaps < least + 0.2 * (np.median(gaps) - least))] = 1
        for index in np.flatnonzero((shut == 1) | ((shut == 0) & (np.arange(len(seen)) % 3 == 0))):
            yield replace(seen[index][1], shut=_both(shut[index]))


def _ckplus(reader: _Reader, folder: Path) -> Iterator[EyeFace]:
    """Eyes that a smile or a frown narrows are still open."""
    for each in progress(behaviour.read_ckplus(folder), "CK+"):
        for face in reader.found(read_picture(each.peak)):
            is_open = lid_gaps(face.points[EYE_POINTS], face.places.step) > _OPEN_GAP
            yield replace(face, shut=np.where(is_open, 0, np.nan))


def read_eye_faces(data: Path) -> dict[str, Sequence[EyeFace]]:
    """In groups, so that the rare kinds can be drawn more often."""
    reader, groups = _Reader(), {}
    for source in read_labelled_sets(data):
        faces = progress(source.training, source.name)
        groups[source.name] = [face for labels in faces for face in reader.labelled(source, labels)]
    groups["300w"] = [replace(face, covered=_both(0)) for face in groups["300w"] if face.trust > 0.5]
    photos = [face for group in groups.values() for face in group]
    clips = list(_zju(reader, data / "zju"))
    narrow = (each for each in photos if lid_gaps(each.points[EYE_POINTS], each.places.step).max() < _NARROW_GAP)
    return {
        **groups,
        "shut": [face for face in photos if (face.shut == 1).any() and not (face.covered == 1).any()],
        "narrow": [*(face for face in narrow if (face.shut == 0).all()), *_ckplus(reader, data / "ckplus")],
        "covered": [face for face in photos if (face.covered == 1).any()],
        "blinking": [face for face in clips if face.shut.all()],
        "zju": [face for face in clips if not face.shut.any()],
        "columbia": list(_columbia(reader, data / "columbia")),
        "pointing": list(_pointing(reader, data / "pointing04")),
    }
