"""Files that label many images. A new format is a file with a `read` function, and a line in `LABEL_FORMATS`."""

from pathlib import Path
from pkgutil import resolve_name

from facefit.datasets.labels import LabelledFace, Problems

LABEL_FORMATS = {
    ".xml": "facefit.datasets.formats.dlib:read",
    ".json": "facefit.datasets.formats.coco:read",
    ".txt": "facefit.datasets.formats.wflw:read",
}
"""By suffix, the function that yields a file's faces. It takes the file, the folder that its image names start
from, and the `Problems` in which to note each bad face."""


def read_labels(path: Path, images: Path, problems: Problems) -> list[LabelledFace]:
    return list(resolve_name(LABEL_FORMATS[path.suffix.lower()])(path, images, problems))
