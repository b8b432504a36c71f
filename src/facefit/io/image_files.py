"""Opening a photo's file, whatever has become of its metadata."""

import io
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError
lazy import pillow_heif  # Not registered with Pillow, which would change it for the whole program.

from facefit.errors import ImageError, cause_of, is_passing
from facefit.io.suffixes import VIDEO_SUFFIXES

MAX_PIXELS = 160_000_000

# Pillow reads more, but some of its other readers start outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "TIFF", "BMP", "GIF", "PPM", "JPEG2000")
_PNG_START, _JPEG_START, _JPEG_END = b"\x89PNG\r\n\x1a\n", b"\xff\xd8", b"\xff\xd9"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_JPEG_SCAN, _JPEG_COMMENT, _JFIF, _ADOBE = 0xDA, 0xFE, 0xE0, 0xEE  # The last two say what the colours mean.
_JPEG_FILLER = b"".join(bytes([*range(1, 200, 7), 0xFF, 0xD0 + restart]) for restart in range(8))


def load_image(path: Path, mode: str, shrink: int = 1) -> Image.Image:
    """The decoded image. A JPEG skips its colour if `mode` is "L", and may come up to `shrink` times smaller."""
    with naming_errors(path), path.open("rb") as file:
        try:
            return _decoded(file, mode, shrink)
        except Exception as error:
            if is_passing(error) or isinstance(error, ImageError | Image.DecompressionBombError):
                raise
            file.seek(0)
            start = file.read(len(_PNG_START))
            if start == _PNG_START:
                return _bare_png(file.read())
            if start.startswith(_JPEG_START):
                return _bare_jpeg(start + file.read(), mode)
            raise


@contextmanager
def peek_image(path: Path) -> Iterator[Image.Image]:
    """The image for its size and metadata, not decoded unless they can be had in no other way."""
    with naming_errors(path), path.open("rb") as file:
        try:
            image = _opened(file)
        except Exception:
            image = load_image(path, "L")
        yield image


def is_image(path: Path) -> bool:
    """Whether a file's content is a still picture."""
    try:
        with peek_image(path) as image:
            return not (image.format == "GIF" and getattr(image, "is_animated", False))
    except ImageError:
        return False


def orientation_of(image: Image.Image) -> int:
    """EXIF's 1 to 8; 1 if there is none that can be read."""
    try:
        orientation = int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except Exception:  # Damaged EXIF raises nearly anything.
        return 1
    return orientation if 1 <= orientation <= 8 else 1


def check_size(height: int, width: int) -> None:
    if height * width > MAX_PIXELS:
        raise ImageError(f"{width}x{height} is over the limit of {MAX_PIXELS:,} pixels")
    if height * width == 0:
        raise ImageError("the image has no pixels")


@contextmanager
def naming_errors(name: Path | str) -> Iterator[None]:
    try:
        yield
    except UnidentifiedImageError as error:
        if Path(name).suffix.lower() in VIDEO_SUFFIXES:
            raise ImageError(f"{name}: is a video, not an image; give it to facefit.track") from error
        raise ImageError(f"{name}: empty, or not an image in a known format") from error
    except Image.DecompressionBombError as error:
        raise ImageError(f"{name}: over the limit of {MAX_PIXELS:,} pixels") from error
    except Exception as error:  # Pillow's readers raise nearly anything on a damaged file.
        raise ImageError(f"{name}: {cause_of(error).removeprefix(f'{name}: ')}") from error


def _opened(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file, formats=_FORMATS)
    except UnidentifiedImageError:
        file.seek(0)
        if not pillow_heif.is_supported(file):
            raise
        return pillow_heif.HeifImageFile(file)  # type: ignore[no-untyped-call]


def _decoded(file: BinaryIO, mode: str, shrink: int = 1) -> Image.Image:
    image = _opened(file)
    check_size(image.height, image.width)
    if image.format in ("JPEG", "MPO"):
        image.draft(mode, (max(image.width // shrink, 1), max(image.height // shrink, 1)))
    image.load()
    return image


def _bare_png(chunks: bytes) -> Image.Image:
    """Decoded from the chunks that hold pixels alone, with its EXIF put back afterwards."""
    kept, exif, start = [_PNG_START], b"", 0
    while start + 8 <= len(chunks):
        length, kind = struct.unpack_from(">I4s", chunks, start)
        end = start + length + 12
        if kind in _PNG_PIXEL_CHUNKS:
            kept.append(chunks[start:end])
        elif kind == b"eXIf":
            exif = chunks[start + 8 : end - 4]
        start = end
    kept.append(struct.pack(">I4sI", 0, b"IEND", zlib.crc32(b"IEND")))
    image = _decoded(io.BytesIO(b"".join(kept)), "RGB")
    image.info["exif"] = exif
    return image


def _bare_jpeg(content: bytes, mode: str) -> Image.Image:
    """Decoded without its metadata and with an end marker, with its EXIF put back afterwards."""
    kept, exif, start = [_JPEG_START], b"", len(_JPEG_START)
    while start + 4 <= len(content) and content[start] == 0xFF and content[start + 1] != _JPEG_SCAN:
        marker, end = content[start + 1], start + 2 + int.from_bytes(content[start + 2 : start + 4])
        if content.startswith(b"Exif\0", start + 4):
            exif = exif or content[start + 4 : end]
        elif marker in (_JFIF, _ADOBE) or not (marker >> 4 == 0xE or marker == _JPEG_COMMENT):
            kept.append(content[start:end])
        start = end
    bare = b"".join(kept) + content[start:]
    # Given an end marker, the decoder makes up any pixels that are missing. Those change with what comes before it.
    image, filled = (_decoded(io.BytesIO(bare + filler + _JPEG_END), mode) for filler in (b"", _JPEG_FILLER))
    if image.tobytes() != filled.tobytes():
        raise ImageError("cut off before its last pixels")
    image.info["exif"] = exif
    return image
