"""Wall time and peak memory of the command, beside the least that each job must cost."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import av
import numpy as np
from common import DATA, EXAMPLE, cpu_name, print_markdown
from PIL import Image, ImageOps

from facefit.io.video import read_video

# Started from a small process, so that the peak is the command's own and not this script's.
MEASURED = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)"""


def facefit(*arguments, **environment):
    """Seconds, and the largest process's megabytes."""
    command, begun = (
        [sys.executable, "-c", MEASURED, sys.executable, "-m", "facefit", *map(str, arguments)],
        time.time(),
    )
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, check=True)
    return time.time() - begun, float(done.stdout)


def run(*arguments, **environment):
    return facefit("run", *arguments, "-o", "out.csv", "--overwrite", **environment)


def seconds(function):
    begun = time.time()
    function()
    return time.time() - begun


def copies(source, folder, count):
    Path(folder).mkdir()
    for index in range(count):
        os.link(source, Path(folder) / f"{index}{Path(source).suffix}")
    return folder


def write_video(name, size, count, repeats=1):
    """The talking face, with sensor noise, at a camera's bit rate."""
    rng = np.random.default_rng(0)
    with av.open("once.mp4", "w") as container:
        stream = container.add_stream("libx264", rate=30, options={"preset": "veryfast"})
        (stream.width, stream.height), stream.bit_rate = size, 9 * size[0] * size[1]
        for frame in islice(read_video(DATA / "videos/talking_face.mp4"), count):
            pixels = np.asarray(ImageOps.fit(frame.picture(), size, Image.BILINEAR)).clip(0, 249)
            noisy = pixels + rng.integers(0, 7, (*pixels.shape[:2], 1), np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy)))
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


def decode_video(name, threads):
    with av.open(name) as container:
        container.streams.video[0].thread_type, container.streams.video[0].thread_count = "AUTO", threads
        for _ in container.decode(video=0):
            pass


def decode_in_gray(name):
    with Image.open(name) as image:
        image.draft("L", None)
        image.load()


def measurements():
    yield "One photo, compiling", run(EXAMPLE, NUMBA_CACHE_DIR="cache"), ""
    start_up = min(run(EXAMPLE, NUMBA_CACHE_DIR="cache") for _ in range(3))
    yield "One photo, compiled", start_up, ""
    run(EXAMPLE, DATA / "videos/signing_eat.mkv")

    large = np.asarray(ImageOps.fit(Image.open(EXAMPLE), (4000, 3000), centering=(0.5, 0))).clip(0, 245)
    Image.fromarray(large + np.random.default_rng(0).integers(0, 11, (3000, 4000, 1), np.uint8)).save(
        "12mp.jpg", quality=90
    )
    floor, taken = (
        20 * seconds(lambda: [decode_in_gray("12mp.jpg") for _ in range(10)]),
        run(copies("12mp.jpg", "large", 200), "--workers", 1),
    )
    yield "200 JPEGs of 12 MP, one worker", taken, f"{taken[0] / floor:.2f}x decoding them in gray"

    few = run(copies(shutil.copy(EXAMPLE, "."), "few", 800), "--workers", 1)
    alone, paired = run(copies(EXAMPLE.name, "many", 8000), "--workers", 1), run("many", "--workers", 2)
    yield "800 photos, one worker", few, ""
    yield "8,000 photos, one worker", alone, f"{alone[0] / few[0]:.1f}x the 800"
    yield "8,000 photos, two workers", paired, f"{alone[0] / paired[0]:.2f}x as fast as one"

    write_video("720p.mp4", (1280, 720), 300, repeats=20)
    taken, floors = run("720p.mp4"), [seconds(lambda count=count: decode_video("720p.mp4", count)) for count in (1, 2)]
    beside = f"{taken[0] / floors[0]:.2f}x decoding it on one core, {taken[0] / floors[1]:.2f}x on two"
    yield "200 s of 720p H.264 at 8 Mbit/s", taken, beside
    for name, repeats in (("Six minutes", 36), ("An hour", 360)):
        write_video("long.mp4", (320, 240), 300, repeats)
        yield f"{name} of 320x240 video", run("long.mp4"), ""

    taken = facefit("synthesize", DATA / "300w/afw", "-o", "turned", OPENBLAS_NUM_THREADS="1")
    yield (
        "`synthesize` on AFW, in colour",
        taken,
        f"{len(list(Path('turned').glob('*.pts'))) / taken[0]:.0f} faces a second",
    )


def main():
    print(cpu_name())
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rows = ([name, taken, f"{megabytes:.0f}", beside] for name, (taken, megabytes), beside in measurements())
        print_markdown(["Job", "Seconds", "MB", "Beside"], rows)


if __name__ == "__main__":
    main()
