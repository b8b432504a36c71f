"""The short runs on validation faces by which designs are compared.

`share` trains the linear cascade with several shares of synthesized faces. `ablation` trains the
deep cascade whole, and without each of coupling, synthesis and the teacher. Errors are in percent
of the outer-eye distance: on 300-W's held-out training faces as they are, and turned up to 90
degrees (there by box size), and on WFLW's held-out training faces at iBUG's 68 points.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import DATA, print_markdown

from facefit.datasets.dataset import read_dataset
from facefit.evaluation.metrics import box_nme, geodesic_error, inter_ocular_nme
from facefit.geometry.similarity import Similarity
from facefit.morphable.model import rotation_of
from facefit.synthesis.subjects import PoseRange
from facefit.synthesis.views import Augmentation
from facefit.training import linear_cascade
from facefit.training.distillation import read_taught
from facefit.training.examples import Examples
from facefit.training.faces import TrainingFaces
from facefit.training.runs import Training

TEACHER_LABELS = Path("out/checkpoints/labels")
"""As rebuilding the teacher leaves them."""


def measure(model, faces, others):
    rng, turner = np.random.default_rng(0), Examples(faces, 1.0, PoseRange(), Augmentation(0, 0))
    plain = [inter_ocular_nme(model.fit_box(each.image, each.box).points, each.points) for each in faces.validation]
    turned = []
    for example in (turner.of(subject, rng) for subject in faces.validation * 3):
        fit = model.fit_box(example.image, Similarity.around(example.points, 0))
        gap = geodesic_error(rotation_of(fit.parameters), rotation_of(example.parameters))
        turned.append((box_nme(fit.points, example.points), gap))
    truths = [(each.image, each.scheme.as_ibug(each.points)) for each in others.validation]
    wild = [
        inter_ocular_nme(model.fit_box(image, Similarity.around(truth, 0)).points, truth) for image, truth in truths
    ]
    return np.mean(plain), np.mean(wild), *np.mean(turned, axis=0)


def shares(faces):
    for share in (0, 0.15, 0.3, 0.5):
        yield f"{share:g}", linear_cascade.train(faces, Training(synthesized=share, effort=1 / 3))


def ablations(faces):
    from facefit.training.networks.deep_cascade import train_deep_cascade
    from facefit.training.networks.deep_recipe import DeepRecipe

    (softened, pseudo_labelled), recipe = read_taught(TEACHER_LABELS, faces), DeepRecipe(steps=1200)
    yield "whole", train_deep_cascade(softened, pseudo_labelled, None, recipe, Training())
    yield (
        "no coupling",
        train_deep_cascade(softened, pseudo_labelled, None, replace(recipe, coupling=(0.0, 0.0)), Training()),
    )
    yield (
        "no synthesis",
        train_deep_cascade(softened, pseudo_labelled, None, replace(recipe, synthesized_share=0), Training()),
    )
    yield "no teacher", train_deep_cascade(faces, [], None, recipe, Training())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["share", "ablation"])
    models = {"share": shares, "ablation": ablations}[parser.parse_args().experiment]
    faces, others = (TrainingFaces.load(read_dataset(DATA / name, training=True)) for name in ("300w", "wflw"))
    rows = ([name, *measure(model, faces, others)] for name, model in models(faces))
    print_markdown(["", "300-W", "WFLW", "Turned", "Turned, rotation in degrees"], rows)


if __name__ == "__main__":
    main()
