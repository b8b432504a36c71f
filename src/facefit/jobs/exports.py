"""Jobs that write a file for each face: aligned crops, and predictions as labels to correct."""

import math
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from facefit.compute.kernel import Bytes
from facefit.cropping import Template, crop
from facefit.errors import FacefitError
from facefit.face import Face
from facefit.faces import Frame
from facefit.geometry.placement import as_points
from facefit.io.labels import pts_text
from facefit.io.outputs import replacing, save_picture
from facefit.jobs.analysis import Settings, analyse, analyzer_for, pictures
from facefit.jobs.destinations import check_replaceable
from facefit.jobs.inputs import Media

_LABEL_CONTEXT = 0.6  # Face sizes kept on each side of a labelled face.


def write_crops(
    media: Media, settings: Settings, folder: Path, template: Template, size: int | None, overwrite: bool
) -> int:
    """Returns how many faces were written."""
    count = 0
    for frame, picture in _frames_with_faces(media, settings):
        for face, cut in zip(frame.faces, crop(picture, frame.faces, template, size), strict=True):
            path = _path(folder, media, frame, face, ".png")
            check_replaceable(path, overwrite)
            save_picture(cut, path)
            count += 1
    return count


def write_labels(media: Media, settings: Settings, folder: Path, every: int, overwrite: bool) -> int:
    """A dataset of unscaled crops with .pts files. Labels already there may have been corrected, so they stay."""
    count = 0
    for frame, picture in _frames_with_faces(media, settings):
        for face in () if frame.index % every else frame.faces:
            labels, image = (_path(folder, media, frame, face, suffix) for suffix in (".pts", ".png"))
            if labels.exists() and not overwrite:
                raise FacefitError(f"{labels}: exists, and may hold corrections; pass --overwrite to replace it")
            check_replaceable(image, overwrite)
            x0, y0, x1, y1 = face.box
            margin = _LABEL_CONTEXT * max(x1 - x0, y1 - y0)
            left, top = max(int(x0 - margin), 0), max(int(y0 - margin), 0)
            right, bottom = min(math.ceil(x1 + margin), picture.shape[1]), min(math.ceil(y1 + margin), len(picture))
            save_picture(Image.fromarray(picture[top:bottom, left:right]), image)
            with replacing(labels) as draft:
                draft.write_text(pts_text(as_points(face.landmarks - (left, top))))
            count += 1
    return count


def _frames_with_faces(media: Media, settings: Settings) -> Iterator[tuple[Frame, Bytes]]:
    frames = analyse(media, analyzer_for(settings), settings)
    return ((frame, picture) for frame, picture in zip(frames, pictures(media, settings), strict=False) if frame.faces)


def _path(folder: Path, media: Media, frame: Frame, face: Face, suffix: str) -> Path:
    """The input's own suffix stays in the name, so that a.jpg and a.png stay apart."""
    moment = f"_{frame.index:06d}" if media.is_video else ""
    return folder / f"{media.name}{moment}_{face.id}{suffix}"
