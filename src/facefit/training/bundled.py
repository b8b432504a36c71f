"""Rebuilds a bundled model: `python -m facefit.training.bundled NAME DATA`.

`docs/models.md` describes the data folder, and the order to build in.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from facefit.datasets.dataset import is_validation, read_dataset
from facefit.datasets.scenes import read_empty_scenes, read_scenes
from facefit.models.files import BUNDLED, write_model
from facefit.models.loading import save_aligner
from facefit.runtime.progress import showing_progress
from facefit.training.faces import TrainingFaces
from facefit.training.head_mesh import build_head
from facefit.training.identity import train_embedding
from facefit.training.runs import Training
from facefit.training.scenes import Photo, landmark_photos
lazy from facefit.training.networks.detector import train_detector

_RESEARCH = "Non-commercial research only, like its training data. See TERMS.md beside the bundled models."
_ICT_TERMS = "MIT, copyright 2020 USC Institute for Creative Technologies. See TERMS.md."
_W300 = "300-W (Sagonas et al. 2013)"
_WFLW = "WFLW (Wu et al. 2018)"
_WIDER = "WIDER FACE (Yang et al. 2016)"
_NO_FACE = "photos with no face, model-labelled, from ImageNet and BSDS500"
_ICT = "ICT Face Model (Li et al. 2020)"
_IMAGENET = "timm/mobilenetv2_100.ra_in1k, trained on ImageNet"
_DATA = {
    "head": [_ICT],
    "detector": [_WIDER, _W300, _WFLW, _NO_FACE],
    "embedding": [_W300, _ICT],
    "ccr": [_W300, _ICT],
    "accurate": [_W300, _WFLW, _WIDER, _NO_FACE, _ICT, _IMAGENET],
    "default": [_W300, f"{_WFLW} and {_WIDER}, model-labelled by accurate", _NO_FACE, _ICT],
}


def card(name: str) -> dict[str, Any]:
    terms = _ICT_TERMS if name == "head" else _RESEARCH
    command = f"python -m facefit.training.bundled {name} DATA"
    return {"name": name, "command": command, "seed": 0, "data": _DATA[name], "terms": terms}


def _head(data: Path, work: Path, into: Path) -> None:
    write_model(into / "head.facefit", "head", build_head(data / "ict-facekit/face_model.npz"), card("head"))


def _detector(data: Path, work: Path, into: Path) -> None:
    scenes = read_scenes(data / "scenes/train.csv") + read_empty_scenes(data / "scenes/no-face")
    photos = [Photo.of_scene(scene) for scene in scenes if not is_validation(scene.image)]
    for dataset in (read_dataset(data / name, training=True) for name in ("300w", "wflw")):
        photos += landmark_photos([face for face in dataset.faces if not is_validation(face.image)], dataset.scheme)
    detector = train_detector(photos, checkpoints=work)
    write_model(into / "detector.facefit", "detector", detector, card("detector"))


def _embedding(data: Path, work: Path, into: Path) -> None:
    model = train_embedding(TrainingFaces.load(read_dataset(data / "300w", training=True)))
    write_model(into / "embedding.facefit", "embedding", model, card("embedding"))


def training_of(name: str, data: Path) -> Training:
    """How a bundled landmark model is trained on 300-W."""
    network = partial(Training, extra=data / "wflw", backgrounds=data / "scenes/no-face")
    return {
        "ccr": Training("ccr"),
        "accurate": network("heatmap"),
        "default": network("deep-ccr", teacher="accurate", unlabelled=data / "scenes/train"),
    }[name]


def _landmarks(name: str, data: Path, work: Path, into: Path) -> None:
    training = replace(training_of(name, data), checkpoint=work / f"{name}.pt", teacher_labels=work / "labels")
    model = training.run(read_dataset(data / "300w", training=True))
    save_aligner(into / f"{name}.facefit", model, {"method": training.method, **card(name)})


BUILDERS: dict[str, Callable[[Path, Path, Path], None]] = {
    "head": _head,
    "detector": _detector,
    "embedding": _embedding,
    **{name: partial(_landmarks, name) for name in ("ccr", "accurate", "default")},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=BUILDERS)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("out/checkpoints"), help="delete it to start afresh")
    parser.add_argument("--into", type=Path, default=BUNDLED, help="by default, in place of the bundled one")
    arguments = parser.parse_args()
    with showing_progress():
        BUILDERS[arguments.name](arguments.data, arguments.work, arguments.into)


if __name__ == "__main__":
    main()
