import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support import ASTRONAUT, gap

from facefit import ImageError
from facefit.io.images import read_pyramid


def gray(rgb):
    return np.asarray(Image.fromarray(rgb).convert("L"))


ARRAYS = {
    "gray": gray,
    "one channel": lambda rgb: gray(rgb)[..., None],
    "RGBA": lambda rgb: np.dstack([rgb, 255 + 0 * rgb[..., 0]]),
    "16-bit": lambda rgb: rgb.astype(np.uint16) * 257,
    "12-bit": lambda rgb: rgb.astype(np.uint16) * 16,
    "big-endian": lambda rgb: (rgb.astype(np.uint16) * 257).astype(">u2"),
    "int64": lambda rgb: rgb.astype(np.int64),
    "0..1": lambda rgb: rgb / 255,
    "0..255 floats": lambda rgb: rgb.astype(np.float32),
    "strided": lambda rgb: rgb.repeat(2, 1)[:, ::2],
    "reversed rows": lambda rgb: rgb[::-1].copy()[::-1],
    "reversed channels": lambda rgb: rgb[..., ::-1].copy()[..., ::-1],
    "Fortran": np.asfortranarray,
    "Pillow": Image.fromarray,
}


@pytest.mark.parametrize("form", ARRAYS)
def test_every_array_form_gives_the_same_face(analyzer, photo, face, form):
    (found,) = analyzer(ARRAYS[form](photo))
    assert gap(found.landmarks, face.landmarks) < 0.1


def test_opencv_frames(analyzer, photo, face):
    frame = photo[..., ::-1].copy()
    assert np.array_equal(analyzer(frame, bgr=True)[0].landmarks, face.landmarks)
    assert frame.flags.writeable


def turned(picture, path):
    tags = Image.Exif()
    tags[0x0112] = 6
    picture.transpose(Image.ROTATE_90).save(path, exif=tags, quality=97)


FILES = {
    "turned.jpg": turned,
    "turned.png": turned,
    "turned.tiff": lambda picture, path: picture.transpose(Image.ROTATE_90).save(path, tiffinfo={0x0112: 6}),
    "cmyk.jpg": lambda picture, path: picture.convert("CMYK").save(path, quality=97),
    "palette.png": lambda picture, path: picture.quantize().save(path),
    "deep.png": lambda picture, path: Image.fromarray(np.asarray(picture.convert("L")) * np.uint16(257)).save(path),
    "photo.webp": lambda picture, path: picture.save(path, quality=97),
    "photo.tif": Image.Image.save,
    "PHOTO.BMP": Image.Image.save,
    "顔 é.png": Image.Image.save,
    "really a png.jpg": lambda picture, path: picture.save(path, "PNG"),
}


@pytest.mark.parametrize("name", FILES)
def test_every_file_form_gives_the_same_face(analyzer, photo, face, tmp_path, name):
    FILES[name](Image.fromarray(photo), tmp_path / name)
    with Image.open(tmp_path / name) as opened:
        for image in (tmp_path / name, str(tmp_path / name), opened):
            (found,) = analyzer(image)
            assert gap(found.landmarks, face.landmarks) < 0.4


@pytest.mark.parametrize("content", [b"", b"not an image", ASTRONAUT.read_bytes()[:9000], None], ids=range(4))
def test_a_bad_file_is_named_and_later_calls_work(analyzer, tmp_path, content):
    if content is not None:
        (tmp_path / "bad.jpg").write_bytes(content)
    with pytest.raises(ImageError, match=r"bad\.jpg"):
        analyzer(tmp_path / "bad.jpg")
    assert len(analyzer(ASTRONAUT)) == 1


@pytest.mark.parametrize(
    "image", [np.zeros((3, 50, 50)), np.zeros(9), np.zeros((0, 5)), np.full((9, 9), np.nan), np.full((9, 9), "a"), None]
)
def test_a_bad_array_is_refused(analyzer, image):
    with pytest.raises(ImageError):
        analyzer(image)


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(analyzer, tmp_path, side):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(ImageError, match="limit"):
        analyzer(tmp_path / "huge.png")


@pytest.mark.parametrize("shape", [(1, 1), (1, 32), (9, 7), (50, 77)])
@pytest.mark.parametrize("bgr", [False, True])
def test_luma_is_exact_at_every_size_and_in_both_orders(shape, bgr):
    colours = np.random.default_rng(0).integers(-80, 336, (*shape, 3)).clip(0, 255)
    expected = (colours @ ([29, 150, 77] if bgr else [77, 150, 29]) + 128) // 256
    assert (read_pyramid(colours.astype(np.uint8), bgr).luma == expected).all()
