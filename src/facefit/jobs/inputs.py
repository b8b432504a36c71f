"""The photos and videos that some paths stand for."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from facefit.errors import FacefitError
from facefit.io.images import IMAGE_SUFFIXES

VIDEO_SUFFIXES = frozenset(
    ".mp4 .m4v .mov .mkv .webm .avi .mpg .mpeg .mts .m2ts .ts .wmv .flv .ogv .3gp .mxf .dv .y4m".split()
)
# Pillow cannot read these. They are listed so that a study's photos are reported, not silently left out.
_UNREADABLE_SUFFIXES = frozenset({".heic", ".heif"})
MEDIA_SUFFIXES = IMAGE_SUFFIXES | VIDEO_SUFFIXES | _UNREADABLE_SUFFIXES


class Media(NamedTuple):
    source: str
    """The path as the user wrote it, which goes into tables."""
    path: Path
    name: Path
    """A relative path that no other input has, for the files made from this one."""
    is_video: bool

    def as_named(self, error: Exception) -> str:
        """An error's message, with the file as the user wrote it."""
        return str(error).replace(str(self.path), self.source)


def _is_video(path: Path) -> bool:
    if path.suffix.lower() != ".gif":
        return path.suffix.lower() in VIDEO_SUFFIXES
    try:
        with Image.open(path, formats=["GIF"]) as image:
            return bool(getattr(image, "is_animated", False))
    except (OSError, ValueError, EOFError, IndexError, Image.DecompressionBombError):
        return False  # Reading it as a photo will say what is wrong.


def stamp(path: Path) -> list[int]:
    """What changes when a file does; empty if it is not there."""
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_mode]


def find_media(inputs: Sequence[Path], passed_over: Sequence[Path] = ()) -> list[Media]:
    """Files as given, and the media in folders in sorted order; each once. Output folders are `passed_over`."""
    avoided = {path.resolve() for path in passed_over}
    for each in inputs:
        if each.resolve() in avoided:
            raise FacefitError(f"{each}: is both an input and an output; write somewhere else")
    found: dict[str, Path] = {}
    for each in inputs:
        for path in _walk(each, avoided, set()) if each.is_dir() else [each]:
            found.setdefault(os.path.abspath(path), path)  # noqa: PTH100 (links stay as they are named)
    if not found:
        raise FacefitError(f"{', '.join(map(str, inputs))}: no photos or videos there")
    folders = [os.path.abspath(each if each.is_dir() else each.parent) for each in inputs]  # noqa: PTH100
    root = Path(os.path.commonpath(folders)) if len({Path(each).anchor for each in folders}) == 1 else None
    names = (Path(full).relative_to(root) if root else Path(full.replace(":", "", 1)) for full in found)
    return [
        Media(_printable(path), Path(full), name, _is_video(path))
        for (full, path), name in zip(found.items(), names, strict=True)
    ]


def _walk(folder: Path, avoided: set[Path], above: set[Path]) -> Iterator[Path]:
    real = folder.resolve()
    if real in avoided or real in above:  # A link back up the tree would never end.
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder  # Reading it will say what is wrong, and the rest go on.
        return
    for entry in entries:
        path = folder / entry.name
        if entry.name.startswith("."):
            continue
        if entry.is_dir():
            yield from _walk(path, avoided, above | {real})
        elif (
            path.suffix.lower() in MEDIA_SUFFIXES
            and (path.resolve() if entry.is_symlink() else real / entry.name) not in avoided
        ):
            yield path


def _printable(path: Path) -> str:
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")
