"""Action units on people whom training has not seen.

CK+ is too small to spare any people, so its figures come from training again, five times, without a fifth of them.
"""

import argparse
from pathlib import Path

import numpy as np
from common import MORE, print_markdown

import facefit
from facefit.datasets.behaviour import read_pointing
from facefit.estimators.action_units import UNITS
from facefit.evaluation.metrics import roc_auc
from facefit.training.unit_data import PEAK, WARPED, read_unit_samples
from facefit.training.units import train_units


def cross_validated(data):
    samples = read_unit_samples(data)
    logits, labels = train_units(samples)[1], np.array([each.labels for each in samples])
    peaks = np.array([each.kind == PEAK and each.is_as_taken for each in samples])
    warped = np.array([each.kind == WARPED for each in samples])
    rows = []
    for unit, scores, truth in zip(UNITS, logits.T, labels.T, strict=True):
        shares = ((scores[kind & (truth == value)] > 0).mean() for kind in (peaks, warped) for value in (1, 0))
        rows.append([unit, roc_auc(scores[peaks], truth[peaks] == 1), *shares])
    header = ["Unit", "ROC area among peaks", "Found", "False", "Found when warped alone", "False when another is"]
    print_markdown(header, [*rows, ["Mean", *(f"{each:.3f}" for each in np.mean([row[1:] for row in rows], 0))]])


def plain_faces():
    analyzer, photos = (
        facefit.Analyzer(threads=1, estimate=["expression"]),
        read_pointing(MORE / "pointing04", training=False),
    )
    faces = [
        face for each in photos if abs(each.pitch) <= 30 and abs(each.yaw) <= 45 for face in analyzer(each.image)[:1]
    ]
    chances = np.array([[face.action_units[unit] for unit in UNITS] for face in faces if face.action_units])
    print(f"Pointing'04: {np.mean(chances > 0.5):.1%} of units over 0.5, in {len(chances)} of {len(faces)} faces")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/data.md describes")
    plain_faces()
    cross_validated(parser.parse_args().data)
