"""The faces that the large teacher labels for the bundled models. `docs/data.md` describes their folder."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from facefit.datasets.behaviour import LFW_BOX
from facefit.datasets.dataset import is_validation
from facefit.datasets.scenes import read_scenes
from facefit.geometry.similarity import Similarity
from facefit.training.detector_data import UTKFACE_BOX
from facefit.training.labelled_sets import LabelledSet
from facefit.training.lessons import Lesson, boxed, relabelled, softened
from facefit.training.scenes import landmark_boxes

_SMALLEST_FACE = 38
_OLDEST_CHILD = 12
_ADULTS_EVERY, _PHOTOS_OF_A_PERSON = 3, 1  # Plain adult faces are common enough.


def bundled_lessons(data: Path, sets: Sequence[LabelledSet]) -> list[Lesson]:
    w300, wflw, merl_rav = sets
    lessons = [softened(face) for face in w300.training]
    lessons += [relabelled(face.image, wflw.shape.scheme.as_ibug(face.points)) for face in wflw.training]
    for face in merl_rav.training:
        in_view = (merl_rav.occlusion[face.image] == 0).astype(np.float64)
        lessons.append(relabelled(face.image, merl_rav.completed(face.points), in_view))
    lessons += _wider(data / "wider")
    lessons += [boxed(path, [UTKFACE_BOX]) for path in _utkface(data / "utkface/train")]
    return lessons + [boxed(path, [LFW_BOX]) for path in _lfw(data / "lfw")]


def _wider(folder: Path) -> Iterator[Lesson]:
    tested = {Path(name).name for name in (folder / "holds_wflw_test_faces.txt").read_text().split()}
    for scene in read_scenes(folder / "train.csv"):
        centres, axes = landmark_boxes(scene)
        chosen = ~scene.ignored & (axes.real >= _SMALLEST_FACE)
        if chosen.any() and scene.image.name not in tested and not is_validation(scene.image):
            yield boxed(
                scene.image, list(map(Similarity, centres[chosen].tolist(), axes[chosen].tolist(), strict=True))
            )


def _utkface(folder: Path) -> list[Path]:
    photos = sorted(folder.glob("*.jpg"))
    children = [path for path in photos if int(path.name.split("_")[0]) <= _OLDEST_CHILD]
    return [path for path in sorted({*children, *photos[::_ADULTS_EVERY]}) if not is_validation(path)]


def _lfw(folder: Path) -> list[Path]:
    return [path for path in sorted(folder.glob("*.jpg")) if int(path.stem[-4:]) <= _PHOTOS_OF_A_PERSON]
