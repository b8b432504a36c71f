"""The headline ratios, on 640x480 RGB arrays.

The rounds of all contenders are interleaved, so that a machine whose speed varies treats them alike.
"""

from collections import defaultdict
from itertools import count

import numpy as np
from common import cpu_ms, print_markdown
from timing import inputs

import facefit

ROUNDS, MODELS = 7, ("default", "ccr", "accurate")


def tracking(model, frames):
    """The time of each frame but the first, which is searched in full."""
    tracker, clock = facefit.Tracker(model, threads=1), count()
    return cpu_ms(lambda frame: tracker.update(frame, next(clock) / 30), frames)[1:]


def report(dlib, mediapipe, *more_models):
    photos, still = inputs.news_photos(), inputs.talking(300, inputs.VGA)
    boxed = [(photo, box) for photo in photos for box in dlib.detect(photo)]
    listed = [(photo, [[box.left(), box.top(), box.right(), box.bottom()]]) for photo, box in boxed]
    clips, times = {"panned": inputs.panned(still), "frame": still}, defaultdict(list)
    for _ in range(ROUNDS):
        for name, frames in clips.items():
            milliseconds, faces = mediapipe.time(frames, is_video=True)
            assert faces == 1
            times["peer", name].append(milliseconds)
        times["peer", "face"].append(cpu_ms(lambda pair: dlib.predict(*pair), boxed * 3).mean())
        times["peer", "photo"].append(cpu_ms(dlib, photos).mean())
        for model in (*MODELS, *more_models):
            analyzer = facefit.Analyzer(model, threads=1)
            times[model, "face"].append(cpu_ms(lambda pair, call=analyzer: call(*pair), listed * 3).mean())
            times[model, "photo"].append(cpu_ms(analyzer, photos).mean())
            for name, frames in clips.items():
                times[model, name].append((tracked := tracking(model, frames)).mean())
            times[model, "slowest"].append(np.sort(tracked)[-len(tracked) // 100 :].mean() / tracked.mean())

    ms, jobs = {key: np.median(values) for key, values in times.items()}, ("face", "photo", "frame", "panned")
    rows = [["Peer", *(f"{ms['peer', job]:.2f} ms" for job in jobs), ""]]
    for model in (*MODELS, *more_models):
        cells = [f"{ms[model, job]:.2f} ms, {ms['peer', job] / ms[model, job]:.1f}x" for job in jobs]
        rows.append([model, *cells, f"{ms[model, 'slowest']:.1f}x the mean"])
    header = ["", "A face from a box", "A whole photo", "A tracked frame", "The same, panning", "Slowest 1% of frames"]
    print_markdown(header, rows)
