"""Faces found and false finds, with each model. `--validation` sweeps the thresholds on held-out training scenes.

A find counts when it is centred inside a label and is half to twice as wide.
"""

import argparse
from dataclasses import replace

import numpy as np
from common import DATA, print_markdown

import facefit
from facefit.datasets.dataset import is_validation
from facefit.datasets.scenes import read_empty_scenes, read_scenes
from facefit.detection.detector import Thresholds
from facefit.io.images import read_pyramid
from facefit.models.loading import bundled_detector


def tally(analyzer, scenes, images, least_width):
    found = wanted = unlabelled = 0
    for scene, image in zip(scenes, images, strict=True):
        x0, y0, x1, y1 = scene.boxes.T
        counted, taken = ~scene.ignored & (x1 - x0 >= least_width), np.zeros(len(x0), bool)
        for left, top, right, bottom in (face.box for face in analyzer(image)):
            x, y, ratio = (left + right) / 2, (top + bottom) / 2, (right - left) / (x1 - x0)
            hits = np.flatnonzero((x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1) & (abs(np.log2(ratio)) <= 1) & ~taken)
            taken[hits[:1]] = True
            unlabelled += not len(hits)
        found, wanted = found + (taken & counted).sum(), wanted + counted.sum()
    return f"{found / wanted:.1%}", f"{unlabelled / len(scenes):.3f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["default", "accurate", "ccr"])
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    if arguments.validation:
        scenes = read_scenes(DATA / "scenes/train.csv") + read_empty_scenes(DATA / "scenes/no-face")
        scenes = [scene for scene in scenes if is_validation(scene.image)]
        settings = [
            Thresholds(fit_weight=weight, accepted=logit)
            for weight in (0, 0.5, 1)
            for logit in (-0.5, 0, 0.5, 1, 1.5, 2)
        ]
    else:
        scenes, settings = read_scenes(DATA / "scenes/test.csv"), [bundled_detector().thresholds]
    images, rows = [read_pyramid(scene.image).luma for scene in scenes], []
    for model in arguments.models:
        for thresholds in settings:
            detector = replace(bundled_detector(), thresholds=thresholds)
            figures = tally(
                facefit.Analyzer(model, threads=1, detector=detector), scenes, images, 24 * arguments.validation
            )
            rows.append([model, thresholds.fit_weight, thresholds.accepted, *figures])
    print_markdown(["Model", "Fit's weight", "Least logit", "Found", "Unlabelled finds a photo"], rows)


if __name__ == "__main__":
    main()
