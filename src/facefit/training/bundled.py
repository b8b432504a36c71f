"""Rebuilds a bundled model: `python -m facefit.training.bundled NAME DATA`.

`docs/data.md` describes the data folder, and `docs/models.md` the order to build in.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from facefit.datasets.dataset import read_dataset
from facefit.io.images import read_pyramid
from facefit.models.files import BUNDLED, write_model
from facefit.models.loading import bundled_detector, load_aligner, save_aligner
from facefit.pipeline.finder import FaceFinder
from facefit.pipeline.strategies import VideoModel
from facefit.runtime.progress import showing_progress
from facefit.tracking.starts import from_landmarks
from facefit.training.detector_data import bundled_crops, bundled_scenes
from facefit.training.detectors import train_detector
from facefit.training.eye_data import read_eye_faces
from facefit.training.head_mesh import build_head
from facefit.training.identity import train_embedding
from facefit.training.labelled_sets import read_labelled_sets
from facefit.training.labelling import write_labels
from facefit.training.runs import DETECTOR, Training, training_photos
from facefit.training.teacher_data import bundled_lessons
from facefit.training.teachers import Teacher, load_teacher
from facefit.training.unit_data import read_unit_samples
from facefit.training.units import train_units
from facefit.training.video import clip_subjects, followed_clips, train_policy
lazy from facefit.training.networks import backbone, dinov2, recurrent
lazy from facefit.training.networks.eyes import training as eye_training
lazy from facefit.training.networks.teacher import training
lazy from facefit.training.networks.teacher.labeller import Labeller

_RESEARCH = "Non-commercial research only, like its training data. See TERMS.md beside the bundled models."
_ICT_TERMS = "MIT, copyright 2020 USC Institute for Creative Technologies. See TERMS.md."
_W300 = "300-W (Sagonas et al. 2013)"
_WFLW = "WFLW (Wu et al. 2018)"
_WIDER = "WIDER FACE (Yang et al. 2016)"
_MERL_RAV = "MERL-RAV (Kumar et al. 2020)"
_UTKFACE = "UTKFace (Zhang et al. 2017)"
_PETS = "Asirra's cats and dogs (Elson et al. 2007)"
_NO_FACE = "photos with no face, model-labelled, from ImageNet and BSDS500"
_ICT = "ICT Face Model (Li et al. 2020)"
_IMAGENET = "timm/mobilenetv2_100.ra_in1k, trained on ImageNet"
_LFW = "LFW (Huang et al. 2007)"
_COLUMBIA = "Columbia Gaze (Smith et al. 2013)"
_POINTING = "Pointing'04 (Gourier et al. 2004)"
_ZJU = "ZJU Eyeblink (Pan et al. 2007)"
_CKPLUS = "CK+ (Lucey et al. 2010)"
_FITTED = "landmarks, model-labelled by default"
_TAUGHT = [
    _W300,
    _WFLW,
    _MERL_RAV,
    _WIDER,
    _UTKFACE,
    _LFW,
    "points, model-labelled by a teacher from facebook/dinov2-small",
]
_DATA = {
    "head": [_ICT],
    "detector": [
        _WIDER,
        _W300,
        _MERL_RAV,
        _UTKFACE,
        _PETS,
        _NO_FACE,
        _IMAGENET,
        "boxes and rolls, model-labelled by default",
    ],
    "embedding": [_LFW, _ICT, _FITTED],
    "eyes": [_COLUMBIA, _POINTING, _ZJU, _CKPLUS, _W300, _WFLW, _MERL_RAV, _NO_FACE, _FITTED],
    "units": [_CKPLUS, _POINTING, _W300, _UTKFACE, _ICT, _FITTED],
    "video": [_WFLW, _NO_FACE, _ICT, _FITTED],
    "ccr": [_W300, _ICT],
    "default": [*_TAUGHT, _NO_FACE, _ICT],
    "accurate": [*_TAUGHT, _NO_FACE, _ICT, _IMAGENET],
}


def card(name: str) -> dict[str, Any]:
    terms = _ICT_TERMS if name == "head" else _RESEARCH
    command = f"python -m facefit.training.bundled {name} DATA"
    return {"name": name, "command": command, "seed": 0, "data": _DATA[name], "terms": terms}


class Build(NamedTuple):
    data: Path
    work: Path
    """For checkpoints, and the teacher's labels."""
    into: Path
    device: str


def _head(build: Build) -> None:
    head, rig = build_head(build.data / "ict-facekit/face_model.npz")
    write_model(build.into / "head.facefit", "head", head, card("head"))
    write_model(build.into / "rig.facefit", "rig", rig, card("head"))


def _eyes(build: Build) -> None:
    backgrounds = [read_pyramid(path) for path in training_photos(build.data / "scenes/no-face")]
    schedule = replace(eye_training.SCHEDULE, checkpoint=build.work / "eyes", device=build.device)
    model = eye_training.train_eyes(read_eye_faces(build.data), backgrounds, schedule)
    write_model(build.into / "eyes.facefit", "eyes", model, card("eyes"))


def _units(build: Build) -> None:
    model, _ = train_units(read_unit_samples(build.data))
    write_model(build.into / "units.facefit", "units", model, card("units"))


def _detector(build: Build) -> None:
    run = Training(
        DETECTOR, backbone=backbone.download_weights(), checkpoint=build.work / "detector", device=build.device
    )
    detector = train_detector(bundled_scenes(build.data), run, bundled_crops(build.data))
    write_model(build.into / "detector.facefit", "detector", detector, card("detector"))


def _embedding(build: Build) -> None:
    model = train_embedding(build.data / "lfw")
    write_model(build.into / "embedding.facefit", "embedding", model, card("embedding"))


def _video(build: Build) -> None:
    finder, rng = FaceFinder(bundled_detector(), load_aligner("default")), np.random.default_rng(0)
    textures = [read_pyramid(path) for path in training_photos(build.data / "scenes/no-face")]
    subjects = clip_subjects(read_dataset(build.data / "wflw", training=True), finder.aligner)
    clips = followed_clips(finder, subjects, textures, recurrent.CLIPS, rng, lambda context, _: from_landmarks(context))
    stage = recurrent.train_recurrent(list(clips), finder.aligner.shape, recurrent.SCHEDULE)
    write_model(
        build.into / "video.facefit",
        "video",
        VideoModel(stage, train_policy(finder, subjects, textures)),
        card("video"),
    )


def _teacher(build: Build) -> None:
    """It is not bundled: its checkpoint and its labels stay in the work folder."""
    sets = read_labelled_sets(build.data)

    def teacher() -> Teacher:
        network = training.new_network(sets, dinov2.download_weights())
        schedule = replace(training.SCHEDULE, checkpoint=build.work / "teacher", device=build.device)
        training.train(network, sets, training_photos(build.data / "scenes/no-face"), schedule)
        for each in sets:
            print(f"{each.name}: validation NME {training.validation_nme(network, each):.2f}")
        return load_teacher(Labeller(network), build.device)

    write_labels(teacher, bundled_lessons(build.data, sets), build.work / "labels")


def training_of(name: str, build: Build) -> Training:
    """How a bundled landmark model is trained on 300-W."""
    if name == "ccr":
        return Training("ccr")
    folders = {
        "backgrounds": build.data / "scenes/no-face",
        "taught": build.work / "labels",
        "checkpoint": build.work / name,
    }
    return Training("deep-ccr" if name == "default" else "ensemble", device=build.device, **folders)  # type: ignore[arg-type]


def _landmarks(name: str, build: Build) -> None:
    training, trainer = training_of(name, build), None
    if training.taught:
        _teacher(build)
        trainer = f"facefit.training.networks.bundled_recipes:{name}"
    model = training.run(read_dataset(build.data / "300w", training=True), trainer)
    save_aligner(build.into / f"{name}.facefit", model, {"method": training.method, **card(name)})


BUILDERS: dict[str, Callable[[Build], None]] = {
    "head": _head,
    "detector": _detector,
    "embedding": _embedding,
    "eyes": _eyes,
    "units": _units,
    "video": _video,
    "teacher": _teacher,
    **{name: partial(_landmarks, name) for name in ("ccr", "default", "accurate")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=BUILDERS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("out/checkpoints"), help="delete it to start afresh")
    parser.add_argument("--into", type=Path, default=BUNDLED, help="by default, in place of the bundled one")
    parser.add_argument("--device", default="cpu", help="for the networks, such as cuda")
    arguments = parser.parse_args()
    with showing_progress():
        BUILDERS[arguments.name](Build(arguments.data, arguments.work, arguments.into, arguments.device))


if __name__ == "__main__":
    main()
