"""What is timed, all made from test photos and videos. Files are written into the current folder."""

import os
import shutil
from functools import cache
from itertools import islice
from pathlib import Path

import av
import numpy as np
from common import DATA, MORE
from PIL import Image, ImageOps

from facefit.datasets.dataset import read_dataset
from facefit.datasets.scenes import read_scenes
from facefit.io.images import read_colours
from facefit.io.video import read_video

VGA, FULL_HD = (640, 480), (1920, 1080)


def fitted(picture, size):
    return np.asarray(ImageOps.fit(picture.convert("RGB"), size, Image.BILINEAR))


def noisy(pixels, rng):
    return pixels.clip(0, 249) + rng.integers(0, 7, (*pixels.shape[:2], 1), np.uint8)


@cache
def news_photos():
    return [fitted(Image.open(path), VGA) for path in sorted((DATA / "scenes/test").glob("*.jpg"))[:40]]


def wider_photos():
    return [read_colours(scene.image) for scene in read_scenes(MORE / "wider/test.csv")[::6]]


def one_person():
    """News photos with one labelled face."""
    scenes = [scene for scene in read_scenes(DATA / "scenes/test.csv") if len(scene.boxes) == 1]
    return [np.asarray(ImageOps.pad(Image.open(scene.image).convert("RGB"), VGA)) for scene in scenes[:60]]


def empty_photos():
    return [fitted(Image.open(path), VGA) for path in sorted((DATA / "scenes/no-face").glob("*.jpg"))[::15]]


def portraits(count, size):
    faces = [face for face in read_dataset(DATA / "300w", training=False).faces if face.split == "common"]
    return [fitted(Image.open(face.image), size) for face in faces[::-7][:count]]


def large_photos():
    rng = np.random.default_rng(0)
    return [noisy(fitted(Image.fromarray(photo), (4000, 3000)), rng) for photo in news_photos()[1:5]]


def crowd(count):
    """Up to 50 faces on a Full HD picture."""
    canvas = np.full((*FULL_HD[::-1], 3), 120, np.uint8)
    for index, portrait in enumerate(portraits(count, (192, 216))):
        row, column = divmod(index, 10)
        canvas[216 * row : 216 * (row + 1), 192 * column : 192 * (column + 1)] = portrait
    return canvas


def talking(count, size):
    video = islice(read_video(DATA / "videos/talking_face.mp4"), count)
    return [fitted(Image.fromarray(frame.colours()), size) for frame in video]


def panned(frames):
    """The whole picture moves, so that no part of the search for newcomers can rest."""
    shifts = np.rint(60 * np.sin(np.arange(len(frames))[:, None] / np.array([31, 13]))).astype(int)
    return [np.roll(frame, shift, (0, 1)) for frame, shift in zip(frames, shifts, strict=True)]


@cache
def five_people(count=120):
    """Five portraits that drift over a Full HD scene, under sensor noise."""
    rng, people, frames = np.random.default_rng(0), portraits(5, (330, 400)), []
    scene = fitted(Image.fromarray(empty_photos()[2]), FULL_HD)
    for index in range(count):
        frame = scene.copy()
        for place, person in enumerate(people):
            left, top = (
                round(30 + 380 * place + 20 * np.sin(index / 9 + place)),
                round(340 + 99 * np.sin(index / 25 + place)),
            )
            frame[top : top + 400, left : left + 330] = person
        frames.append(noisy(frame, rng))
    return frames


@cache
def small_files():
    """A folder of a thousand JPEGs of a face, about 300 px wide."""
    Path("small").mkdir()
    sources = [*sorted((DATA / "aflw2000").glob("*.jpg")), *sorted((DATA / "wflw/test").glob("*.jpg"))]
    for index, source in enumerate(sources[:1000]):
        shutil.copy(source, f"small/{index}.jpg")
    return Path("small")


def saved(pictures, folder, repeats=1):
    """A folder of JPEGs."""
    Path(folder).mkdir()
    for index, picture in enumerate(pictures):
        Image.fromarray(picture).save(f"{folder}/{index}.jpg", quality=90)
        for repeat in range(1, repeats):
            os.link(f"{folder}/{index}.jpg", f"{folder}/{index}-{repeat}.jpg")
    return Path(folder)


def filmed(frames, name, repeats=1):
    """H.264 at a camera's bit rate."""
    height, width, _ = frames[0].shape
    with av.open("once.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"preset": "veryfast"})
        stream.codec_context.width, stream.codec_context.height, stream.bit_rate = width, height, 9 * width * height
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    with av.open(name, "w") as container:
        stream = None
        for repeat in range(repeats):
            with av.open("once.mp4") as once:
                stream = stream or container.add_stream_from_template(once.streams.video[0])
                shift = repeat * once.streams.video[0].duration
                for packet in (each for each in once.demux() if each.size):
                    packet.stream, packet.pts, packet.dts = stream, packet.pts + shift, packet.dts + shift
                    container.mux(packet)
    return Path(name)
