"""Ids, small movements and dim light, on real recordings that are cut together or spoilt."""

import argparse
import tempfile
import time
import tracemalloc
from collections import Counter
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
from common import DATA, MORE, print_markdown
from PIL import Image, ImageOps

import facefit
from facefit.datasets import behaviour
from facefit.evaluation.metrics import geodesic_error
from facefit.io.video import read_video
from facefit.io.video_writer import write_video

RATE, SIZE = 25, (320, 240)


def frames_of(path, count=None):
    frames = (Image.fromarray(frame.luma()) for frame in islice(read_video(path), count))
    return [np.asarray(ImageOps.pad(frame, SIZE)) for frame in frames]


def tracked(model, frames, live=False):
    """Each frame's faces."""
    if live:
        tracker = facefit.Tracker(model)
        return [tracker.update(frame, index / RATE) for index, frame in enumerate(frames)]
    with tempfile.TemporaryDirectory() as folder:
        with write_video(path := Path(folder, "clip.mp4"), "") as add:
            for index, frame in enumerate(frames):
                add(np.dstack([frame] * 3), index / RATE)
        return [frame.faces for frame in facefit.track(path, model, threads=1)]


def largest(faces):
    """Some interviews have people in the background."""
    return sorted(faces, key=lambda face: face.box[0] - face.box[2])[:1]


def cut_together(model, first_parts, second_parts, live):
    """Everyone appears twice, with all the others in between."""
    parts = [*first_parts, *second_parts]
    results, ids = iter(tracked(model, [frame for part in parts for frame in part], live)), []
    for part in parts:
        ids.append(Counter(face.id for faces in islice(results, len(part)) for face in largest(faces)))
    count, main = len(first_parts), [max(each, key=each.get, default=None) for each in ids]
    owners = {(face_id, index % count) for index, own in enumerate(ids) for face_id in own}
    total, back = len({face_id for face_id, _ in owners}), sum(np.equal(main[:count], main[count:]))
    return f"{total} ids for {count} people; {back} get theirs back; {len(owners) - total} passed on"


def identities(model, live):
    interviews = [frames_of(path) for path in sorted((DATA / "videos/interviews").glob("*.avi"))]
    yield (
        "The interviews, cut together twice",
        cut_together(model, *zip(*((each[:50], each[-50:]) for each in interviews), strict=True), live),
    )
    clips = [frames_of(path) for path in sorted((MORE / "zju").glob("*_FNN.avi"))]
    yield (
        "ZJU's people, in one room",
        cut_together(model, *zip(*((each[:30], each[-30:]) for each in clips), strict=True), live),
    )
    people = {}
    for each in behaviour.read_ckplus(MORE / "ckplus"):
        people.setdefault(each.person, []).append(
            [np.asarray(ImageOps.pad(Image.open(each.neutral).convert("L"), SIZE))] * 15
        )
    yield (
        "CK+'s people, in one chair",
        cut_together(model, *zip(*(own[:2] for own in people.values() if own[1:]), strict=True), live),
    )


def head_speed(results):
    pairs = [(one[0], other[0]) for one, other in pairwise(results) if one and other]
    return RATE * np.mean([geodesic_error(one.pose.rotation, other.pose.rotation) for one, other in pairs])


def movements(model, live):
    talking, rng = frames_of(DATA / "videos/talking_face.mp4", 600), np.random.default_rng(0)
    dim = [np.rint(frame / 10 + rng.normal(0, 5, frame.shape)).clip(0, 255).astype(np.uint8) for frame in talking]
    speeds = [head_speed(tracked(model, frames, live)) for frames in (talking, dim)]
    yield "Head speed at a tenth of the light, with noise", f"{speeds[1] / speeds[0]:.2f}x that in good light"
    wave, kept = np.sin(2 * np.pi * 2.5 * np.arange(100) / RATE), []
    for path in sorted((DATA / "videos/interviews").glob("*.avi")):
        still = Image.fromarray(frames_of(path, 1)[0])
        results = tracked(model, [np.asarray(still.rotate(-0.5 * each, Image.BICUBIC)) for each in wave], live)
        kept.append(np.polyfit(0.5 * wave, [faces[0].pose.roll for faces in results], 1)[0])
    yield "A rocking of 0.5 degrees at 2.5 Hz", f"{np.mean(kept):.0%} kept; at least {min(kept):.0%}"


def long_video(model):
    """An hour at 10 frames a second, in which 200 people each stay for 15 seconds."""
    people, tracker, rows = behaviour.read_lfw(MORE / "lfw", training=False)[:200], facefit.Tracker(model), []
    blank, ids = np.full((250, 330), 90, np.uint8), set()
    for quarter in range(4):
        begun = time.process_time()
        for number in range(50 * quarter, 50 * quarter + 50):
            photo = np.asarray(Image.open(people[number][0]).convert("L"))
            for index in range(180):
                frame, left = blank.copy(), 40 + round(30 * np.sin(index / 9))
                frame[:, left : left + 250] = photo if index < 150 else 90
                ids.update(face.id for face in tracker.update(frame, (180 * number + index) / 10))
        rows.append(
            [quarter + 1, len(ids), (time.process_time() - begun) / 9, tracemalloc.get_traced_memory()[0] / 1e6]
        )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--long", action="store_true", help="run the hour-long video instead, with memory traced")
    arguments = parser.parse_args()
    if arguments.long:
        tracked(arguments.model, frames_of(DATA / "videos/talking_face.mp4", 30), live=True)
        tracemalloc.start()
        print_markdown(["Quarter", "Ids so far", "ms a frame", "MB"], long_video(arguments.model))
    else:
        columns = ([*identities(arguments.model, live), *movements(arguments.model, live)] for live in (False, True))
        print_markdown(["", "A file", "Live"], ([*one, other[1]] for one, other in zip(*columns, strict=True)))
