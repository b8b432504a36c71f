"""WFLW's list: on each line the points, a box, six flags and the image's path."""

import re
from collections.abc import Iterator
from itertools import compress
from pathlib import Path

from facefit.datasets.labels import DIFFICULTIES, LabelledFace, Problems, image_path
from facefit.datasets.text import read_numbers, read_text
from facefit.errors import DatasetError
from facefit.geometry.similarity import as_points

_NUMBER = re.compile(r"[-+]?[\d.]+([eE][-+]?\d+)?")


def read(path: Path, images: Path, problems: Problems) -> Iterator[LabelledFace]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (words := line.split()):
            continue
        with problems.noted():
            place = f"{path}, line {number}"
            count = next((index for index, word in enumerate(words) if not _NUMBER.fullmatch(word)), len(words))
            if count == len(words) or count < 16 or count % 2:
                raise DatasetError(f"{place}: expected points, a box, six flags and an image's path")
            numbers, name = read_numbers(place, words[:count], count), line.split(maxsplit=count)[count]
            points, flags = as_points(numbers[:-10].reshape(-1, 2)), compress(DIFFICULTIES.values(), numbers[-6:])
            yield LabelledFace(image_path(images, name), points, place, numbers[-10:-6], difficulties=frozenset(flags))
