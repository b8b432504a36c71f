"""Head pose error in degrees: on AFLW2000 from its boxes with every face counted, and on the BU clip."""

import sys

import numpy as np
from common import DATA, print_markdown

import facefit
from facefit.datasets.labels import ANGLES
from facefit.evaluation.metrics import angle_errors
from facefit.geometry.rotations import angles_from_rotation
from facefit.io.tables.formats import read_rows
from facefit.io.video import read_video


def aflw2000(model):
    """The (faces, 3) angles found, and the true ones."""
    analyzer, found, truth = facefit.Analyzer(model, threads=1), [], []
    for row in read_rows(DATA / "aflw2000/poses.csv", ANGLES):
        box = row.numbers(("x0", "y0", "x1", "y1"))
        pose = analyzer(DATA / "aflw2000" / row.text("image"), [box])[0].pose
        found.append([pose.pitch, pose.yaw, pose.roll])
        truth.append(row.numbers(ANGLES))
    return np.array(found), np.array(truth)


def bu(model, tracked, with_camera=False):
    """The mean error of each angle, relative to the first frame. A frame with no face repeats the one before."""
    frames = [(frame.luma().copy(), frame.time) for frame in read_video(DATA / "videos/bu_ssm9.mpg")]
    height, width = frames[0][0].shape
    camera = facefit.Camera(500, 500, (width - 1) / 2, (height - 1) / 2) if with_camera else None
    analyzer = facefit.Analyzer(model, threads=1, camera=camera)
    tracker, rotations = facefit.Tracker(analyzer), []
    for image, time in frames:
        faces = tracker.update(image, time) if tracked else analyzer(image)
        rotations.append(faces[0].pose.rotation if faces else rotations[-1])
    truth = np.array([row.numbers(ANGLES) for row in read_rows(DATA / "videos/bu_ssm9.csv", ANGLES)])
    found = np.array([angles_from_rotation(rotations[0].T @ rotation) for rotation in rotations])
    count = min(len(found), len(truth))
    return angle_errors(found[:count], truth[:count]).mean(0)


def main():
    rows = []
    for model in sys.argv[1:] or ["default", "accurate", "ccr"]:
        found, truth = aflw2000(model)
        errors = angle_errors(found, truth)
        near = errors[np.abs(truth[:, 1]) < 45].mean()
        clip = bu(model, False).mean(), bu(model, False, True).mean(), bu(model, True, True).mean()
        rows.append([model, *errors.mean(0), errors.mean(), near, *clip])
    header = ["AFLW2000 pitch", "yaw", "roll", "mean", "mean within 45° of yaw"]
    print_markdown(["Model", *header, "BU by frame", "BU with camera", "BU tracked with camera"], rows)


if __name__ == "__main__":
    main()
