"""Every form of still image, turned into the upright 8-bit luma that models read."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from facefit.errors import ImageError
from facefit.imaging.chroma import Colours
from facefit.imaging.orientation import EXIF_ORIENTATIONS
from facefit.imaging.picture import Picture, as_colours
from facefit.imaging.pyramid import Pyramid, fill_levels
from facefit.io.image_files import check_size, load_image, naming_errors, orientation_of
from facefit.runtime.kernel import Array, Bytes, kernel
from facefit.runtime.simd.lanes import item, prefetch
from facefit.runtime.simd.octets import OCTETS, WEIGHS_TRIPLES, weigh_triples

ImageLike = str | os.PathLike[str] | Image.Image | Array

_WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
_OVERSHOOT = 0.25  # Resampling leaves floats outside their range, by up to this share of it.
_LARGE_PHOTO = 4_000_000  # Pixels.
_WIDE_MODES = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")
_RED, _GREEN, _BLUE = 77, 150, 29  # 256ths of luma.


def read_pyramid(image: ImageLike, bgr: bool = False) -> Pyramid:
    """The pyramid of an image's full-range luma, weighted as in JPEG. Alpha is ignored.

    `bgr` says that an array's channels are in OpenCV's order.
    """
    pixels = _read_pixels(image, "L", bgr)
    if pixels.ndim == 2:
        return Pyramid.of(pixels)
    is_reversed = pixels.strides[2] < 0  # Such a view is read as it lies in memory, without a copy.
    colours = np.ascontiguousarray(pixels[..., ::-1] if is_reversed else pixels).reshape(-1)
    colours.flags.writeable = False  # So that one compiled kernel serves every caller.
    pyramid = Pyramid.blank(*pixels.shape[:2])
    _fill_from_colours(colours, is_reversed, *pyramid[:3])
    return pyramid


def read_colours(image: ImageLike, bgr: bool = False) -> Bytes:
    """The upright (H, W, 3) RGB pixels, which may be a view of the caller's own."""
    pixels = _read_pixels(image, "RGB", bgr)
    return pixels if pixels.ndim == 3 else as_colours(pixels)


def read_picture(image: ImageLike, bgr: bool = False) -> Picture:
    if not isinstance(image, str | os.PathLike):
        pixels = _read_pixels(image, "RGB", bgr)
    elif (loaded := load_image(Path(image), "L")).format in ("JPEG", "MPO") and loaded.mode == "L":
        pyramid = Pyramid.of(_upright(loaded, os.fspath(image)))
        return Picture(
            pyramid, partial(read_colours, image), rough_colours=cache(partial(_rough_colours, Path(image), pyramid))
        )
    else:
        pixels = _upright(loaded, os.fspath(image))
    return Picture(read_pyramid(pixels), partial(read_colours, pixels))


def _rough_colours(jpeg: Path, image: Pyramid) -> Colours:
    shrink = 4 if image.width * image.height > _LARGE_PHOTO else 2
    pixels = read_colours(_upright(load_image(jpeg, "RGB", shrink), str(jpeg)))
    return Colours(pixels, 1 / round(image.width / pixels.shape[1]))


def read_pillow(image: ImageLike, bgr: bool = False) -> Image.Image:
    return Image.fromarray(read_colours(image, bgr))


@kernel
def _fill_from_colours(colours: Bytes, is_reversed: bool, luma: Bytes, height: int, width: int) -> None:
    (first, last), count, done = (_BLUE, _RED) if is_reversed else (_RED, _BLUE), len(colours) // 3, 0
    if WEIGHS_TRIPLES:
        done = count // OCTETS * OCTETS
        for at in range(0, done, OCTETS):
            for ahead in (2048, 2112):  # A new frame is seldom in any cache.
                prefetch(colours, 3 * at + ahead)
            weigh_triples(colours, first, last, luma, at)
    for at in range(done, count):
        outer = first * item(colours, 3 * at) + last * item(colours, 3 * at + 2)
        luma[np.uint64(at)] = np.uint16(outer + _GREEN * item(colours, 3 * at + 1) + 128) >> 8
    fill_levels(luma, height, width)


def _read_pixels(image: ImageLike, wanted_mode: str, bgr: bool) -> Bytes:
    if isinstance(image, np.ndarray):
        pixels = _from_array(image)
        return pixels[..., ::-1] if bgr and pixels.ndim == 3 else pixels
    if isinstance(image, Image.Image):
        return _upright(image, getattr(image, "filename", "") or "image")
    if isinstance(image, str | os.PathLike):
        return _upright(load_image(Path(image), wanted_mode), os.fspath(image))
    raise ImageError(f"expected a path, a Pillow image or an array, not {type(image).__name__}")


def _upright(image: Image.Image, name: str) -> Bytes:
    with naming_errors(name):
        check_size(image.height, image.width)
        image.load()  # Which turns a TIFF upright, and drops its tag.
        transposition = EXIF_ORIENTATIONS[orientation_of(image)].transposition
        return _from_pillow(image if transposition is None else image.transpose(transposition))


def _from_pillow(image: Image.Image) -> Bytes:
    if image.mode not in ("L", "LA", "RGB", "RGBA", *_WIDE_MODES):
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return _from_array(np.asarray(image))


def _from_array(array: Array) -> Bytes:
    if array.ndim == 3 and 1 <= array.shape[2] <= 4:
        array = array[..., :3] if array.shape[2] >= 3 else array[..., 0]
    elif array.ndim != 2:
        raise ImageError(f"expected an (H, W), (H, W, 3) or (H, W, 4) array, not {array.shape}")
    check_size(*array.shape[:2])
    if array.dtype == np.uint8:
        return array
    if array.dtype.kind not in "buif":
        raise ImageError(f"expected an array of numbers, not of {array.dtype}")
    scaled = np.multiply(array, 255 / _white_level(array), dtype=np.float32)
    return np.rint(scaled, out=scaled).clip(0, 255, out=scaled).astype(np.uint8)


def _white_level(array: Array) -> float:
    """Only the values can tell 0..1 from 0..255, or a 12-bit camera's output from a 16-bit one's."""
    low, high = float(array.min()), float(array.max())
    is_float = array.dtype.kind == "f"
    levels, slack = ((1, *_WHITE_LEVELS), _OVERSHOOT) if is_float else (_WHITE_LEVELS, 0)
    white = 1 if array.dtype.kind == "b" else next((level for level in levels if high <= (1 + slack) * level), 0)
    if not white or not low >= -slack * high or (is_float and white > 1 and _is_stretched(array, white)):
        raise ImageError(f"pixel values run from {low:g} to {high:g}; scale them to 0..1, 0..255 or 0..65535")
    return white


def _is_stretched(array: Array, white: int) -> bool:
    """Whether a few highlights may have chosen too high a level. A dark 8-bit picture still has whole numbers."""
    step = 1 + max(array.shape) // 100
    sample = array[::step, ::step]
    is_dark = np.quantile(sample, 0.9) < white / 32
    return bool(is_dark and (white > 255 or (sample != np.rint(sample)).any()))
