"""The headline ratios, on 640x480 RGB arrays.

The rounds of all contenders are interleaved, so that a machine whose speed varies treats them alike.
"""

from collections import defaultdict
from itertools import count

import numpy as np
from common import cpu_ms, print_markdown
from timing import inputs
from timing.yunet import YuNet

import facefit

ROUNDS, MODELS = 7, ("default", "ccr", "accurate")


def tracking(model, frames, estimate=()):
    """The time of each frame but the first, which is searched in full."""
    tracker, clock = facefit.Tracker(model, threads=1, estimate=estimate), count()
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
    report_photos(mediapipe, more_models)
    report_estimators(mediapipe, still)


def report_estimators(mediapipe, frames):
    """A tracked frame beside MediaPipe's FaceLandmarker with blendshapes."""
    choices, times = ((), ("gaze",), ("gaze", "expression", "quality")), []
    for _ in range(ROUNDS):
        times.append(
            [mediapipe.time_blendshapes(frames)[0], *(tracking("default", frames, each).mean() for each in choices)]
        )
    peer, *ours = np.median(times, 0)
    cells = [f"{peer:.2f} ms", *(f"{ms:.2f} ms, {peer / ms:.1f}x" for ms in ours)]
    print_markdown(["FaceLandmarker", "default", "with gaze", "with everything"], [cells])


def report_photos(mediapipe, more_models):
    """Beside YuNet s on WIDER FACE's photos, and beside MediaPipe on stills of one person."""
    scenes, portraits, yunet, times = inputs.wider_photos(), inputs.one_person(), YuNet("s"), defaultdict(list)
    swapped = [np.ascontiguousarray(photo[..., ::-1]) for photo in scenes]
    for _ in range(ROUNDS):
        times["peer"].append([cpu_ms(yunet.detect, swapped).mean(), mediapipe.time(portraits, is_video=False)[0]])
        for model in (*MODELS, *more_models):
            analyzer = facefit.Analyzer(model, threads=1)
            times[model].append([cpu_ms(analyzer, photos).mean() for photos in (scenes, portraits)])
    peers = np.median(times.pop("peer"), 0)
    rows = [["Peer", *(f"{ms:.2f} ms" for ms in peers)]]
    for model, rounds in times.items():
        rows.append(
            [model, *(f"{ms:.2f} ms, {peer / ms:.1f}x" for ms, peer in zip(np.median(rounds, 0), peers, strict=True))]
        )
    print_markdown(["", "A WIDER photo", "One person at 640x480"], rows)
