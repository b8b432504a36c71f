"""Owning an output: one writer at a time, and a replacement that never costs what was there."""

import os
import stat
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

lazy from filelock import FileLock, Timeout

from facefit.errors import FacefitError

PathLike = str | os.PathLike[str]

SIGNATURE = "facefit"
"""Marks the pictures, videos and pages that facefit made."""
FOLDER_LOCK = ".facefit.lock"

_LONGEST_NAME = 255  # Bytes, on nearly every file system.


def real(path: Path) -> Path:
    """Absolute and through links. Unlike `Path.resolve`, this takes a link that loops."""
    return Path(os.path.realpath(path))


def extended(path: Path, before: str = "", after: str = "") -> Path:
    """A sibling with a longer name. If that is too long, a checksum stands for the end of the original."""
    name, room = os.fsencode(path.name), _LONGEST_NAME - len(os.fsencode(before + after))
    if len(name) <= room:
        return path.with_name(f"{before}{path.name}{after}")
    return path.with_name(f"{before}{name[: room - 9].decode(errors='ignore')}~{zlib.crc32(name):08x}{after}")


@contextmanager
def owning(path: Path, is_folder: bool = False) -> Iterator[None]:
    """Refuse if another run is writing this file or folder. The system frees the lock of a run that is killed."""

    def check_linked(descriptor: int) -> None:
        if not os.fstat(descriptor).st_nlink:  # Its last owner removed it just now, so it locks no one else out.
            raise Timeout(str(file))

    if is_stream(path):
        yield
        return
    file = real(path) / FOLDER_LOCK if is_folder else extended(real(path), ".", ".lock")
    file.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(file, blocking=False, on_acquired=check_linked)
    try:
        lock.acquire()
    except Timeout:
        raise FacefitError(f"{path}: is in use by another facefit run; wait for it, or write somewhere else") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows removes it only as it is released.
            file.unlink()
        lock.release()


def is_stream(path: Path) -> bool:
    """A pipe or a device, which is written to and never replaced."""
    return path.exists() and not (path.is_file() or path.is_dir())


@contextmanager
def writing(path: Path | str) -> Iterator[None]:
    """Give errors such as a full disk, which name no file, the name of this one."""
    try:
        yield
    except OSError as error:
        if error.errno is None or error.filename:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


@contextmanager
def replacing(path: Path, drafts: Path | None = None) -> Iterator[Path]:
    """A draft to write, which takes the place and the permissions of `path` only when the block ends well.

    It lies beside `path`, or in `drafts`. Its name is always the same, so the next run clears away a killed run's.
    """
    if is_stream(path):
        yield path
        return
    target = real(path) if path.is_symlink() else path
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = extended((drafts or target.parent) / target.name, ".", f".draft{path.suffix}")
    before = target.stat() if target.exists() else None
    try:
        with writing(path):
            draft.unlink(missing_ok=True)
            draft.touch(0o600 if before else 0o666, exist_ok=False)
            yield draft
            if before:
                _copy_access(before, draft)
            draft.replace(target)
    except BaseException:
        draft.unlink(missing_ok=True)
        raise


def _copy_access(original: os.stat_result, path: Path) -> None:
    for owner in (-1, original.st_uid) if hasattr(os, "chown") else ():
        with suppress(OSError):  # Only root may give a file away, and only a member may choose its group.
            os.chown(path, owner, original.st_gid)
    with suppress(PermissionError):  # Some file systems have no permissions.
        path.chmod(stat.S_IMODE(original.st_mode))


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(each) for each in paths]


def check_replaceable(path: Path, is_own: Callable[[Path], bool], overwrite: bool) -> None:
    """Unasked, facefit replaces only what it made."""
    if not overwrite and path.exists() and not is_own(path):
        raise FacefitError(f"{path}: exists, and facefit did not make it; pass `overwrite` to replace it")
