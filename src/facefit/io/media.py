"""What counts as a photo or a video, and which of them some paths stand for."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import xxhash

from facefit.errors import FacefitError, ImageError, VideoError
from facefit.io.image_files import is_image, naming_errors
from facefit.io.outputs import PathLike, real
from facefit.io.pictures import origin_of
from facefit.io.stills import Still, in_natural_order, read_stills
from facefit.io.suffixes import IMAGE_SUFFIXES, MEDIA_SUFFIXES, VIDEO_SUFFIXES
lazy from facefit.io.video import VideoFrame, read_video

OWN_PICTURES = "made by facefit"


class Media(NamedTuple):
    source: str
    """The path as the user wrote it, which goes into tables."""
    path: Path
    name: Path
    """A relative path that no other input has, for the files made from this one."""
    is_video: bool
    stills: tuple[Path, ...] = ()
    """The frames, if it is a folder that stands for a video."""

    def stamp(self) -> list[int]:
        """Its size and time; empty if it is not there."""
        stamps = [stamp(path) or [0, 0] for path in self.stills]
        return [sum(size for size, _ in stamps), int(digest_of_values(stamps), 16)] if stamps else stamp(self.path)

    def digest(self) -> str:
        """Of its content."""
        return digest_of_values([*map(_digest_if_any, self.stills)]) if self.stills else digest_of(self.path)

    def as_named(self, message: str) -> str:
        """A message that starts with the file as the user wrote it."""
        return f"{self.source}: {message.removeprefix(f'{self.path}: ')}"


@dataclass
class Inputs:
    media: list[Media] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    """How many other files the folders held: by suffix, and those `OWN_PICTURES`."""


def is_video(path: Path) -> bool:
    """By the suffix where that tells, and otherwise by the content."""
    suffix = path.suffix.lower()
    if suffix in MEDIA_SUFFIXES and suffix != ".gif":
        return suffix in VIDEO_SUFFIXES
    return os.path.isfile(path) and not is_image(path)  # noqa: PTH113 (it never raises)


def stamp(path: Path) -> list[int]:
    """A file's size and time; empty if it is not there."""
    try:
        status = path.stat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns]


def digest_of(path: Path) -> str:
    """Of a file's content, which tells it from others wherever it has been moved or copied."""
    with naming_errors(path):
        if path.is_dir():
            os.scandir(path).close()  # A folder is an input only if listing it failed, so say why.
        if path.stat() and not path.is_file():  # Reading a pipe could wait for ever.
            raise ImageError("not a regular file")
        digest = xxhash.xxh3_128()
        with path.open("rb", buffering=0) as file:
            while block := file.read(1 << 17):
                digest.update(block)
    return digest.hexdigest()


def _digest_if_any(path: Path) -> str:
    with suppress(ImageError):  # Reading the still will name it.
        return digest_of(path)
    return ""


def digest_of_values(*values: object) -> str:
    return xxhash.xxh3_64_hexdigest(ascii(values).encode())


def find_media(paths: Sequence[Path], outputs: Sequence[Path] = ()) -> Inputs:
    """Files as given, and the media in folders in sorted order; each once."""
    inputs, avoided = Inputs(), {real(path) for path in outputs}
    found: dict[str, Path] = {}
    folders = []
    for named in paths:
        if real(named) in avoided:
            raise FacefitError(f"{named}: is both an input and an output; write somewhere else")
        is_folder = os.path.isdir(named)  # noqa: PTH112 (it never raises)
        folders.append(_absolute(named if is_folder else named.parent))
        for path in _media_in(named, avoided, inputs.passed_over) if is_folder else [named]:
            found.setdefault(_absolute(path), path)
    if not found:
        raise FacefitError(f"{', '.join(map(str, paths))}: no photos or videos there")
    on_one_drive = len({Path(folder).anchor for folder in folders}) == 1
    root = os.path.commonpath(folders) if on_one_drive else ""
    for full, path in found.items():
        name = full.removeprefix(root).lstrip(os.sep) if root else full.replace(":", "", 1)
        source = os.fsencode(path.as_posix()).decode(errors="backslashreplace")
        inputs.media.append(Media(source, Path(full), Path(name), is_video(path)))
    return inputs


def stills_as_videos(media: Sequence[Media]) -> list[Media]:
    """Each folder's photos become one input, in the place of the first."""
    groups = defaultdict(list)
    for each in media:
        groups[each.path if each.is_video else each.path.parent].append(each)
    result = []
    for path, (first, *others) in groups.items():
        source, stills = PurePosixPath(first.source).parent, in_natural_order(each.path for each in (first, *others))
        name = first.name.parent if first.name.parent.name else Path(path.name or "stills")
        result.append(first if first.is_video else Media(str(source), path, name, True, stills))
    return result


def read_frames(
    video: PathLike | Sequence[Path],
    fps: float | None,
    threads: int = 1,
    start: float | None = None,
    end: float | None = None,
) -> Iterator[VideoFrame | Still]:
    """Of a video file; or at `fps`, of some stills or of those in a folder."""
    if isinstance(video, str | os.PathLike):
        if not os.path.isdir(video):  # noqa: PTH112 (it never raises)
            return read_video(video, threads, start, end)
        folder = _absolute(Path(video))
        video = in_natural_order(path for path in find_photos(Path(video)) if str(path.parent) == folder)
        if not (video and fps):
            raise VideoError(
                f"{folder}: is a folder; {'give `fps` to take its stills as a video' if video else 'no stills there'}"
            )
    assert fps
    return read_stills(video, fps, start, end)


def find_photos(folder: Path) -> list[Path]:
    return [each.path for each in find_media([folder]).media if each.path.suffix.lower() in IMAGE_SUFFIXES]


def _absolute(path: Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 (links stay as they are named)


def _media_in(folder: Path, avoided: set[Path], passed_over: Counter[str]) -> list[Path]:
    """Without facefit's own pictures, unless the folder was named for them: that is, it holds no others."""
    paths = list(_walk(folder, avoided, set(), passed_over))
    originals = [path for path in paths if origin_of(path) is None]
    if 0 < len(originals) < len(paths):
        passed_over[OWN_PICTURES] += len(paths) - len(originals)
    return originals or paths


def _walk(folder: Path, avoided: set[Path], above: set[Path], passed_over: Counter[str]) -> Iterator[Path]:
    here = real(folder)
    if here in avoided or here in above:  # A link back up the tree would never end.
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        yield folder  # Reading it will say what is wrong, and the rest go on.
        return
    for entry in entries:
        if entry.name.startswith("."):
            continue
        path = folder / entry.name
        if os.path.isdir(path) if entry.is_symlink() else entry.is_dir():  # noqa: PTH112 (a link may loop)
            yield from _walk(path, avoided, above | {here}, passed_over)
        elif (real(path) if entry.is_symlink() else here / entry.name) in avoided:
            continue
        elif path.suffix.lower() in MEDIA_SUFFIXES:
            yield path
        else:
            passed_over[path.suffix.lower() or "no suffix"] += 1
