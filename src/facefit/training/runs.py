"""One run of any training method: its options, and what it records."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from facefit.alignment.aligner import Aligner
from facefit.datasets.dataset import Dataset, is_validation, read_dataset
from facefit.errors import DatasetError, FacefitError
from facefit.io.images import read_pyramid
from facefit.io.media import find_photos
from facefit.models.loading import ModelName, model_card
from facefit.models.registry import METHODS
from facefit.training.error_model import with_error_model
from facefit.training.faces import TrainingFaces, held_out
from facefit.training.teachers import is_model
from facefit.version import VERSION

DETECTOR = "detector"
"""The one method that does not train landmarks."""

_DETECTOR_OPTIONS = "start_from", "backbone", "device"
_MODULE_CARD = {"name": "a PyTorch module"}


@dataclass(frozen=True)
class Training:
    """`facefit.train` says what each option does."""

    method: str = "ccr"
    seed: int = 0
    effort: float = 1.0
    synthesized: float | None = None
    start_from: ModelName | None = None
    extra: Path | None = None
    teacher: Any = None
    unlabelled: Path | None = None
    clips: Path | None = None
    backgrounds: Path | None = None
    backbone: Path | None = None
    form: str | None = None
    fitting: str | None = None
    device: str = "cpu"
    checkpoint: Path | None = None
    teacher_labels: Path | None = None
    """The folder that keeps them, for a later training with the same teacher and faces."""
    taught: Path | None = None
    """In place of `teacher`, labels that one has already given."""

    def __post_init__(self) -> None:
        taken = {name: (*method.options, "synthesized") for name, method in METHODS.items()}
        taken[DETECTOR] = _DETECTOR_OPTIONS
        if self.method not in taken:
            raise FacefitError(f"no method '{self.method}'; choose from {', '.join(taken)}")
        if not (0 < self.effort < 1000 and 0 <= (self.synthesized or 0) <= 1 and self.seed >= 0):
            raise FacefitError("`effort` must be above 0, `synthesized` from 0 to 1, and `seed` 0 or more")
        for option in (option for options in taken.values() for option in options):
            if getattr(self, option) != getattr(Training, option) and option not in taken[self.method]:
                takers = " or ".join(name for name, options in taken.items() if option in options)
                raise FacefitError(f"`{option}` works only with `method` {takers}")
        if self.clips and self.start_from is None:
            raise FacefitError("`clips` needs `start_from`, a model that can already follow their faces")
        if self.teacher is None and (self.unlabelled or (self.extra and self.method == "deep-ccr")):
            raise FacefitError("`unlabelled`, and `extra` for deep-ccr, need a `teacher`")

    def run(self, dataset: Dataset, trainer: str | None = None) -> Aligner:
        """`trainer` names one in place of the method's own."""
        train: Callable[[TrainingFaces, Training], Aligner] = resolve_name(trainer or METHODS[self.method].trainer)
        backgrounds = [read_pyramid(path) for path in training_photos(self.backgrounds)]
        faces = TrainingFaces.load(dataset, backgrounds)
        return with_error_model(train(faces, self), faces, self.seed)

    def card(self, dataset: Dataset, terms: str) -> dict[str, Any]:
        """Datasets go by name only: a model is shared, and a path can give away a person or a study."""
        data = [
            path.resolve().name
            for path in (dataset.path, self.extra, self.unlabelled, self.clips, self.backgrounds)
            if path
        ]
        parents = [model for model in (self.start_from, self.teacher) if model is not None]
        card = {"method": self.method, "facefit": VERSION, "seed": self.seed, "effort": self.effort}
        options = {"synthesized": self.synthesized, "form": self.form, "fitting": self.fitting}
        card.update({name: value for name, value in options.items() if value is not None})
        card |= {"data": data, "faces": len(dataset.faces), "points": dataset.scheme.points, "terms": terms}
        count = int(held_out(dataset).sum())
        card["validation"] = f"{count} held-out faces" if count else "its own training faces: too few to hold any out"
        if parents:
            card["derived_from"] = [model_card(each) if is_model(each) else _MODULE_CARD for each in parents]
        if self.method in ("heatmap", "ensemble"):
            card["includes"] = "facefit's face detector, for non-commercial research only"
        return card

    def synthesized_share(self, usual: float) -> float:
        return usual if self.synthesized is None else self.synthesized

    def steps(self, faces: TrainingFaces, per_face: float) -> int:
        """A network's steps. Few faces still need some, and many no more than 300-W's."""
        return max(round(self.effort * per_face * min(max(len(faces.training), 200), 3000)), 2)

    def extra_faces(self) -> TrainingFaces | None:
        return TrainingFaces.load(read_dataset(self.extra, training=True)) if self.extra else None


def training_photos(folder: Path | None) -> list[Path]:
    """Those in a folder that are not held out."""
    if folder is None:
        return []
    photos = find_photos(folder) if folder.is_dir() else []
    if not photos:
        raise DatasetError(f"{folder}: no photos there")
    return [path for path in photos if not is_validation(path)]
