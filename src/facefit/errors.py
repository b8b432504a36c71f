"""The errors that bad input raises. Each message is one line, and names the file if there is one."""

import importlib
from typing import Any


class FacefitError(ValueError):
    """Input that facefit cannot use."""


class ImageError(FacefitError):
    """An image that is missing, damaged, too large or of an unknown form."""


class VideoError(FacefitError):
    """A video that is missing, damaged or cut off."""


class DatasetError(FacefitError):
    """Labels that are missing, malformed or unfit for the job."""


class ModelError(FacefitError):
    """A model file that is missing, damaged, foreign or too new."""


def require(module: str, extra: str) -> Any:
    """Import an optional dependency, or say which of facefit's extras brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise FacefitError(f'this needs {module}: in facefit\'s folder, run pip install ".[{extra}]"') from error
