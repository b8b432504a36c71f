"""How landmark models fare on hard faces, and whether they know it. Every fit starts from a tight box.

`--validation` takes held-out training faces in place of the test faces.
"""

import argparse
from typing import NamedTuple

import numpy as np
from common import DATA, print_markdown
from hard_faces import read_300w, read_merl_rav, size_of, underexposed
from PIL import Image, ImageOps
from scipy.stats import spearmanr

import facefit
from facefit.datasets.dataset import is_validation, read_dataset
from facefit.evaluation.metrics import inter_ocular_nme, roc_auc
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Similarity, as_points, bounds
from facefit.io.images import read_picture

WIDE, SHUT, AJAR = 0.45, 0.13, 0.18  # Gaps, as shares of the mouth's or an eye's width.
COVERED, IN_VIEW, INNER, EYES = 1, 0, slice(17, 68), slice(36, 48)


class Faces(NamedTuple):
    w300: list
    wflw: list
    merl_rav: list


def read_wflw(validation):
    dataset = read_dataset(DATA / "wflw", training=validation)
    faces = [face for face in dataset.faces if is_validation(face.image) or not validation]
    return [(Image.open(face.image).convert("L"), dataset.scheme.as_ibug(face.points)) for face in faces]


def fitted(analyzer, image, points):
    return analyzer(image, [bounds(points[~np.isnan(points)])])[0]


def points_of(analyzer, image, points):
    return as_points(fitted(analyzer, image, points).landmarks)


def shrunk(width, image, points):
    size = [max(round(side * width / np.ptp(points.real)), 1) for side in image.size]
    x, y = (points.real + 0.5) * size[0] / image.width, (points.imag + 0.5) * size[1] / image.height
    return image.resize(size, Image.LANCZOS), x - 0.5 + 1j * (y - 0.5)


def mouth_gap(points):
    return abs(points[66] - points[62]) / max(abs(points[54] - points[48]), 1e-6)


def lid_gap(points):
    gaps, widths = points[[41, 40, 47, 46]] - points[[37, 38, 43, 44]], points[[39, 45]] - points[[36, 42]]
    return np.abs(gaps).mean() / np.abs(widths).mean()


def share(verdicts):
    return f"{np.mean(verdicts):.1%} of {len(verdicts)}"


def errors(analyzer, faces):
    for name, own in (
        ("300-W", faces.w300),
        ("WFLW", faces.wflw),
        ("300-W, 24 px wide", [shrunk(24, *each) for each in faces.w300]),
    ):
        yield f"NME on {name}", np.mean([inter_ocular_nme(points_of(analyzer, *each), each[1]) for each in own])


def extremes(analyzer, faces):
    both = faces.w300 + faces.wflw
    wide, shut = (
        [each for each in both if mouth_gap(each[1]) > WIDE],
        [each for each in both if lid_gap(each[1]) < SHUT],
    )
    yield (
        "Wide mouths right",
        share([mouth_gap(points_of(analyzer, *each)) > 0.75 * mouth_gap(each[1]) for each in wide]),
    )
    yield "Shut eyes right", share([lid_gap(points_of(analyzer, *each)) < AJAR for each in shut])


def occlusion(analyzer, faces):
    seen = np.array([fitted(analyzer, image, points).visibility for image, points, _ in faces.merl_rav])
    codes = np.array([hidden for *_, hidden in faces.merl_rav])
    is_covered, is_in_view = (codes[:, INNER] == code for code in (COVERED, IN_VIEW))
    known = is_covered | is_in_view
    yield "Covered against in view, ROC AUC", f"{roc_auc(seen[:, INNER][known], is_in_view[known]):.3f}"
    yield "Covered points under 0.5", share(seen[:, INNER][is_covered] < 0.5)
    yield "Points in view under 0.5", share(seen[:, INNER][is_in_view] < 0.5)
    yield "Both eyes covered, and called so", share(seen[(codes[:, EYES] == COVERED).all(1), EYES].mean(1) < 0.5)


def uncertainty(analyzer, faces):
    small = [shrunk(40, *each) for each in faces.w300]
    expected, real = [], []
    for image, points in faces.w300 + [(underexposed(image), points) for image, points in small]:
        face = fitted(analyzer, image, points)
        expected.append(face.uncertainty / size_of(points))
        real.append(np.abs(as_points(face.landmarks) - points) / size_of(points))
    yield "Uncertainty: rank correlation", spearmanr(np.ravel(expected), np.ravel(real)).statistic
    for name, own, true in zip(
        ("clean", "dim and small"), np.split(np.array(expected), 2), np.split(np.array(real), 2), strict=True
    ):
        yield f"Its mean over the error's, {name}", own.mean() / true.mean()


def symmetry(analyzer, faces):
    aligner, gaps, inverted = analyzer.finder.aligner, [], []
    for image, points in faces.w300:
        mirrored = image.width - 1 - points[list(IBUG_68.mirror)].conj()
        other = image.width - 1 - points_of(analyzer, ImageOps.mirror(image), mirrored)[list(IBUG_68.mirror)].conj()
        gaps.append(inter_ocular_nme(other, points_of(analyzer, image, points)))
        box, eyes = aligner.shape.tight_frame_of(points), points[EYES].mean()
        for start in Similarity(box.centre, -box.axis), Similarity(2 * eyes - box.centre, -box.axis):
            fit = aligner.fit_box(read_picture(image).pyramid, start)
            inverted.append(fit.confidence >= 0.5 and (aligner.shape.frame_of(fit.points).axis / box.axis).real < 0)
    yield "NME from the mirror image's fit", np.mean(gaps)
    yield "Half a turn out at 0.5 or more", f"{sum(inverted)} of {len(inverted)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["default", "accurate", "ccr"])
    parser.add_argument("--validation", action="store_true")
    arguments = parser.parse_args()
    faces, rows = Faces(*(read(arguments.validation) for read in (read_300w, read_wflw, read_merl_rav))), {}
    for analyzer in (facefit.Analyzer(model, threads=1) for model in arguments.models):
        for measure in errors, extremes, occlusion, uncertainty, symmetry:
            for name, figure in measure(analyzer, faces):
                rows.setdefault(name, [name]).append(figure)
    print_markdown(["", *arguments.models], rows.values())


if __name__ == "__main__":
    main()
