"""Jobs that write a file for each face: aligned crops, and predictions as labels to correct."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from PIL import Image

from facefit.compute.kernel import Bytes
from facefit.cropping import Template, check_crop, crop
from facefit.errors import cause_of
from facefit.face import GOOD_FIT, Face
from facefit.faces import Frame
from facefit.geometry.placement import Points, as_points
from facefit.io.label_formats.cvat import CocoWriter
from facefit.io.labels import PtsWriter
from facefit.io.media import Inputs, Media, digest_of, find_media
from facefit.io.outputs import extended, owning, replacing
from facefit.io.pictures import check_replaceable, save_picture
from facefit.jobs.analysis import Settings, analyse, analyzer_for, pictures

LabelFormat = Literal["pts", "coco"]
Listener = Callable[[str | None, float], None]
"""Hears of each finished file's error, if it had one, and of its share of the work."""

_LABEL_CONTEXT = 0.6  # Face sizes kept on each side of a labelled face.
_LEDGER = ".facefit-labelled"  # The inputs that are done, so that a face which a person has deleted stays deleted.


class LabelWriter(Protocol):
    images: Path
    """The folder for the crops."""

    def has(self, image: Path) -> bool: ...
    def put(self, image: Path, size: tuple[int, int], points: Points) -> None: ...
    def finish(self) -> None: ...


@dataclass
class Export:
    passed_over: Counter[str]
    faces: int = 0
    """Written by this run."""
    doubtful: int = 0
    """Not labelled, because their confidence is under 0.5."""
    errors: list[str] = field(default_factory=list)


def write_crops(
    paths: Sequence[Path],
    folder: Path,
    settings: Settings,
    template: Template,
    size: int | None,
    overwrite: bool,
    listener: Listener,
) -> Export:
    def write(media: Media, digest: str, export: Export) -> None:
        for frame, picture in _frames_with_faces(media, settings):
            for face, cut in zip(frame.faces, crop(picture, frame.faces, template, size), strict=True):
                path = _path(folder, media, frame, face)
                if not overwrite:
                    check_replaceable(path, digest.__eq__)
                save_picture(cut, path, digest)
                export.faces += 1

    check_crop(template, size, analyzer_for(settings).scheme)
    inputs = find_media(paths, [folder])
    with owning(folder, is_folder=True):
        return _export(inputs, write, listener)


def write_labels(
    paths: Sequence[Path],
    folder: Path,
    settings: Settings,
    label_format: LabelFormat,
    every: int,
    overwrite: bool,
    listener: Listener,
) -> Export:
    """A dataset of unscaled crops. Labels already there may have been corrected, so they stay."""
    shape, inputs, ledger = analyzer_for(settings).poser.shape, find_media(paths, [folder]), folder / _LEDGER
    with owning(folder, is_folder=True):
        writer = CocoWriter(folder, shape) if label_format == "coco" else PtsWriter(folder, shape.scheme)
        done = set(ledger.read_text().splitlines()) if ledger.exists() else set()

        def write(media: Media, digest: str, export: Export) -> None:
            entry = f"{digest} {label_format} {every if media.is_video else 1}"
            if overwrite or entry not in earlier:
                _label(media, digest, export, writer, settings, every, overwrite)
                done.add(entry)

        earlier = frozenset(done)
        try:
            return _export(inputs, write, listener)
        finally:
            writer.finish()
            with replacing(ledger) as draft:
                draft.write_text("\n".join(sorted(done)))


def _label(
    media: Media, digest: str, export: Export, writer: LabelWriter, settings: Settings, every: int, overwrite: bool
) -> None:
    for frame, picture in _frames_with_faces(media, settings):
        for face in () if frame.index % every else frame.faces:
            path = _path(writer.images, media, frame, face)
            if face.confidence < GOOD_FIT:
                export.doubtful += 1
                continue
            if not overwrite:
                check_replaceable(path, lambda origin: origin in (digest, ""))
                if writer.has(path):
                    continue
            x0, y0, x1, y1 = face.box
            margin = _LABEL_CONTEXT * max(x1 - x0, y1 - y0)
            left, top = max(int(x0 - margin), 0), max(int(y0 - margin), 0)
            cut = Image.fromarray(picture[top : math.ceil(y1 + margin), left : math.ceil(x1 + margin)])
            save_picture(cut, path, digest)
            writer.put(path, cut.size, as_points(face.landmarks - (left, top)))
            export.faces += 1


def _export(inputs: Inputs, write: Callable[[Media, str, Export], None], listener: Listener) -> Export:
    export = Export(inputs.passed_over)
    for media in inputs.media:
        message = None
        try:
            write(media, digest_of(media.path), export)
        except OSError:  # An output's, which the next file would meet too.
            raise
        except Exception as error:
            export.errors.append(message := media.as_named(cause_of(error)))
        listener(message, 1 / len(inputs.media))
    return export


def _frames_with_faces(media: Media, settings: Settings) -> Iterator[tuple[Frame, Bytes]]:
    frames = analyse(media, analyzer_for(settings), settings)
    return ((frame, picture) for frame, picture in zip(frames, pictures(media, settings), strict=False) if frame.faces)


def _path(folder: Path, media: Media, frame: Frame, face: Face) -> Path:
    """The input's own suffix stays in the name, so that a.jpg and a.png stay apart."""
    moment = f"_{frame.index:06d}" if media.is_video else ""
    return extended(folder / media.name, after=f"{moment}_{face.id}.png")
