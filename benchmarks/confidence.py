"""Whether confidence and visibility can be trusted, on the test faces of 300-W and WFLW.

A poor fit has an error over 8% of the outer-eye distance. The mask is a plain, pleated shape along
the jaw and over the nose, of which training has none.
"""

import sys

import numpy as np
from common import DATA, print_markdown
from PIL import ImageDraw

import facefit
from facefit.datasets.dataset import is_validation, read_dataset
from facefit.datasets.scenes import read_empty_scenes
from facefit.evaluation.metrics import roc_auc
from facefit.evaluation.predicting import Boxes, run_model
from facefit.evaluation.scores import compare
from facefit.geometry.schemes import PARTS
from facefit.geometry.similarity import as_xy
from facefit.io.images import read_pillow


def masked(picture, points, rng):
    picture, xy = picture.copy(), as_xy(points)
    pen, colour = ImageDraw.Draw(picture), rng.choice([(150, 200, 230), (240, 240, 240), (25, 25, 30)])
    pen.polygon(xy[[*range(2, 15), 29]].ravel().tolist(), tuple(colour))
    for right, left in ((3, 13), (4, 12), (5, 11)):
        pen.line(xy[[right, left]].ravel().tolist(), tuple(colour * 4 // 5), 2)
    return picture


def mask_effect(analyzer, faces):
    rng, falls = np.random.default_rng(0), []
    for face in faces:
        picture = read_pillow(face.image)
        bare, covered = (analyzer(each, [face.box])[0] for each in (picture, masked(picture, face.points, rng)))
        falls.append(bare.visibility - covered.visibility)
    return np.mean(falls, axis=0)[list(PARTS["mouth"])].mean(), np.mean(falls, axis=0)[list(PARTS["eyes"])].mean()


def confidences_without_a_face(analyzer):
    rng, confidences = np.random.default_rng(0), []
    for scene in read_empty_scenes(DATA / "scenes/no-face"):
        if is_validation(scene.image):
            picture = read_pillow(scene.image)
            sides = rng.uniform(0.15, 0.9, (50, 1)) * min(picture.size)
            corners = rng.random((50, 2)) * (picture.size - sides)
            confidences += [face.confidence for face in analyzer(picture, np.hstack([corners, corners + sides]))]
    return np.array(confidences)


def main():
    datasets, rows = [read_dataset(DATA / name, training=False) for name in ("300w", "wflw")], []
    for model in sys.argv[1:] or ["default", "accurate", "ccr"]:
        analyzer = facefit.Analyzer(model, threads=1)
        scores = [compare([run_model(model, dataset, Boxes.DATASET)], dataset)[0] for dataset in datasets]
        areas = [f"{roc_auc(each.predictions.confidences, each.main_errors <= 8):.3f}" for each in scores]
        empty = confidences_without_a_face(analyzer)
        rows.append(
            [model, *areas, f"{(empty >= 0.5).sum()} of {len(empty)}", *mask_effect(analyzer, datasets[0].faces[::3])]
        )
    header = ["ROC AUC, 300-W", "WFLW", "Boxes with no face at 0.5 or more", "Mask: fall at the mouth", "at the eyes"]
    print_markdown(["Model", *header], rows)


if __name__ == "__main__":
    main()
