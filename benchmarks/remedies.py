"""Two of the survey's remedies (section 1.1.4 of Belmonte et al.), each beside the same training without it.

Copies of `default`'s last stage are fine-tuned on 300-W and its synthesized poses. Errors are on validation faces, in
percent of the face's size.
"""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from common import DATA, print_markdown

from facefit.datasets.dataset import read_dataset
from facefit.geometry.similarity import Similarity
from facefit.models.loading import load_aligner
from facefit.morphable.model import YAW
from facefit.synthesis.views import Augmentation
from facefit.training.examples import made_small
from facefit.training.faces import TrainingFaces
from facefit.training.networks.batched import Frames
from facefit.training.networks.deep_cascade import transferred
from facefit.training.networks.deep_losses import fitting_loss
from facefit.training.networks.deep_recipe import FINE_TUNING
from facefit.training.networks.loop import Batches, Schedule, optimise
from facefit.training.networks.pictures import Pictures

PROFILE, SMALL_FACE, RESTORATION_WEIGHT = np.radians(30), 24, 1.0
SCHEDULE = Schedule(steps=500, batch=24, rate=1e-4)


def pictures_of(examples):
    return Pictures.of(examples, [[each.start] for each in examples])


def small(example, rng):
    return made_small(example, max(Similarity.around(example.points, 0).size / SMALL_FACE, 1), rng)


@torch.no_grad()
def before_last(module, pictures):
    shapes = module.geometry.mean_faces(pictures.random_starts())
    for stage in module.stages[:-1]:
        shapes = module.after(module.attempt(stage, pictures, shapes), module.recipe.coupling)
    return shapes


@torch.no_grad()
def errors_of(module, stage, pictures):
    attempt = module.attempt(stage, pictures, before_last(module, pictures))
    return 100 * (attempt.points - torch.view_as_real(attempt.truth.points)).norm(dim=2).mean(1)


def tuned(module, draw, loss, steps=SCHEDULE.steps):
    stage = deepcopy(module.stages[-1])
    optimise(stage, Batches(draw, replace(SCHEDULE, steps=steps)), lambda batch, _: loss(stage, batch))
    return stage


def views(module, held_out):
    """One last stage, or one for each view with half of the steps each, chosen by the yaw so far."""
    source = replace(module.examples, synthesized_share=0.5)

    def drawing(wanted):
        def draw(rng):
            examples = []
            while len(examples) < SCHEDULE.batch:
                example = source.of(module.subjects.draw(rng), rng)
                examples += [example] * wanted(abs(example.parameters[YAW]))
            return pictures_of(examples)

        return draw

    def loss(stage, pictures):
        return fitting_loss(stage, module.attempt(stage, pictures, before_last(module, pictures)), module.shape.scheme)

    pictures = pictures_of(held_out)
    is_profile = before_last(module, pictures).parameters[:, YAW].abs() > PROFILE
    shared = errors_of(module, tuned(module, drawing(lambda yaw: True), loss, 2 * SCHEDULE.steps), pictures)
    frontal, profile = (
        errors_of(module, tuned(module, drawing(wanted), loss), pictures)
        for wanted in (lambda yaw: bool(yaw < 1.2 * PROFILE), lambda yaw: bool(yaw > 0.8 * PROFILE))
    )
    yield "A last stage for each view", "Frontal", shared[~is_profile], frontal[~is_profile]
    yield "", "Turned over 30°", shared[is_profile], profile[is_profile]


def restoration(module, held_out):
    """A small face's patch features are drawn towards those of the sharp face."""
    source, rng = replace(module.examples, small_share=0), np.random.default_rng(1)

    def draw(rng):
        sharp = [source.of(module.subjects.draw(rng), rng) for _ in range(SCHEDULE.batch // 2)]
        return [pictures_of([small(each, rng) for each in sharp]), pictures_of(sharp)]

    def loss_with(weight):
        def loss(stage, pair):
            shapes, steps, features = before_last(module, pair[0]), (pair[1].sides / pair[0].sides)[:, None], []
            starts = shapes, shapes.transformed(Frames((steps - 1) / 2 * (1 + 1j), steps + 0j))
            with stage.projection.register_forward_hook(lambda _, inputs, output: features.append(output.float())):
                attempts = [module.attempt(stage, *each) for each in zip(pair, starts, strict=True)]
            fitting = sum(fitting_loss(stage, each, module.shape.scheme) for each in attempts)
            return fitting + weight * (features[0] - features[1].detach()).abs().mean()

        return loss

    stages = [tuned(module, draw, loss_with(weight)) for weight in (0, RESTORATION_WEIGHT)]
    shrunk, sharp = pictures_of([small(each, rng) for each in held_out]), pictures_of(held_out)
    yield "A restoration loss", f"{SMALL_FACE} px", *(errors_of(module, stage, shrunk) for stage in stages)
    yield "", "Sharp", *(errors_of(module, stage, sharp) for stage in stages)


def main():
    faces, rng = TrainingFaces.load(read_dataset(DATA / "300w", training=True)), np.random.default_rng(0)
    module = transferred(load_aligner("default"), faces, [], FINE_TUNING)
    plain = replace(module.examples, synthesized_share=0.5, augmentation=Augmentation(0, 0), small_share=0)
    held_out = [plain.of(subject, rng) for subject in faces.validation * 4]
    rows = (
        [remedy, kind, f"{without.mean():.3f}", f"{with_it.mean():.3f}"]
        for experiment in (views, restoration)
        for remedy, kind, without, with_it in experiment(module, held_out)
    )
    print_markdown(["Remedy", "Faces", "Without", "With"], rows)


if __name__ == "__main__":
    main()
