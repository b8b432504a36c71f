"""Digests of everything, apart from an input itself, that decides its rows."""

from functools import cache
from importlib import import_module
from pathlib import Path

import xxhash

from facefit.io.media import Media, digest_of_values
from facefit.models.loading import BUNDLED_NAMES
from facefit.version import VERSION

_PACKAGE = Path(__file__).parents[1]


@cache
def program_digest() -> str:
    """Of facefit's code and of the models that serve every landmark model, such as the detector."""
    files = [*_PACKAGE.rglob("*.py"), *(each for each in _PACKAGE.rglob("*.facefit") if each.stem not in BUNDLED_NAMES)]
    return digest_of_values(VERSION, [xxhash.xxh3_64_hexdigest(file.read_bytes()) for file in sorted(files)])


def recipe_for(media: Media, shared: str) -> str:
    """`shared` stands for the program, the model, the settings and the columns."""
    is_heif = (media.stills or [media.path])[0].suffix.lower() in (".heic", ".heif", ".hif")
    return _with_libraries(shared, "av" if media.is_video and not media.stills else "pillow_heif" if is_heif else "PIL")


@cache
def _with_libraries(shared: str, decoder: str) -> str:
    return digest_of_values(shared, [import_module(name).__version__ for name in ("numpy", "numba", decoder)])
