"""`facefit summarize`, through both commands: on clips with known events or faults, and on 100 hours of rows."""

import argparse
import csv
import shutil
import tempfile
from contextlib import chdir
from itertools import islice
from pathlib import Path

import clips
import numpy as np
from common import DATA, MORE, facefit_command, print_markdown

import facefit
from facefit.datasets.behaviour import read_zju
from facefit.io.video import read_video
from facefit.io.video_writer import write_video
from facefit.synthesis.clips import Actor

SLOT_SECONDS = 2.5


def save(path, frames, rate):
    path.parent.mkdir(exist_ok=True)
    with write_video(path, "") as add:
        for index, frame in enumerate(frames):
            add(np.dstack([np.rint(frame).clip(0, 255).astype(np.uint8)] * 3), index / rate)


def summarized(folder, table="people"):
    facefit.run(sorted(Path(folder).iterdir()), f"{folder}.csv", workers=1, overwrite=True)
    summary = facefit.summarize(f"{folder}.csv", "summary")
    with Path("summary", f"{table}.csv").open(newline="") as file:
        return summary, list(csv.DictReader(file))


def movement(kind, rng):
    """Pitch and yaw in degrees, at times within a slot."""
    size, hertz, cycles = rng.uniform(3, 7), rng.uniform(1.2, 3), rng.choice([1, 1.5, 2])
    turn, width = rng.uniform(8, 22), rng.uniform(0.2, 0.5)

    def wave(time):
        return size * np.sin(2 * np.pi * np.clip((time - 0.4) * hertz, 0, cycles))

    def there_and_back(time):
        return turn * (np.tanh((time - 0.6) / (width / 2)) - np.tanh((time - 1.9) / (width / 2))) / 2

    return {
        "nod": lambda time: (wave(time), 0),
        "shake": lambda time: (0, wave(time)),
        "turn": lambda time: (0, there_and_back(time)),
        "look down": lambda time: (-there_and_back(time) / 2, 0),
    }[kind]


def gesturing(actor, moves, rate, rng):
    for index in range(round(len(moves) * SLOT_SECONDS * rate)):
        slot, time = divmod(index / rate, SLOT_SECONDS)
        canvas, (pitch, yaw) = np.full((240, 240), 110, np.float32), np.radians(moves[int(slot)](time))
        sway = np.exp(2j * index / rate)  # No one is quite still, and a face that is counts as frozen.
        actor.paint(canvas, 120 + 120j + 2 * sway, pitch=pitch, yaw=yaw)
        yield canvas + 3 * rng.standard_normal(canvas.shape, np.float32)


def gestures(validation):
    rng, truth = np.random.default_rng(0), set()
    for number, person in enumerate(clips.people(validation, 8)):
        kinds = rng.permutation(["nod", "shake", "turn", "look down"] * 2).tolist()
        save(
            Path("gestures", f"{number}.mp4"),
            gesturing(Actor(person, clips.EYES), [movement(each, rng) for each in kinds], 25, rng),
            25,
        )
        truth |= {(f"gestures/{number}.mp4", slot, kind) for slot, kind in enumerate(kinds) if kind in ("nod", "shake")}
    events = [each for each in summarized("gestures", "events")[1] if each["event"] in ("nod", "shake")]
    hits = len(truth & {(each["source"], float(each["start"]) // SLOT_SECONDS, each["event"]) for each in events})
    yield (
        "Nods and shakes",
        f"F1 {2 * hits / (len(events) + len(truth)):.3f}: {hits} of {len(truth)} found, {len(events) - hits} false",
    )


def frame_rates(validation):
    rng = np.random.default_rng(1)
    moves = [movement(kind, rng) for kind in ["nod", "turn", "shake", "look down"] * 2]
    for rate in 15, 30, 60:
        save(
            Path("rates", f"{rate}.mp4"),
            gesturing(Actor(clips.people(validation, 1)[0], clips.EYES), moves, rate, rng),
            rate,
        )
    rows = summarized("rates")[1]
    for name in "head_speed", "nod_rate", "shake_rate":
        yield f"`{name}` at 15, 30 and 60 frames a second", ", ".join(f"{float(row[name]):.1f}" for row in rows)


def blinks():
    held_out = read_zju(MORE / "zju", training=False)
    Path("zju").mkdir()
    for clip in held_out:
        shutil.copy(clip.video, "zju")
    counted = sum(int(row["blinks"] or 0) for row in summarized("zju")[1])
    yield "Blinks on ZJU", f"{counted} counted, of {sum(len(clip.blinks) for clip in held_out)}"


def planted():
    frames, rng = (
        [each.luma().copy() for each in islice(read_video(DATA / "videos/talking_face.mp4"), 1200)],
        np.random.default_rng(0),
    )
    shutil.copytree(DATA / "videos/interviews", "planted")
    barred = np.array(frames[600:800])
    barred[50:150, 95:150] = 30
    faults = {
        "dark": [frame / 10 + rng.normal(0, 3, frame.shape) for frame in frames[200:400]],
        "frozen": frames[400:480] + [frames[480]] * 60 + frames[540:600],
        "covered": barred,
        "still": [np.roll(frames[900], index // 20, 1) + rng.normal(0, 2, frames[0].shape) for index in range(200)],
    }
    for name, own in {"good": frames[:200], "good too": frames[1000:], **faults}.items():
        save(Path("planted", f"{name}.mp4"), own, 24)
    flagged = summarized("planted")[0].flagged
    yield (
        "Four faults planted among nine good clips",
        "; ".join(f"{Path(name).stem}: {', '.join(why)}" for name, why in flagged.items()),
    )


def hundred_hours():
    """A hundred recordings of an hour, each Talking Face's rows over and over. The CSV takes 25 GB."""
    facefit.run(DATA / "videos/talking_face.mp4", "one.csv")
    header, *lines = Path("one.csv").read_text().splitlines(keepends=True)
    rests = [line.split(",", 3)[3] for line in lines]
    hour = "".join(f"\0,{frame},{frame / 30:.6f},{rests[frame % len(rests)]}" for frame in range(108_000)).encode()
    with Path("long.csv").open("wb") as file:
        file.write(header.encode())
        for number in range(100):
            file.write(hour.replace(b"\0", b"p%03d.mp4" % number))
    facefit_command("summarize", "one.csv", "-o", "summary")
    cost = facefit_command("summarize", "long.csv", "-o", "summary")
    yield (
        "100 hours of rows",
        f"{cost.seconds:.0f} s, of which {cost.cpu_seconds:.0f} on the CPU; {cost.megabytes:.0f} MB",
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--validation", action="store_true", help="use the faces that settings are chosen on")
    parser.add_argument("--only", nargs="*", default=["gestures", "rates", "blinks", "planted"], help="or: long")
    arguments = parser.parse_args()
    parts = {"gestures": gestures(arguments.validation), "rates": frame_rates(arguments.validation)}
    parts |= {"blinks": blinks(), "planted": planted(), "long": hundred_hours()}
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        print_markdown(["", ""], (row for name in arguments.only for row in parts[name]))
