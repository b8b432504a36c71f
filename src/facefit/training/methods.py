"""Every training method behind one call. A new method is a trainer, and one line in `METHODS`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from facefit.alignment.aligner import Aligner
from facefit.alignment.deep_cascade import DeepCascade
from facefit.errors import DatasetError, FacefitError, require
from facefit.geometry.placement import Placement
from facefit.io.datasets import Dataset, is_validation, read_dataset
from facefit.io.images import IMAGE_SUFFIXES, read_pyramid
from facefit.loading import bundled_detector, load_aligner, model_card
from facefit.synthesis.subjects import Subject
from facefit.training.faces import TrainingFaces
from facefit.training.linear_cascade import LinearMethod, LinearRecipe, train_linear_cascade
from facefit.training.progress import Progress, silent
from facefit.training.teacher import Teacher
from facefit.version import VERSION


@dataclass(frozen=True)
class Training:
    """One run of a method. `docs/training.md` says what each option does."""

    method: str = "ccr"
    seed: int = 0
    effort: float = 1.0
    synthesized: float | None = None
    start_from: str | None = None
    extra: Path | None = None
    teacher: str | None = None
    unlabelled: Path | None = None
    backgrounds: Path | None = None
    backbone: Path | None = None
    checkpoint: Path | None = None
    progress: Progress = silent

    def __post_init__(self) -> None:
        if self.method not in METHODS:
            raise FacefitError(f"no method '{self.method}'; choose from {', '.join(METHODS)}")
        if not (0 < self.effort < 1000 and 0 <= (self.synthesized or 0) <= 1 and self.seed >= 0):
            raise FacefitError("--effort must be above 0, --synthesized from 0 to 1, and --seed 0 or more")
        for option, value, methods in (
            ("--from", self.start_from, ["deep-ccr"]),
            ("--teacher", self.teacher, ["deep-ccr"]),
            ("--extra", self.extra, ["heatmap", "deep-ccr"]),
            ("--backbone", self.backbone, ["heatmap"]),
        ):
            if value and self.method not in methods:
                raise FacefitError(f"{option} works only with --method {' or '.join(methods)}")
        if not self.teacher and (self.unlabelled or (self.extra and self.method == "deep-ccr")):
            raise FacefitError("--unlabelled, and --extra for deep-ccr, need a --teacher")

    def run(self, dataset: Dataset) -> Aligner:
        backgrounds = [read_pyramid(path) for path in _photos(self.backgrounds)]
        faces = TrainingFaces.load(dataset, self.progress, backgrounds)
        return _with_label_shift(METHODS[self.method](faces, self), faces)

    def card(self, dataset: Dataset, terms: str) -> dict[str, Any]:
        """Datasets go by name only: a model is shared, and a path can give away a person or a study."""
        data = [path.resolve().name for path in (dataset.path, self.extra, self.unlabelled, self.backgrounds) if path]
        parents = [model for model in (self.start_from, self.teacher) if model]
        card = {"method": self.method, "facefit": VERSION, "seed": self.seed, "effort": self.effort}
        card |= {"data": data, "faces": len(dataset.faces), "points": dataset.scheme.points, "terms": terms}
        if parents:
            card["derived_from"] = [model_card(model) for model in parents]
        if self.method == "heatmap":
            card["includes"] = "facefit's face detector, for non-commercial research only"
        return card

    def shaped(self, recipe: Any) -> Any:
        """A method's recipe with the options that all of them share."""
        share = recipe.synthesized_share if self.synthesized is None else self.synthesized
        return replace(recipe, seed=self.seed, synthesized_share=share)

    def lessons(self, faces: TrainingFaces) -> tuple[TrainingFaces, list[Subject]]:
        """The faces with labels softened by the teacher, and the further faces that it labels."""
        if not self.teacher:
            return faces, []
        teacher, others = Teacher(load_aligner(self.teacher), self.progress), self.others()
        if not (faces.shape.scheme.is_ibug and teacher.model.shape.scheme.is_ibug):
            raise FacefitError("--teacher needs iBUG's 68 points, in both the labels and the teacher")
        if others and (not others.shape.scheme.ibug68 or -1 in others.shape.scheme.ibug68):
            raise DatasetError(f"{self.extra}: its scheme must have a point for each of iBUG's 68")
        taught = [*teacher.relabel(others.training if others else []), *teacher.discover(_photos(self.unlabelled))]
        # Most faces in scenes are tiny, and teach little about fine detail. The larger ones count twice.
        taught += [subject for subject in taught if Placement.around(subject.points, 0).size > 48]
        return replace(faces, training=teacher.soften(faces.training)), taught

    def others(self) -> TrainingFaces | None:
        return TrainingFaces.load(read_dataset(self.extra, training=True), self.progress) if self.extra else None


def _with_label_shift(model: Any, faces: TrainingFaces) -> Any:
    shifts = []
    for subject in faces.training[:: 1 + len(faces.training) // 600]:
        fit = model.fit_box(subject.image, faces.shape.tight_frame_of(subject.points))
        gaps = (subject.points - fit.points) / model.shape.frame_of(fit.points).axis
        shifts.append(gaps[subject.labelled].real.mean())
    return replace(model, shape=replace(model.shape, label_shift=round(float(np.median(shifts)), 5)))


def _photos(folder: Path | None) -> list[Path]:
    if folder is None:
        return []
    photos = [path for path in sorted(folder.rglob("[!.]*")) if path.suffix.lower() in IMAGE_SUFFIXES]
    if not photos:
        raise DatasetError(f"{folder}: no photos there")
    return [path for path in photos if not is_validation(path)]


def _linear(method: LinearMethod, faces: TrainingFaces, run: Training) -> Aligner:
    recipe = LinearRecipe(method, examples_per_face=run.effort * LinearRecipe.examples_per_face)
    return train_linear_cascade(faces, run.shaped(recipe), run.progress)


def _heatmap(faces: TrainingFaces, run: Training) -> Aligner:
    require("torch", "networks")
    from facefit.training.networks import backbone, heatmap

    recipe = run.shaped(heatmap.HeatmapRecipe(steps=_steps(faces, run, heatmap.STEPS_PER_FACE)))
    weights = run.backbone or backbone.download_weights()
    locator = bundled_detector().refiner
    return heatmap.train_heatmap(faces, run.others(), locator, weights, recipe, run.progress, run.checkpoint)


def _deep_cascade(faces: TrainingFaces, run: Training) -> Aligner:
    require("torch", "networks")
    from facefit.training.networks.deep_cascade import train_deep_cascade
    from facefit.training.networks.deep_recipe import FINE_TUNING, DeepRecipe

    base = load_aligner(run.start_from) if run.start_from else None
    if base is not None and not isinstance(base, DeepCascade):
        raise FacefitError(f"--from needs a deep-ccr model, such as default; {run.start_from} is not one")
    recipe = FINE_TUNING if base else DeepRecipe()
    recipe = run.shaped(replace(recipe, steps=_steps(faces, run, recipe.steps_per_face)))
    faces, taught = run.lessons(faces)
    return train_deep_cascade(faces, taught, base, recipe, run.progress, run.checkpoint)


def _steps(faces: TrainingFaces, run: Training, per_face: float) -> int:
    """Few faces still need some steps, and many no more than 300-W's."""
    return max(round(run.effort * per_face * min(max(len(faces.training), 200), 3000)), 2)


METHODS: dict[str, Callable[[TrainingFaces, Training], Aligner]] = {
    "ccr": partial(_linear, "ccr"),
    "sdm": partial(_linear, "sdm"),
    "cr-3dmp": partial(_linear, "cr-3dmp"),
    "heatmap": _heatmap,
    "deep-ccr": _deep_cascade,
}
