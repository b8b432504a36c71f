"""`facefit.train`."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from facefit.datasets.dataset import read_dataset
from facefit.datasets.scenes import holds_only_boxes, read_empty_scenes, read_scenes
from facefit.errors import FacefitError, ModelError
from facefit.io.media import digest_of_values
from facefit.io.outputs import PathLike, check_replaceable, extended, optional_path, owning, real
from facefit.models.files import write_model
from facefit.models.loading import ModelName, detector_path, model_card, model_path, save_aligner
from facefit.runtime.progress import showing_progress
from facefit.training.detectors import detector_card, train_detector
from facefit.training.runs import DETECTOR, Training
from facefit.training.teachers import is_model


def train(
    dataset: PathLike,
    output: PathLike,
    *,
    method: str | None = None,
    form: str | None = None,
    fitting: str | None = None,
    start_from: ModelName | None = None,
    effort: float = 1.0,
    synthesized: float | None = None,
    extra: PathLike | None = None,
    teacher: Any = None,
    unlabelled: PathLike | None = None,
    clips: PathLike | None = None,
    backgrounds: PathLike | None = None,
    backbone: PathLike | None = None,
    device: str = "cpu",
    terms: str = "Those of its training data.",
    images: PathLike | None = None,
    seed: int = 0,
    overwrite: bool = False,
    progress: bool = False,
) -> dict[str, Any]:
    """Train a landmark model, or a detector, on labelled faces. A stopped network resumes when the call is repeated.

    Parameters
    ----------
    dataset, images
        As for `evaluate`.
    output
        The model file to write.
    method
        By default "ccr", or "deep-ccr" with `start_from`, or "detector" if the dataset has only boxes.
    form, fitting
        For "aam": "parts" or "holistic"; and "alternating", "simultaneous" or "project-out".
    start_from
        A deep-ccr model or a detector to fine-tune, such as "default".
    effort
        Scales the length of training.
    synthesized
        The share of faces to turn to new poses, 0 to 1.
    extra
        A second dataset, in another scheme.
    teacher, unlabelled
        For "deep-ccr": a model or a PyTorch module to distil, and a folder of photos for it to label.
        Its labels are kept as a dataset in OUTPUT.labels.
    clips
        With `start_from`: a folder of unlabelled video, whose optical flow the fits learn to follow.
    backgrounds
        A folder of photos with no face, for hard negatives and occluders.
    backbone
        MobileNetV2's weights: for "heatmap", in place of a download; for "detector", to add an arbiter.
    device
        Where a network trains, as PyTorch names it, such as "cuda".
    terms, seed
        Recorded in the model's card. The same seed gives the same model.
    overwrite, progress
        As for `run`.

    Returns
    -------
    dict
        The new model's card.
    """
    model_file, labels = Path(output), Path(dataset)
    method = method or (DETECTOR if holds_only_boxes(labels) else "deep-ccr" if start_from else "ccr")
    folders = {
        "extra": extra,
        "unlabelled": unlabelled,
        "clips": clips,
        "backgrounds": backgrounds,
        "backbone": backbone,
    }
    options: Any = {name: optional_path(path) for name, path in folders.items()} | {"form": form, "fitting": fitting}
    training = Training(method, seed, effort, synthesized, start_from, teacher=teacher, device=device, **options)
    path_of, trainer = (detector_path, _train_detector) if method == DETECTOR else (model_path, _train_aligner)
    parents = [real(path_of(each)) for each in (start_from, teacher) if each is not None and is_model(each)]
    if model_file.is_dir() or real(model_file) in parents:
        raise FacefitError(f"{model_file}: is a folder or an input; name another file")
    # Taking the lock also fails now, not in an hour, if nothing can be written there.
    with owning(model_file), showing_progress(progress):
        check_replaceable(model_file, _is_model_file, overwrite)
        return trainer(training, labels, optional_path(images), model_file, terms)


def _train_aligner(run: Training, labels: Path, images: Path | None, model_file: Path, terms: str) -> dict[str, Any]:
    dataset = read_dataset(labels, training=True, images=images)
    with _checkpoint(model_file, run, [face.points.tolist() for face in dataset.faces]) as checkpoint:
        run = replace(run, checkpoint=checkpoint, teacher_labels=extended(model_file, after=".labels"))
        card = run.card(dataset, terms)
        save_aligner(model_file, run.run(dataset), card)
    return card


def _train_detector(run: Training, labels: Path, images: Path | None, model_file: Path, terms: str) -> dict[str, Any]:
    scenes = read_scenes(labels, images) + (read_empty_scenes(run.backgrounds) if run.backgrounds else [])
    with _checkpoint(model_file, run, [scene.boxes.tolist() for scene in scenes]) as checkpoint:
        card = detector_card(scenes, run, labels.resolve().name, terms)
        write_model(model_file, DETECTOR, train_detector(scenes, replace(run, checkpoint=checkpoint)), card)
    return card


@contextmanager
def _checkpoint(model_file: Path, run: Training, labels: object) -> Iterator[Path]:
    """The stem of a training's checkpoints, which only the same labels and options share. Success deletes them."""
    digest = digest_of_values(replace(run, device="cpu"), labels)
    stem = model_file.with_name(f".{model_file.name[:40]}.{digest}.checkpoint")
    yield stem
    for path in [each for each in model_file.parent.iterdir() if each.name.startswith(stem.name)]:
        path.unlink()


def _is_model_file(path: Path) -> bool:
    with suppress(ModelError):
        return not path.stat().st_size or model_card(path) is not None
    return False
