"""The pictures that facefit makes, each signed and marked with the input that it came from."""

import zlib
from collections.abc import Callable
from pathlib import Path

from PIL import ExifTags, Image

from facefit.errors import FacefitError
from facefit.io.image_files import peek_image
from facefit.io.outputs import SIGNATURE, check_replaceable, replacing
lazy from facefit.io.video import open_video

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp")

_HEAD = 512  # Bytes, within which each kind of file shows that it may be ours.
_SIGNS = dict.fromkeys((".jpg", ".jpeg", ".png"), SIGNATURE.encode()) | {".webp": b"VP8X", ".mp4": b"moov"}


def save_picture(picture: Image.Image, path: Path, origin: str = "") -> None:
    """With no metadata but the signature and `origin`: a photo's own may say where it was taken."""
    tags = Image.Exif()
    tags.update({ExifTags.Base.Software: SIGNATURE, ExifTags.Base.ImageDescription: origin})
    with replacing(path) as draft:
        picture.save(draft, exif=tags, quality=93, compress_type=zlib.Z_RLE)  # As small as the default, and faster.


def origin_of(path: Path) -> str | None:
    """What a picture or a drawn video was saved with, which may be empty; None if facefit did not make it."""
    suffix = path.suffix.lower()
    try:
        if suffix not in _SIGNS or not path.is_file():
            return None
        with path.open("rb", buffering=0) as file:
            if _SIGNS[suffix] not in file.read(_HEAD):
                return None
        signature, origin = _video_marks(path) if suffix == ".mp4" else _picture_marks(path)
    except OSError, FacefitError:
        return None
    return str(origin or "") if signature == SIGNATURE else None


def check_picture(path: Path, is_same_input: Callable[[str], bool]) -> None:
    """Unasked, a picture is replaced only if its origin shows that it came from the same input."""
    origin = origin_of(path)
    check_replaceable(path, lambda _: origin is not None, overwrite=False)
    if origin is not None and not is_same_input(origin):
        raise FacefitError(f"{path}: was made from another input; write somewhere else, or pass `overwrite`")


def _picture_marks(path: Path) -> tuple[object, object]:
    with peek_image(path) as picture:
        if "Software" in picture.info:  # As Matplotlib writes them.
            return picture.info["Software"], picture.info.get("Description")
        tags = picture.getexif()
        return tags.get(ExifTags.Base.Software), tags.get(ExifTags.Base.ImageDescription)


def _video_marks(path: Path) -> tuple[object, object]:
    with open_video(path) as container:
        return container.metadata.get("comment"), container.metadata.get("description")
