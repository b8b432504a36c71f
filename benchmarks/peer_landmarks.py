"""Landmarks beside dlib's and MediaPipe's, each from its own detector, on WFLW's test faces."""

import argparse
from pathlib import Path

import numpy as np
from common import DATA, print_markdown
from timing.peers import Dlib, MediaPipe, nearest

import facefit
from facefit.datasets.dataset import read_dataset
from facefit.geometry.similarity import as_points
from facefit.io.images import read_colours

# The corners of the eyes and the mouth, which mean the same in every scheme.
CORNERS, MEDIAPIPE_CORNERS = [36, 39, 42, 45, 48, 54], [33, 133, 362, 263, 61, 291]
FOUND = 25  # The error under which a fit is of the labelled face.


def answers(pictures, mediapipe):
    """For each tool, the corners of each picture's faces."""
    for model in "default", "accurate":
        analyzer = facefit.Analyzer(model)
        yield model, [[as_points(face.landmarks)[CORNERS] for face in analyzer(each)] for each in pictures]
    dlib = Dlib()
    shapes = (
        [np.array([complex(each.x, each.y) for each in face.parts()]) for face in dlib(each)] for each in pictures
    )
    yield "dlib", [[points[CORNERS] for points in faces] for faces in shapes]
    yield "MediaPipe FaceLandmarker", mediapipe.points(pictures, MEDIAPIPE_CORNERS)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mediapipe-python", type=Path, required=True)
    mediapipe = MediaPipe(parser.parse_args().mediapipe_python)
    dataset = read_dataset(DATA / "wflw", training=False)
    pictures = [np.ascontiguousarray(read_colours(face.image)) for face in dataset.faces]
    truth = dataset.scheme.as_ibug(np.array([face.points for face in dataset.faces]))[:, CORNERS]
    errors = {}
    for name, faces in answers(pictures, mediapipe):
        points = np.array(list(map(nearest, faces, truth, strict=True)))
        errors[name] = 100 * np.abs(points - truth).mean(1) / np.abs(truth[:, 0] - truth[:, 3])
    shared = np.less(list(errors.values()), FOUND).all(0)
    rows = ([name, f"{np.mean(each < FOUND):.1%}", each[shared].mean()] for name, each in errors.items())
    print_markdown(["", f"Found, of {len(truth)}", f"NME on the {shared.sum()} that all found"], rows)


if __name__ == "__main__":
    main()
