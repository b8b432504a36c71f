"""The errors that bad input raises. A message has a line for each problem, which names its file if there is one."""

import errno
import importlib
from typing import Any


class FacefitError(ValueError):
    """Input that facefit cannot use. Each of its `args` is one problem."""

    def __str__(self) -> str:
        return "\n".join(map(str, self.args))


class ImageError(FacefitError):
    """An image that is missing, damaged, too large or of an unknown form."""


class VideoError(FacefitError):
    """A video that is missing, damaged or cut off."""


class DatasetError(FacefitError):
    """Labels that are missing, malformed or unfit for the job."""


class ModelError(FacefitError):
    """A model file that is missing, damaged, foreign or too new."""


_LASTING = (None, errno.ENOENT, errno.EISDIR, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG, errno.ENOTSUP)


def is_passing(error: BaseException | None) -> bool:
    """Whether the machine failed and not the file, so that another try may work."""
    if error is None:
        return False
    if isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno not in _LASTING):
        return True
    return is_passing(error.__cause__)


def cause_of(error: BaseException) -> str:
    """What went wrong, in words that are never blank."""
    if isinstance(error, MemoryError):
        return "out of memory"
    return getattr(error, "strerror", None) or str(error).strip() or type(error).__name__


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which of facefit's extras brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise FacefitError(f'this needs {module}: in facefit\'s folder, run pip install ".[{extra}]"') from error
