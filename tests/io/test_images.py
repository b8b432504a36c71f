import io
import struct
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps, PngImagePlugin
from support import ASTRONAUT, gap, write_clip

from facefit import ImageError
from facefit.imaging.orientation import EXIF_ORIENTATIONS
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
    "turned gray.tiff": lambda picture, path: (
        picture.convert("L").transpose(Image.ROTATE_90).save(path, tiffinfo={0x0112: 6})
    ),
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


def saved(picture, kind, **options):
    stream = io.BytesIO()
    picture.save(stream, kind, **options)
    return stream.getvalue()


def exif_of(*entries):
    """From tags, types and four bytes of value, which need not suit each other."""
    fields = b"".join(struct.pack("<HHI4s", tag, kind, count, value) for tag, kind, count, value in entries)
    return b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(entries)) + fields + bytes(4)


TURNED = (0x0112, 3, 1, b"\x06")


def with_large_text(picture):
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", "x" * 3_000_000, zip=True)
    return saved(picture.transpose(Image.ROTATE_90), "PNG", pnginfo=text, exif=exif_of(TURNED))


def with_segment(picture, segment):
    content = saved(picture.transpose(Image.ROTATE_90), "JPEG", quality=97, exif=exif_of(TURNED))
    return content[:2] + segment[:2] + struct.pack(">H", len(segment)) + segment[2:] + content[2:]


def as_heic(picture):
    stream = io.BytesIO()
    pillow_heif.from_pillow(picture.transpose(Image.ROTATE_90)).save(stream, quality=80, exif=exif_of(TURNED))
    return stream.getvalue()


ODD_FILES = {
    "phone.heic": as_heic,
    "mistyped.jpg": lambda picture: saved(
        picture.transpose(Image.ROTATE_90), "JPEG", quality=97, exif=exif_of(TURNED, (0x011A, 2, 3, b"72"))
    ),
    "garbled exif.jpg": lambda picture: saved(picture, "JPEG", quality=97, exif=b"Exif\0\0garbage"),
    "garbled exif.webp": lambda picture: saved(picture, "WEBP", quality=97, exif=b"garbage!"),
    "short profile.jpg": lambda picture: with_segment(picture, b"\xff\xe2ICC_PROFILE\0"),
    "no end.jpg": lambda picture: saved(picture, "JPEG", quality=97)[:-2],
    "no end, progressive.jpg": lambda picture: saved(picture, "JPEG", quality=97, progressive=True)[:-2],
    "no end, restarts.jpg": lambda picture: saved(picture, "JPEG", quality=97, restart_marker_rows=1)[:-2],
    "large text.png": with_large_text,
    "bad checksum.png": lambda picture: saved(picture, "PNG", dpi=(72, 72)).replace(b"pHYs\0", b"pHYs\1"),
}


@pytest.mark.parametrize("name", ODD_FILES)
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_odd_metadata_never_costs_the_pixels(analyzer, photo, face, tmp_path, name):
    (tmp_path / name).write_bytes(ODD_FILES[name](Image.fromarray(photo)))
    assert gap(analyzer(tmp_path / name)[0].landmarks, face.landmarks) < 0.4


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
def test_a_jpeg_that_lacks_pixels_is_never_filled_in(photo, tmp_path, options):
    content = saved(Image.fromarray(photo), "JPEG", **options)
    at_a_restart = [content.rindex(b"\xff\xd3")] if "restart_marker_rows" in options else []
    for length in (len(content) // 2, len(content) - 300, *at_a_restart):
        (tmp_path / "cut.jpg").write_bytes(content[:length])
        with pytest.raises(ImageError, match="cut off"):
            read_pyramid(tmp_path / "cut.jpg")


@pytest.mark.parametrize("tag", range(1, 9))
def test_each_exif_orientation_moves_pixels_and_points_as_pillow_does(tag):
    stored = Image.fromarray(np.arange(12, dtype=np.uint8).reshape(3, 4))
    stored.getexif()[0x0112] = tag
    shown, orientation = np.asarray(ImageOps.exif_transpose(stored)), EXIF_ORIENTATIONS[tag]
    assert (read_pyramid(stored).luma == shown).all() and (orientation.pixels(np.asarray(stored)) == shown).all()
    (point,) = orientation.points(np.array([1 + 2j]), 4, 3)
    assert shown[int(point.imag), int(point.real)] == 9


def with_highlight(pixels, value):
    pixels[0, 0] = value
    return pixels


@pytest.mark.parametrize(
    "scaled",
    [
        lambda rgb: rgb / 127.5 - 1,
        lambda rgb: rgb / 255 - 0.5,
        lambda rgb: (rgb - rgb.mean()) / rgb.std(),
        lambda rgb: rgb - 117.0,
        lambda rgb: with_highlight(rgb / 255, 2),
        lambda rgb: with_highlight(rgb / 255, 40),
        lambda rgb: with_highlight(rgb * 1.0, 60_000),
        lambda rgb: with_highlight(rgb / 255, np.inf),
    ],
)
def test_floats_of_an_unclear_scale_are_refused_with_their_range(analyzer, photo, scaled):
    with pytest.raises(ImageError, match=r"run from \S+ to "):
        analyzer(scaled(photo))


def test_floats_that_are_merely_dark_or_deep_are_read(analyzer, photo, face):
    assert len(analyzer(np.float32(photo // 100))) <= 1 and not analyzer(np.zeros((50, 50)))
    assert gap(analyzer(photo * 16.0)[0].landmarks, face.landmarks) < 0.1


def test_a_video_is_pointed_to_track(analyzer, photo, tmp_path):
    with pytest.raises(ImageError, match=r"facefit\.track"):
        analyzer(write_clip(tmp_path / "clip.mp4", [photo]))
