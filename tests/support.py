"""Pictures, videos and datasets for the tests to work on."""

import csv
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from PIL import Image, ImageDraw

from facefit.datasets.formats.pts import pts_text
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import as_points, as_xy
from facefit.models.loading import bundled_head
from facefit.morphable.model import SCALE_X, SCALE_Y
from facefit.synthesis.eyes import shut_eyes

ROOT = Path(__file__).parent.parent
ASTRONAUT = ROOT / "examples" / "astronaut.jpg"
DATA = ROOT.parent / "shared" / "data"
MODEL = bundled_head().model.landmarks_only()


def gap(one, other):
    """The mean distance between two sets of landmarks."""
    return np.linalg.norm(np.asarray(one) - other, axis=-1).mean()


def angles(face):
    return np.array([face.pose.pitch, face.pose.yaw, face.pose.roll])


def rows_of(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def random_parameters(rng, turn=0.6, deformation=0.7):
    rigid = [0, 0, rng.uniform(-0.3, 0.3), rng.uniform(-turn, turn), rng.uniform(-0.3, 0.3), *rng.uniform(90, 110, 2)]
    parameters = np.append(rigid, rng.normal(0, deformation, len(MODEL.basis)))
    parameters[[SCALE_X, SCALE_Y]] = rng.uniform(-0.5, -0.3)
    return parameters


def drawn_face(rng):
    """A line drawing of a random 3D face, and its points."""
    points = MODEL.project(random_parameters(rng))
    picture = Image.new("L", (800, 800), 190)
    for contour in IBUG_68.contours:
        line = (as_xy(points[list(contour)]) + 0.5) * 4
        ImageDraw.Draw(picture).line(line.ravel().tolist(), 40, 7)
    return picture.reduce(4), points


def drawn_dataset(folder, count, seed=0, keep=slice(None)):
    folder.mkdir(parents=True)
    rng = np.random.default_rng(seed)
    for index in range(count):
        picture, points = drawn_face(rng)
        picture.save(folder / f"face{index:03d}.png")
        (folder / f"face{index:03d}.pts").write_text(pts_text(points[keep]))
    return folder


def head_of(photo):
    """The astronaut's head, 200 px square."""
    return photo[20:220, 125:325]


def scene(*pieces, size=(480, 640), noise=0, rng=None):
    """A gray frame with (picture, x, y) pieces laid on it in order."""
    canvas = Image.new("RGB", size[::-1], (120, 120, 120))
    for picture, x, y in pieces:
        canvas.paste(Image.fromarray(picture), (round(x), round(y)))
    pixels = np.asarray(canvas)
    return np.rint(pixels + rng.normal(0, noise, (*size, 1))).clip(0, 255).astype(np.uint8) if noise else pixels


def write_clip(path, frames, ticks=None, base=Fraction(1, 30), codec="libx264", options=None, prepare=None, **encoding):
    """`ticks` are the frames' times in units of `base`."""
    quality = {"crf": "12", "preset": "ultrafast"} if codec == "libx264" else {}
    with av.open(str(path), "w", options=options or {}) as container:
        stream = container.add_stream(codec, rate=30, options=quality | encoding)
        stream.codec_context.height, stream.codec_context.width = frames[0].shape[:2]
        stream.time_base = stream.codec_context.time_base = base
        stream.codec_context.bit_rate = 4_000_000
        if prepare:
            prepare(stream)
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            frame.pts, frame.time_base = index if ticks is None else ticks[index], base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def points_of(face):
    return as_points(face.landmarks)


def with_shut_eyes(picture, face, amount=1.0):
    gray = np.asarray(Image.fromarray(picture).convert("L"), np.float32)
    shut_eyes(gray, points_of(face), amount)
    return np.dstack([np.rint(gray).astype(np.uint8)] * 3)


def covered(picture, face, points, margin=14):
    """With a patch of the cheek, enlarged, over some landmarks."""
    result, (x, y) = Image.fromarray(picture), face.landmarks[[2, 31]].mean(0)
    left, top, right, bottom = np.rint(
        [*face.landmarks[points].min(0) - margin, *face.landmarks[points].max(0) + margin]
    ).astype(int)
    result.paste(result.resize((right - left, bottom - top), box=(x - 7, y - 7, x + 7, y + 7)), (left, top))
    return np.asarray(result)
