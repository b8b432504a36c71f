"""A teacher's labels, kept on disk as an ordinary dataset."""

import csv
import shutil
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path

import numpy as np

from facefit.datasets.dataset import BOX_COLUMNS
from facefit.datasets.formats.pts import pts_text
from facefit.io.outputs import replacing
from facefit.io.pictures import save_picture
from facefit.runtime.progress import progress
from facefit.training.label import Label
from facefit.training.lessons import Lesson, Question
from facefit.training.teachers import Teacher

VISIBILITY_COLUMNS = tuple(f"visibility_{index}" for index in range(68))
ANGLE_COLUMNS = ("model_pitch", "model_yaw", "model_roll")

_LESSONS_IN_A_PART, _ASKED_AT_ONCE = 250, 64


def write_labels(teacher: Callable[[], Teacher], lessons: Sequence[Lesson], folder: Path) -> None:
    """A stopped labelling goes on with its unfinished parts. faces.csv appears last, and says that all are done."""
    if (folder / "faces.csv").exists():
        return
    loaded, parts = teacher(), parts_of(lessons, folder)
    for part, own in progress(list(parts.items()), "The teacher's labels"):
        if not part.exists():
            write_part(loaded, own, part)
    with replacing(folder / "faces.csv") as draft, draft.open("wb") as table:
        table.write(",".join(["image", "split", *BOX_COLUMNS, *ANGLE_COLUMNS, *VISIBILITY_COLUMNS]).encode() + b"\n")
        for part in parts:
            with part.open("rb") as rows:
                shutil.copyfileobj(rows, table)
    for part in parts:
        part.unlink()


def parts_of(lessons: Sequence[Lesson], folder: Path) -> dict[Path, Sequence[Lesson]]:
    return {
        folder / f"part{number:04d}.csv": own
        for number, own in enumerate(batched(lessons, _LESSONS_IN_A_PART, strict=False))
    }


def write_part(teacher: Teacher, lessons: Sequence[Lesson], part: Path) -> None:
    questions = enumerate(question for lesson in lessons for question in lesson(teacher.aligner))
    with replacing(part) as draft, draft.open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        for asked in batched(questions, _ASKED_AT_ONCE, strict=False):
            answers = teacher.label([each.crop for _, each in asked], [each.near for _, each in asked])
            for (number, question), answer in zip(asked, answers, strict=True):
                if label := question.keep(answer):
                    table.writerow(
                        _saved(question, label, part.parent, f"{question.kind}/{part.stem}-{number:04d}.png")
                    )


def _saved(question: Question, label: Label, folder: Path, name: str) -> list[str]:
    """Its row of the table."""
    save_picture(question.crop.convert("L"), folder / name)
    (folder / name).with_suffix(".pts").write_text(pts_text(label.points))
    numbers = np.concatenate(
        [np.full(4, np.nan) if question.box is None else question.box, label.angles, label.visibility]
    )
    return [name, "train", *("" if np.isnan(each) else f"{each:.3f}" for each in numbers)]
