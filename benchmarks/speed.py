"""CPU time through the public calls on 640x480 RGB arrays and one thread, beside dlib and MediaPipe.

The rounds of all contenders are interleaved, so that a machine whose speed varies treats them alike.
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from itertools import count, islice
from pathlib import Path

import dlib
import numpy as np
from common import DATA, cpu_ms, cpu_name, print_markdown
from PIL import Image, ImageOps

import facefit
from facefit.io.video import read_video

ROUNDS = 7


def vga(picture):
    return np.asarray(ImageOps.fit(picture.convert("RGB"), (640, 480)))


def tracking_round(model, frames):
    tracker, clock = facefit.Tracker(model, threads=1), count()
    return cpu_ms(lambda frame: tracker.update(frame, next(clock) / 30), frames)[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["default", "ccr", "accurate"])
    parser.add_argument("--dlib-model", default="/usr/share/dlib/shape_predictor_68_face_landmarks.dat")
    parser.add_argument("--mediapipe-python", required=True, help="the Python of an environment with MediaPipe")
    arguments = parser.parse_args()
    hog, predictor = dlib.get_frontal_face_detector(), dlib.shape_predictor(arguments.dlib_model)
    photos = [vga(Image.open(path)) for path in sorted((DATA / "scenes/test").glob("*.jpg"))[:40]]
    boxed = [(photo, box) for photo in photos for box in hog(photo)]
    listed = [(photo, [[box.left(), box.top(), box.right(), box.bottom()]]) for photo, box in boxed]
    frames = np.array([vga(frame.picture()) for frame in islice(read_video(DATA / "videos/talking_face.mp4"), 300)])

    panned = [
        np.roll(frame, np.rint(60 * np.sin(index / np.array([31, 13]))).astype(int), (0, 1))
        for index, frame in enumerate(frames)
    ]
    clips = {"frame": frames, "panned": np.array(panned)}

    times = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder) / "frames.npy", list(clips.values()))
        command = [arguments.mediapipe_python, Path(__file__).with_name("mediapipe_peer.py"), f"{folder}/frames.npy"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(command, text=True, **pipes) as mediapipe:
            for _ in range(ROUNDS):
                for number, name in enumerate(clips):
                    print(number, file=mediapipe.stdin, flush=True)
                    times["peer", name].append(float(mediapipe.stdout.readline()))
                times["peer", "face"].append(cpu_ms(lambda pair: predictor(*pair), boxed * 3).mean())
                whole = cpu_ms(lambda photo: [predictor(photo, box) for box in hog(photo)], photos)
                times["peer", "photo"].append(whole.mean())
                for model in arguments.models:
                    analyzer = facefit.Analyzer(model, threads=1)
                    times[model, "face"].append(cpu_ms(lambda pair, call=analyzer: call(*pair), listed * 3).mean())
                    times[model, "photo"].append(cpu_ms(analyzer, photos).mean())
                    times[model, "panned"].append(tracking_round(model, clips["panned"]).mean())
                    tracked = tracking_round(model, frames)
                    times[model, "frame"].append(tracked.mean())
                    times[model, "slowest"].append(np.sort(tracked)[-len(tracked) // 100 :].mean() / tracked.mean())

    ms, jobs = {key: np.median(values) for key, values in times.items()}, ("face", "photo", "frame", "panned")
    rows = [["Peer", *(f"{ms['peer', job]:.2f} ms" for job in jobs), ""]]
    for model in arguments.models:
        cells = [f"{ms[model, job]:.2f} ms, {ms['peer', job] / ms[model, job]:.1f}x" for job in jobs]
        rows.append([model, *cells, f"{ms[model, 'slowest']:.1f}x the mean"])
    print(cpu_name())
    print_markdown(
        ["", "A face from a box", "A whole photo", "A tracked frame", "The same, panning", "Slowest 1% of frames"], rows
    )


if __name__ == "__main__":
    main()
