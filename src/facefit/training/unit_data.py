"""Faces with known action units: CK+'s as they are, turned and warped, and others that show what a unit is not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from facefit.datasets import behaviour
from facefit.datasets.dataset import is_validation
from facefit.estimators.action_units import UNITS, site_descriptors
from facefit.estimators.head_frame import landmark_offsets
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.imaging.window import Window
from facefit.io.images import read_picture, read_pyramid
from facefit.pipeline.analyzer import Analyzer
from facefit.runtime.kernel import Doubles, Floats
from facefit.runtime.progress import progress
from facefit.synthesis.augmentation import degrade, jittered
from facefit.synthesis.expressions import expressed
from facefit.synthesis.subjects import PoseRange, Subject
from facefit.training.detector_data import UTKFACE_BOX
from facefit.training.labelled_sets import read_300w

PEAK, NEUTRAL, WARPED, TURNED, EVERYDAY = KINDS = "peak", "neutral", "warped", "turned", "everyday"

_VIEWS_OF_A_PEAK, _VIEWS_OF_A_NEUTRAL, _WARPS_OF_A_NEUTRAL = 24, 10, 20
_POSES = PoseRange(yaw=45, pitch=25)
_CONTEXT, _SMALLEST, _LARGEST = 1.9, 50, 130  # A view's side in faces; its face's size in pixels.
_UTKFACE_EVERY = 8
_RARE = [name for name, unit in UNITS.items() if unit.is_habitual]
_BLENDSHAPES = [*(unit.blendshape for unit in UNITS.values()), "mouthPucker", "mouthUpperUp"]
_ALIKE = {"AU06": ["AU07"], "AU07": ["AU06"], "AU14": ["AU12"], "AU15": ["AU17"], "AU17": ["AU15", "AU23"]}
"""Units of which a warp by the first says nothing, since it moves the skin as they do."""
_SHUT_LIPS, _PARTED_LIPS, _STILL_JAW = 1.2, 3.0, 6.0  # Millimetres between the lips.


class UnitSample(NamedTuple):
    kind: str
    person: str
    is_as_taken: bool
    descriptors: Floats
    offsets: Doubles
    labels: Doubles
    """For each of the `UNITS`; NaN if it is unknown."""


class UnitReader:
    """Fits faces with the bundled cascade, and reads them as the estimator does."""

    def __init__(self) -> None:
        self._analyzer = Analyzer(threads=1, max_faces=1, min_face=48)
        self._aligner = self._analyzer.finder.aligner

    def found(self, photo: Path) -> Iterator[Subject]:
        picture = read_picture(photo)
        return (Subject.of_fit(picture.pyramid, fit) for fit in self._analyzer.finder.find(picture))

    def in_box(self, photo: Path, box: Similarity) -> Subject:
        image = read_pyramid(photo)
        return Subject.of_fit(image, self._aligner.fit_box(image, box))

    def read(self, image: Pyramid, start: Similarity) -> tuple[Floats, Doubles]:
        fit, model = self._aligner.fit_box(image, start), self._aligner.shape.face_model
        face, _ = self._analyzer.pose_solver(fit, (image.width, image.height), 0)
        assert model
        return site_descriptors(image, fit.points), landmark_offsets(face, model)

    def as_taken(self, subject: Subject) -> tuple[Floats, Doubles]:
        return self.read(subject.image, self._aligner.shape.tight_frame_of(subject.points))

    def augmented(self, subject: Subject, rng: Generator) -> tuple[Floats, Doubles]:
        frame, size = self._aligner.shape.tight_frame_of(subject.points), rng.uniform(_SMALLEST, _LARGEST)
        side, window = round(_CONTEXT * size), Window(Similarity(frame.centre, frame.axis / size), rng.random() < 0.5)
        view = degrade(subject.render(window, side), rng, blur=size / 70)
        start = jittered(Similarity((side - 1) / 2 * (1 + 1j), complex(size)), rng, 0.03, 0.04, 4)
        return self.read(Pyramid.of(np.rint(view).astype(np.uint8)), start)


def _labels(present: Sequence[str] | frozenset[str] = (), unknown: Sequence[str] = ()) -> Doubles:
    return np.array([np.nan if name in unknown else name in present for name in UNITS], np.float64)


def _with_lips(labels: Doubles, points: Points) -> Doubles:
    """AU25 needs no coder: the landmarks show it."""
    across = (points[45] - points[36]) / 90
    gap, labels = ((points[65:68].mean() - points[61:64].mean()) / across).imag, labels.copy()
    labels[list(UNITS).index("AU25")] = 0 if gap < _SHUT_LIPS else 1 if gap > _PARTED_LIPS else np.nan
    return labels


def _often_turned(subject: Subject, rng: Generator) -> Subject:
    return subject.posed(rng, _POSES) if rng.random() < 0.55 else subject


def _ckplus(reader: UnitReader, folder: Path, rng: Generator) -> Iterator[UnitSample]:
    for each in progress(behaviour.read_ckplus(folder), "CK+"):
        for kind, photo, labels, views in (
            (PEAK, each.peak, _labels(each.units), _VIEWS_OF_A_PEAK),
            (NEUTRAL, each.neutral, _labels(unknown=["AU25"]), _VIEWS_OF_A_NEUTRAL),
        ):
            for subject in reader.found(photo):
                labels = labels if kind == PEAK else _with_lips(labels, subject.points)
                yield UnitSample(kind, each.person, True, *reader.as_taken(subject), labels)
                for _ in range(views):
                    features = reader.augmented(_often_turned(subject, rng), rng)
                    yield UnitSample(kind, each.person, False, *features, labels)
                for _ in range(_WARPS_OF_A_NEUTRAL * (kind == NEUTRAL)):
                    yield _warped(reader, subject, each.person, rng)


def _warped(reader: UnitReader, neutral: Subject, person: str, rng: Generator) -> UnitSample:
    """One blendshape alone, which breaks the groups in which CK+'s units always come."""
    blendshape = str(rng.choice(_BLENDSHAPES))
    warped = expressed(
        neutral, blendshape, rng.uniform(0.55, 0.75) if blendshape == "jawOpen" else rng.uniform(0.8, 1.1)
    )
    present = [name for name, unit in UNITS.items() if unit.blendshape == blendshape]
    unknown = [other for name in present for other in _ALIKE.get(name, [])]
    labels = _with_lips(_labels(present, unknown), warped.points)
    return UnitSample(WARPED, person, False, *reader.augmented(warped, rng), labels)


def _pointing(reader: UnitReader, folder: Path, rng: Generator) -> Iterator[UnitSample]:
    for each in progress(behaviour.read_pointing(folder, training=True), "Pointing'04"):
        for subject in reader.found(each.image) if abs(each.pitch) <= 60 and abs(each.yaw) <= 60 else ():
            for is_as_taken in True, False, False:
                features = reader.as_taken(subject) if is_as_taken else reader.augmented(subject, rng)
                yield UnitSample(TURNED, str(each.person), is_as_taken, *features, _labels())


def _everyday(reader: UnitReader, data: Path) -> Iterator[UnitSample]:
    """Most units are rare in photos, so these show that age, beards and glasses are none of them."""
    labels = _labels(unknown=[name for name in UNITS if name not in _RARE])
    for face in progress(read_300w(data / "300w").training, "300-W"):
        subject = replace(reader.in_box(face.image, Similarity.around(face.points, 0)), points=face.points)
        yield UnitSample(EVERYDAY, face.image.stem, True, *reader.as_taken(subject), _with_lips(labels, face.points))
    for photo in progress(sorted((data / "utkface/train").glob("*.jpg"))[::_UTKFACE_EVERY], "UTKFace"):
        if not is_validation(photo):
            yield UnitSample(EVERYDAY, photo.stem, True, *reader.as_taken(reader.in_box(photo, UTKFACE_BOX)), labels)


def read_unit_samples(data: Path, seed: int = 0) -> list[UnitSample]:
    reader, rng = UnitReader(), np.random.default_rng(seed)
    return [
        *_ckplus(reader, data / "ckplus", rng),
        *_pointing(reader, data / "pointing04", rng),
        *_everyday(reader, data),
    ]
