"""COCO keypoints. A point whose third number is 0 is unlabelled."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from facefit.errors import DatasetError
from facefit.geometry.placement import as_points
from facefit.io.labels import UNLABELLED, LabelledFace, image_path
from facefit.io.text import read_json, read_numbers


def read(path: Path, images: Path) -> Iterator[LabelledFace]:
    content = read_json(path)
    try:
        files = {image["id"]: image_path(images, image["file_name"]) for image in content["images"]}
        for number, note in enumerate(content["annotations"]):
            if note.get("iscrowd"):
                continue
            place = f"{path}, annotation {note.get('id', number)} of {files[note['image_id']].name}"
            numbers = [str(each) for each in note.get("keypoints", [])]
            triples = read_numbers(place, numbers, len(numbers) // 3 * 3).reshape(-1, 3)
            points = np.where(triples[:, 2] > 0, as_points(triples[:, :2]), UNLABELLED)
            yield LabelledFace(files[note["image_id"]], points, place)
    except (KeyError, TypeError, AttributeError) as error:
        raise DatasetError(f"{path}: not COCO keypoints (missing or malformed: {error})") from error
