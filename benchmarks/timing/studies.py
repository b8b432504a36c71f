"""Wall time and peak memory of large jobs, which may use every core."""

import time

import numpy as np
from common import EXAMPLE, facefit_command, print_markdown
from PIL import Image
from timing import floors, inputs


def run(*arguments, **environment):
    return facefit_command("run", *arguments, "-o", "out.csv", "--overwrite", **environment)


def decoding_seconds(video, threads):
    begun = time.time()
    floors.decode_video(video, threads)
    return time.time() - begun


def measurements():
    yield "The first run, on one photo", run(EXAMPLE, "--draw", "first.jpg", NUMBA_CACHE_DIR="empty-cache"), ""
    yield "`facefit compile`", facefit_command("compile", NUMBA_CACHE_DIR="another-empty-cache"), ""
    facefit_command("compile")
    photo, rng = [np.asarray(Image.open(EXAMPLE))], np.random.default_rng(0)
    few, many = inputs.saved(photo, "few", 800), inputs.saved(photo, "many", 8000)
    first, alone, paired = run(few, "--workers", 1), run(many, "--workers", 1), run(many, "--workers", 2)
    yield "800 photos, one worker", first, ""
    yield "8,000 photos, one worker", alone, f"{alone.seconds / first.seconds:.1f}x the 800"
    yield "8,000 photos, two workers", paired, f"{alone.seconds / paired.seconds:.2f}x as fast as one"

    def talking(size, name, repeats):
        return inputs.filmed([inputs.noisy(frame, rng) for frame in inputs.talking(300, size)], name, repeats)

    cost = run(video := talking((1280, 720), "720p.mp4", 20))
    one, two = (cost.seconds / decoding_seconds(video, threads) for threads in (1, 2))
    yield "200 s of 720p H.264 at 8 Mbit/s", cost, f"{one:.2f}x decoding it on one core, {two:.2f}x on two"
    for name, repeats in (("Six minutes", 36), ("An hour", 360)):
        yield f"{name} of 320x240 video", run(talking((320, 240), "long.mp4", repeats)), ""
    yield "Its last ten seconds, with `--start`", run("long.mp4", "--start", 3590), ""


def report(dlib, mediapipe):
    rows = ([name, cost.seconds, f"{cost.megabytes:.0f}", beside] for name, cost, beside in measurements())
    print_markdown(["", "Seconds", "MB", "Beside"], rows)
