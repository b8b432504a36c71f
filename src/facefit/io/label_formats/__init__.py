"""Files that label many images. A new format is a file with a `read` function, and a line in `LABEL_FORMATS`."""

from pathlib import Path
from pkgutil import resolve_name

from facefit.io.labels import LabelledFace

LABEL_FORMATS = {
    ".xml": "facefit.io.label_formats.dlib:read",
    ".json": "facefit.io.label_formats.coco:read",
    ".txt": "facefit.io.label_formats.wflw:read",
}
"""By suffix, the function that yields a file's faces, given the file and the folder that its image names start from."""


def read_labels(path: Path, images: Path) -> list[LabelledFace]:
    return list(resolve_name(LABEL_FORMATS[path.suffix.lower()])(path, images))
