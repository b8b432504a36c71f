"""COCO keypoints, COCO-WholeBody's faces, and CVAT's export. A point whose third number is 0 is unlabelled."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from facefit.datasets.labels import UNLABELLED, LabelledBox, LabelledFace, Problems, image_path
from facefit.datasets.text import read_json, read_numbers
from facefit.errors import DatasetError
from facefit.geometry.similarity import Points, as_points
from facefit.io.stills import natural_order

ANNOTATIONS, PREFIX = "annotations", "person_keypoints_"

_HELD_OUT_SUBSETS = ("val", "test")


def exported_files(folder: Path, training: bool) -> list[Path]:
    """The label files of an export. Where it has both kinds of subset, those to train on or else the rest."""
    files = sorted(folder.glob(f"{ANNOTATIONS}/{PREFIX}*.json"))
    return [file for file in files if _subset(file).lower().startswith(_HELD_OUT_SUBSETS) != training] or files


def read(path: Path, images: Path, problems: Problems) -> Iterator[LabelledFace]:
    content = read_json(path)
    try:
        pictures = {picture["id"]: picture for picture in content["images"]}
        categories = {category["id"]: category for category in content.get("categories", [])}
        notes = [note for note in content["annotations"] if not note.get("iscrowd")]
        field = "face_kpts" if any("face_kpts" in note for note in notes) else "keypoints"
        notes = [note for note in notes if note.get(field) and note.get("face_valid", True)]
        facial = _facial_categories(content)
        notes = [note for note in notes if note.get("category_id") in facial] or notes
        for number, note in enumerate(notes):
            picture = pictures[note["image_id"]]
            place = f"{path}, annotation {note.get('id', number)} of {picture['file_name']}"
            names = categories.get(note.get("category_id"), {}).get("keypoints") if field == "keypoints" else None
            if "left_shoulder" in (names or ()):
                raise DatasetError(f"{path}: labels the joints of bodies, not faces")
            with problems.noted():
                points = _points(note[field], [str(name) for name in names or ()], place)
                if not np.isnan(points).all():
                    image = _image(path, images, picture["file_name"])
                    yield LabelledFace(image, points, place, image_size=_size(picture))
    except (KeyError, TypeError, AttributeError) as error:
        raise DatasetError(f"{path}: not COCO keypoints (missing or malformed: {error})") from error


def has_points(path: Path) -> bool:
    """Anything but plain boxes counts as points, whose reader then names the fault."""
    try:
        notes = read_json(path)["annotations"]
        return not notes or any(note.get("keypoints") or note.get("face_kpts") or "bbox" not in note for note in notes)
    except KeyError, TypeError, AttributeError:
        return True


def read_boxes(path: Path, images: Path, problems: Problems) -> Iterator[LabelledBox]:
    content = read_json(path)
    try:
        pictures = {picture["id"]: picture for picture in content["images"]}
        files = {key: _image(path, images, picture["file_name"]) for key, picture in pictures.items()}
        yield from (LabelledBox(file, None, str(path)) for file in files.values())
        notes, facial = content["annotations"], _facial_categories(content)
        if any("face_box" in note for note in notes):
            notes = [note | {"bbox": note["face_box"]} for note in notes if note.get("face_valid")]
        elif facial:
            notes = [note for note in notes if note.get("category_id") in facial]
        else:
            raise DatasetError(f"{path}: no category has 'face' in its name")
        for number, note in enumerate(notes):
            picture = pictures[note["image_id"]]
            place = f"{path}, annotation {note.get('id', number)} of {picture['file_name']}"
            with problems.noted():
                left, top, width, height = read_numbers(place, [str(each) for each in note["bbox"]], 4)
                box, ignored = (
                    np.array([left, top, left + width, top + height]),
                    note.get("iscrowd") or note.get("ignore"),
                )
                yield LabelledBox(files[picture["id"]], box, place, bool(ignored), image_size=_size(picture))
    except (KeyError, TypeError, AttributeError) as error:
        raise DatasetError(f"{path}: not COCO boxes (missing or malformed: {error})") from error


def _facial_categories(content: Any) -> set[Any]:
    """Beside bodies or hands, the category named for faces is the one meant."""
    return {each["id"] for each in content.get("categories", []) if "face" in str(each.get("name")).lower()}


def _size(picture: Any) -> tuple[int, int] | None:
    return (picture["width"], picture["height"]) if {"width", "height"} <= picture.keys() else None


def _points(keypoints: Any, names: list[str], place: str) -> Points:
    numbers = [str(each) for each in keypoints]
    triples = read_numbers(place, numbers, len(numbers) // 3 * 3).reshape(-1, 3)
    points = np.where(triples[:, 2] > 0, as_points(triples[:, :2]), UNLABELLED)
    are_numbered = len(names) == len(points) and len({re.sub(r"\d+", "#", name) for name in names}) == 1
    return points[sorted(range(len(names)), key=lambda index: natural_order(names[index]))] if are_numbered else points


def _subset(file: Path) -> str:
    """Such as "default" or "train2017"."""
    return file.stem.removeprefix(PREFIX).removeprefix("coco_wholebody_").removesuffix("_v1.0")


def _image(path: Path, images: Path, name: str) -> Path:
    """In the folder given, or else where CVAT or COCO's own release keeps it."""
    root = path.absolute().parent.parent if path.absolute().parent.name == ANNOTATIONS else path.parent
    subset = _subset(path)
    folders = images, root / "images" / subset, root / "images", root / subset, root / f"{subset}2017"
    paths = (image_path(folder, name) for folder in folders)
    return next(filter(os.path.exists, paths), image_path(images, name))
