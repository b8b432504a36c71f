"""Writing a file so that a failure never costs the one already there."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import ExifTags, Image

SIGNATURE = "facefit"
"""Marks the pictures and videos that facefit made, which it may replace unasked."""
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A draft to write, which takes the place of `path` only when the block ends well."""
    if path.exists() and not path.is_file():  # A pipe or a device is written to, never replaced.
        yield path
        return
    if path.is_symlink():
        path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def save_picture(picture: Image.Image, path: Path) -> None:
    """With no metadata but the signature: a photo's own may say where it was taken."""
    tags = Image.Exif()
    tags[ExifTags.Base.Software] = SIGNATURE
    with replacing(path) as draft:
        picture.save(draft, exif=tags, quality=93, compress_level=2)


def is_own_picture(path: Path) -> bool:
    try:
        with Image.open(path, formats=["JPEG", "PNG", "WEBP"]) as picture:
            return SIGNATURE in (picture.info.get("Software"), picture.getexif().get(ExifTags.Base.Software))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
        return False
