"""Training the deep cascade. All stages learn at once, each from what the one before really leaves."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from facefit.alignment.coupled.coupling import state_of, take_steps
from facefit.alignment.coupled.deep import CONFIDENCE_FEATURES, STAGES_FROM_A_SHAPE, DeepCascade
from facefit.alignment.features.patches import PatchCentres
from facefit.errors import FacefitError
from facefit.geometry.similarity import as_points
from facefit.models.loading import load_aligner
from facefit.morphable.model import PITCH, RIGID, ROLL, transformed
from facefit.runtime.kernel import Floats
from facefit.synthesis.augmentation import jittered, noise_like
from facefit.synthesis.subjects import PoseRange, Subject
from facefit.synthesis.views import Augmentation
from facefit.training.confidence import as_negative, calibrate
from facefit.training.coupling_rates import best_coupling_rates
from facefit.training.distillation import with_teacher
from facefit.training.examples import Example, Examples
from facefit.training.face_classifier import mine_hard_negatives, train_face_classifier
from facefit.training.faces import TrainingFaces
from facefit.training.networks.deep_losses import (
    FaceState,
    Fitting,
    StageInputs,
    consistency_loss,
    fitting_loss,
    visibility_and_confidence_loss,
)
from facefit.training.networks.deep_recipe import FINE_TUNING, DeepRecipe
from facefit.training.networks.deep_stage import StageModule, StageOutput
from facefit.training.networks.loop import Samples, Schedule, optimise
from facefit.training.networks.transfer import nearest_points, transfer_weights, transferred_patches
from facefit.training.runs import Training

_BLINKING_FROM = 0.78  # Of the steps.
_REPEATED = 6  # Faces that the last stage sees twice, under other noise and starts, to learn to agree with itself.
_FOLLOWED = 7  # Faces kept from step to step and started from their last fit, as in video, to unlearn drift.
_NEGATIVES = 4


class CascadeModule(nn.Module):
    def __init__(
        self,
        faces: TrainingFaces,
        pseudo_labelled: Sequence[Subject],
        patches: Sequence[PatchCentres],
        recipe: DeepRecipe,
    ) -> None:
        super().__init__()
        self.faces, self.pseudo_labelled, self.recipe = faces, pseudo_labelled, recipe
        self.examples = Examples(faces, recipe.synthesized_share, PoseRange(), recipe.augmentation)
        self.recent: deque[Example] = deque(maxlen=1500)
        self.followed: deque[Fitting] = deque(maxlen=_FOLLOWED)
        self.shape = shape = faces.shape
        self.stages = [
            StageModule(own, design.layers, design.reach, shape.mean_state, shape.count, design is recipe.stages[-1])
            for design, own in zip(recipe.stages, patches, strict=True)
        ]
        self.registered = nn.ModuleList(self.stages)

    def draw(self, rng: Generator, place: int, share_done: float) -> Example:
        """A batch has some new pictures, then recent ones with new starts, of which the last few are negatives."""
        recipe = self.recipe
        if place < recipe.new_pictures:
            is_pseudo = self.pseudo_labelled and rng.random() < recipe.pseudo_labelled_share
            subjects = self.pseudo_labelled if is_pseudo else self.faces.training
            examples = replace(self.examples, blinking_share=recipe.blinking_share * (share_done > _BLINKING_FROM))
            self.recent.append(examples.of(subjects[int(rng.integers(len(subjects)))], rng))
            return self.recent[-1]
        example = self.examples.restarted(self.recent[int(rng.integers(len(self.recent)))], rng)
        return as_negative(example, rng, self.faces.backgrounds) if place >= recipe.batch - _NEGATIVES else example

    def _shaken(self, face: FaceState, rng: Generator, amount: float) -> FaceState:
        """The face as it might have been a video frame ago: moved, turned, and with another expression."""
        (points, parameters), model = face, self.shape.face_model
        frame = self.shape.frame_of(points)
        points = points + as_points(rng.normal(0, 0.006 * amount * frame.size, (len(points), 2)))
        motion = jittered(frame, rng, 0.035 * amount, 0.025 * amount, 2.5 * amount).moved(*frame.inverse())
        if not (self.shape.is_coupled and model):
            return motion.to_image(points), parameters
        changed = parameters.copy()
        changed[PITCH:ROLL] += rng.normal(0, 0.06 * amount, 2)
        changed[RIGID:] += rng.normal(0, 0.35 * amount, len(changed) - RIGID)
        points = points + model.project(changed) - model.project(parameters)
        return motion.to_image(points), transformed(changed, motion)

    def loss(self, batch: list[Example], rng: Generator, share_done: float) -> Tensor:
        from_boxes = [Fitting(example, self.shape.mean_face(example.start)) for example in batch]
        *first_stages, last_stage = self.stages
        first_tracking = len(self.stages) - STAGES_FROM_A_SHAPE
        terms = [self._run(stage, from_boxes)[0] for stage in first_stages[:first_tracking]]

        # The stages that video runs also start from shapes that have moved, and from their own earlier fits.
        for each in from_boxes:
            each.face = self._shaken(each.face, rng, 1.2 * rng.random()) if rng.random() < 0.3 else each.face
        for each in self.followed:
            each.face = self._shaken(self.shape.relaxed(*each.face), rng, rng.random() ** 2)
        fittings = [*self.followed, *from_boxes]
        terms += [self._run(stage, fittings)[0] for stage in first_stages[first_tracking:]]

        repeats = [Fitting(each.example, self._shaken(each.face, rng, 0.2), each) for each in fittings[:_REPEATED]]
        loss, inputs, output = self._run(last_stage, fittings + repeats, rng)
        self.followed.append(from_boxes[0])
        terms += [loss, visibility_and_confidence_loss(output, inputs, fittings + repeats)]
        return sum(terms, 8 * consistency_loss(output, inputs, fittings + repeats))

    def _run(
        self, stage: StageModule, fittings: Sequence[Fitting], rng: Generator | None = None
    ) -> tuple[Tensor, StageInputs, StageOutput]:
        """Move the fittings on by one stage, and give its loss. `rng` adds noise to the patches of repeats."""
        inputs = self._inputs(stage, fittings)
        for each, patches in zip(fittings, inputs.patches, strict=True):
            if rng and each.original:
                patches += 0.08 * noise_like(patches, rng)
        output = stage(torch.as_tensor(inputs.patches), torch.as_tensor(inputs.states))
        self._move(fittings, inputs, output.state.detach().cpu().numpy() - inputs.states, self.recipe.coupling)
        return fitting_loss(stage, output, inputs, fittings, self.shape.scheme), inputs, output

    @torch.no_grad()
    def export(self, seed: int) -> DeepCascade:
        """With each stage's coupling rates chosen on validation faces, as the stages before leave them."""
        shape, stages = self.shape, []
        plain = replace(self.examples, augmentation=Augmentation(0, 0))
        held_out = plain.stream(self.faces.validation, np.random.default_rng(seed), starts=1)
        count = min(6 * len(self.faces.validation), 1000)
        fittings = [Fitting(each, shape.mean_face(each.start)) for each in islice(held_out, count)]
        for stage in self.stages:
            inputs, rates = self._inputs(stage, fittings), self.recipe.coupling
            output = stage(torch.as_tensor(inputs.patches), torch.as_tensor(inputs.states))
            updates = output.state.numpy() - inputs.states
            if shape.is_coupled and any(rates):
                rates = best_coupling_rates(shape, inputs.states, list(updates), inputs.true_states - inputs.states)
            stages.append(stage.export(*rates))
            self._move(fittings, inputs, updates, rates)
        return DeepCascade(shape, tuple(stages), confidence_head=np.zeros(CONFIDENCE_FEATURES))

    def _inputs(self, stage: StageModule, fittings: Sequence[Fitting]) -> StageInputs:
        frames, patches, states, true_states = [], [], [], []
        for each in fittings:
            (points, parameters), example = each.face, each.example
            frames.append(frame := self.shape.frame_of(points))
            patches.append(stage.patches.read(example.image, frame, points))
            states.append(state_of(points, parameters, frame))
            true_states.append(state_of(example.points, example.parameters, frame))
        return StageInputs(frames, np.array(patches), np.array(states), np.array(true_states))

    def _move(
        self, fittings: Sequence[Fitting], inputs: StageInputs, updates: Floats, rates: tuple[float, float]
    ) -> None:
        for each, state, update, frame in zip(fittings, inputs.states, updates, inputs.frames, strict=True):
            each.face = take_steps(state, update, self.shape.count, frame, self.shape.table, *rates)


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
        patches = [each.patches(faces.shape) for each in recipe.stages]
        module = CascadeModule(faces, pseudo_labelled, patches, recipe).train()
    else:
        module = transferred(base, faces, pseudo_labelled, recipe)
    schedule = Schedule(recipe.steps, recipe.batch, run.seed, recipe.rate, checkpoint=run.checkpoint, device=run.device)
    optimise(module, Samples(module.draw, schedule), module.loss)
    cascade, hard_negatives = module.export(run.seed), mine_hard_negatives(faces.backgrounds, run.seed)
    # Fine-tuning moves the hidden layers little, so without new negatives the parent's classifier still holds.
    classifier = base.face_classifier if base else None
    if held_out := len(hard_negatives) // 6:
        subjects = [*faces.training, *pseudo_labelled]
        classifier = train_face_classifier(cascade, module.examples, subjects, hard_negatives[held_out:], run.seed)
    cascade = replace(cascade, face_classifier=classifier)
    return replace(cascade, confidence_head=calibrate(cascade.read, faces, run.seed, hard_negatives[:held_out]))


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
