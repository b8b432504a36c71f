"""Gaze, irises and blinks, on people whom training has not seen.

`--validation` takes WFLW's held-out training faces in place of its test faces, and leaves out BioID.
"""

import argparse

import numpy as np
from common import DATA, MORE, print_markdown
from PIL import Image
from timing.peers import MediaPipe, nearest

import facefit
from facefit.datasets import behaviour
from facefit.datasets.dataset import is_validation, read_dataset
from facefit.evaluation.metrics import roc_auc
from facefit.geometry.directions import direction_from_angles
from facefit.geometry.similarity import as_points, bounds
from facefit.io.images import read_colours


def degrees_between(gaze, pitch, yaw):
    return np.degrees(np.arccos(min(gaze.direction @ direction_from_angles(pitch, yaw), 1)))


def columbia(analyzer, shrink=1):
    strips, gazes = behaviour.read_columbia(MORE / "columbia", training=False), []
    for strip in strips:
        picture = Image.fromarray(strip.padded()).reduce(shrink)
        gazes.append(analyzer(picture, [np.divide(behaviour.COLUMBIA_BOX, shrink)])[0].gaze)
    pairs = [(gaze, strip) for gaze, strip in zip(gazes, strips, strict=True) if gaze]
    errors = [degrees_between(gaze, strip.pitch, strip.yaw) for gaze, strip in pairs]
    at_camera = np.array([strip.pitch == strip.yaw == 0 for _, strip in pairs])
    area = roc_auc(-np.array([degrees_between(gaze, 0, 0) for gaze, _ in pairs]), at_camera)
    name = f"Columbia, eyes {130 // shrink} px apart"
    yield name, f"{np.mean(errors):.2f} degrees; no answer for {1 - len(pairs) / len(strips):.1%}"
    yield f"{name}: looking at the camera", f"ROC area {area:.3f}"


def pointing(analyzer):
    photos = behaviour.read_pointing(MORE / "pointing04", training=False)
    photos = [each for each in photos if abs(each.pitch) <= 30 and abs(each.yaw) <= 45]
    faces = [(face, each) for each in photos for face in analyzer(each.image)[:1] if face.gaze]
    pitch, yaw = np.abs([(face.gaze.pitch - each.pitch, face.gaze.yaw - each.yaw) for face, each in faces]).mean(0)
    yield "Pointing'04", f"pitch {pitch:.2f}, yaw {yaw:.2f}; no answer for {1 - len(faces) / len(photos):.1%}"


def bioid(analyzer):
    errors = []
    for path in sorted((MORE / "bioid").glob("*.pgm")):
        truth = as_points(np.loadtxt(path.with_suffix(".eye")).reshape(2, 2))[::-1]
        pixels = np.frombuffer(
            path.read_bytes()[15:].ljust(286 * 384, b"\0"), np.uint8
        )  # One file lacks its last byte.
        found = [np.abs(as_points(face.irises) - truth).max() for face in analyzer(pixels.reshape(286, 384))[:1]]
        errors.append(min(found, default=np.inf) / abs(truth[1] - truth[0]))
    yield "BioID: the worse iris within 0.05 of the distance between them", f"{np.mean(np.less(errors, 0.05)):.1%}"


def wflw(analyzer, mediapipe, validation):
    faces = read_dataset(DATA / "wflw", training=validation).faces
    faces = [face for face in faces if is_validation(face.image) or not validation]
    pictures, truth = [read_colours(face.image) for face in faces], np.array([face.points for face in faces])
    ours = [analyzer(picture, [bounds(points)])[0].irises for picture, points in zip(pictures, truth, strict=True)]
    found = {"facefit": as_points(ours)}
    if mediapipe:
        theirs = mediapipe.points(pictures, [468, 473])  # Its irises: the subject's right, then left.
        found["MediaPipe"] = np.array(list(map(nearest, theirs, truth[:, 96:], strict=True)))
    errors = {
        name: 100 * np.abs(each - truth[:, 96:]) / np.abs(truth[:, [60]] - truth[:, [72]])
        for name, each in found.items()
    }
    shared = np.isfinite(list(errors.values())).all(0)
    for name, each in errors.items():
        figures = f"median {np.median(each[shared]):.2f}, mean {each[shared].mean():.2f}"
        yield f"WFLW's irises, {name}", f"{figures}; no answer for {np.isnan(each).mean():.1%}"


def closures(frames):
    """The first and last time of each run of shut frames, and whether it touches an end of the clip."""
    times, shut = np.array([(each.time, bool(each.faces and each.faces[0].blink)) for each in frames]).T
    edges = np.flatnonzero(np.diff(shut, prepend=0, append=0)).reshape(-1, 2)
    return [(times[first], times[after - 1], first == 0 or after == len(times)) for first, after in edges]


def zju(model):
    """ZJU leaves out blinks that its clips cut short."""
    hits = labelled = false = cut_short = 0
    for clip in behaviour.read_zju(MORE / "zju", training=False):
        runs = np.reshape(closures(facefit.track(clip.video, model, threads=1)), (-1, 3))
        starts, ends = np.transpose(clip.blinks)
        meets = (runs[:, :1] <= ends + 0.04) & (runs[:, 1:2] >= starts - 0.04)
        unlabelled_at_an_end = int((~meets.any(1) * runs[:, 2]).sum())
        hits, labelled, cut_short = hits + meets.any(0).sum(), labelled + len(starts), cut_short + unlabelled_at_an_end
        false += len(runs) - meets.any(0).sum() - unlabelled_at_an_end
    scores = (2 * hits / (hits + labelled + false + extra) for extra in (0, cut_short))
    counts = f"{hits} of {labelled} found, {false} false, {cut_short} more cut short"
    yield "ZJU's blinks", "F1 {:.3f}, or {:.3f} if those cut short are false: ".format(*scores) + counts


def report(model, mediapipe, validation):
    analyzer = facefit.Analyzer(model, threads=1, estimate=["gaze"])
    for shrink in 1, 4, 8:
        yield from columbia(analyzer, shrink)
    yield from pointing(analyzer)
    yield from () if validation else bioid(analyzer)
    yield from wflw(analyzer, mediapipe, validation)
    yield from zju(model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="default")
    parser.add_argument("--mediapipe-python", type=MediaPipe)
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    print_markdown(["", arguments.model], report(arguments.model, arguments.mediapipe_python, arguments.validation))
