"""Training the deep cascade, from nothing or from a trained one."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from numpy.random import Generator
from torch import Tensor

from facefit.alignment.coupled.deep import DeepCascade
from facefit.errors import FacefitError
from facefit.models.loading import load_aligner
from facefit.synthesis.subjects import Subject
from facefit.training.confidence import calibrate
from facefit.training.distillation import with_teacher
from facefit.training.face_classifier import mine_hard_negatives, train_face_classifier
from facefit.training.faces import TrainingFaces
from facefit.training.networks.deep_module import CascadeModule
from facefit.training.networks.deep_recipe import FINE_TUNING, DeepRecipe
from facefit.training.networks.loop import Batches, Schedule, optimise
from facefit.training.networks.pictures import Pictures
from facefit.training.networks.transfer import nearest_points, transfer_weights, transferred_patches
from facefit.training.registration import Pair, registered_pairs
from facefit.training.runs import Training

_PAIRS, _REGISTRATION_WEIGHT = 8, 25


def train(faces: TrainingFaces, run: Training) -> DeepCascade:
    base = load_aligner(run.start_from) if run.start_from else None
    if base is not None and not isinstance(base, DeepCascade):
        raise FacefitError(f"`start_from` needs a deep-ccr model, such as default; {run.start_from} is not one")
    recipe = FINE_TUNING if base else DeepRecipe()
    steps, share = run.steps(faces, recipe.steps_per_face), run.synthesized_share(recipe.synthesized_share)
    recipe = replace(recipe, steps=steps, synthesized_share=share)
    return train_deep_cascade(*with_teacher(faces, run), base, recipe, run)


def train_deep_cascade(
    faces: TrainingFaces,
    pseudo_labelled: Sequence[Subject],
    base: DeepCascade | None,
    recipe: DeepRecipe,
    run: Training,
) -> DeepCascade:
    """With a `base`, this fine-tunes it."""
    torch.manual_seed(run.seed)
    if base is None:
        patches = [each.patches(faces.shape, each is recipe.stages[-1]) for each in recipe.stages]
        module = CascadeModule(faces, pseudo_labelled, patches, recipe).train()
    else:
        module = transferred(base, faces, pseudo_labelled, recipe)
    if base is None or faces.shape.scheme == base.shape.scheme:
        module.tie_mirrored_stages()
    schedule = Schedule(recipe.steps, recipe.batch, run.seed, recipe.rate, muon=recipe.muon)
    pairs = registered_pairs(run.clips, base) if run.clips and base else []
    _optimise(module, pairs, replace(schedule, checkpoint=run.checkpoint, device=run.device))
    cascade, hard_negatives = module.export(run.seed), mine_hard_negatives(faces.backgrounds, run.seed)
    # Fine-tuning moves the hidden layers little, so without new negatives the parent's classifier still holds.
    classifier = base.face_classifier if base else None
    if held_out := len(hard_negatives) // 6:
        subjects = [*faces.training, *pseudo_labelled]
        classifier = train_face_classifier(cascade, module.examples, subjects, hard_negatives[held_out:], run.seed)
    cascade = replace(cascade, face_classifier=classifier)
    return replace(cascade, confidence_head=calibrate(cascade.read, faces, run.seed, hard_negatives[:held_out]))


def _optimise(module: CascadeModule, pairs: Sequence[Pair], schedule: Schedule) -> None:
    def draw(rng: Generator) -> list[Pictures]:
        batch = [module.draw(rng)]
        if pairs:
            chosen = [pairs[index] for index in rng.integers(len(pairs), size=_PAIRS)]
            frames = [pair[half] for half in (0, 1) for pair in chosen]
            batch.append(Pictures.of(frames, [[each.start] for each in frames]))
        return batch

    def loss(batch: list[Pictures], share_done: float) -> Tensor:
        return sum((_REGISTRATION_WEIGHT * module.registration_loss(each) for each in batch[1:]), module.loss(batch[0]))

    optimise(module, Batches(draw, schedule), loss)


def transferred(
    base: DeepCascade, faces: TrainingFaces, pseudo_labelled: Sequence[Subject], recipe: DeepRecipe
) -> CascadeModule:
    """A module with the weights of a trained cascade."""
    if faces.shape.scheme == base.shape.scheme:  # Its stages have learned from where its own mean starts.
        faces = replace(faces, shape=base.shape)
    elif not base.shape.is_coupled:
        faces = replace(faces, shape=faces.shape.uncoupled())
    distances = nearest_points(base, faces)
    of_stages = [transferred_patches(each, distances, each is base.stages[-1]) for each in base.stages]
    patches, parents = zip(*of_stages, strict=True)
    module = CascadeModule(faces, pseudo_labelled, patches, recipe)
    for own, stage, own_parents in zip(module.stages, base.stages, parents, strict=True):
        transfer_weights(own, stage, base.shape, distances, own_parents)
    return module.eval()
