"""Training the deep cascade. All stages learn at once, each from what the one before really leaves."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from facefit.alignment.coupling import advance, state_of
from facefit.alignment.deep_cascade import STAGES_FROM_A_SHAPE, DeepCascade, Sites
from facefit.compute.kernel import Doubles, Floats
from facefit.errors import FacefitError
from facefit.geometry.morphable import NOD, RIGID, TILT, placed
from facefit.geometry.placement import Placement, Points, as_points
from facefit.geometry.schemes import Scheme
from facefit.loading import load_aligner
from facefit.synthesis.augmentation import jittered, noise_like
from facefit.synthesis.pictures import Hardship
from facefit.synthesis.subjects import PoseRange, Subject
from facefit.training.confidence import calibrate, spoiled
from facefit.training.coupling_rates import best_rates
from facefit.training.examples import Example, Examples
from facefit.training.faceness import find_decoys, learn_faceness
from facefit.training.faces import TrainingFaces
from facefit.training.networks import losses
from facefit.training.networks.deep_recipe import FINE_TUNING, DeepRecipe
from facefit.training.networks.deep_stage import Answer, StageTwin
from facefit.training.networks.inheritance import inherit, inherited_sites, nearest_points
from facefit.training.networks.loop import optimise
from facefit.training.progress import Progress, silent
from facefit.training.runs import Training
from facefit.training.teacher import with_teacher

_Face = tuple[Points, Doubles]

_BLINKING_FROM = 0.78  # Of the steps.
_REPEATED = 6  # Faces that the last stage sees twice, under other noise and starts, to learn to agree with itself.
_FOLLOWED = 7  # Faces kept from step to step and started from their last answer, as in video, to unlearn drift.
_SPOILED = 4  # Starts with no face to find, which only teach confidence.


class CascadeTwin(nn.Module):
    def __init__(
        self, faces: TrainingFaces, taught: Sequence[Subject], all_sites: Sequence[Sites], recipe: DeepRecipe
    ) -> None:
        super().__init__()
        self.faces, self.taught, self.recipe = faces, taught, recipe
        self.examples = Examples(faces, recipe.synthesized_share, PoseRange(), recipe.hardship)
        self.recent: deque[Example] = deque(maxlen=1500)
        self.followed: list[tuple[Example, _Face]] = []
        self.shape = shape = faces.shape
        self.stages = [
            StageTwin(sites, design.layers, design.reach, shape.mean_state, shape.count, design is recipe.stages[-1])
            for design, sites in zip(recipe.stages, all_sites, strict=True)
        ]
        self.twins = nn.ModuleList(self.stages)

    def _batch(self, rng: Generator, share_done: float) -> list[Example]:
        batch, examples = (
            [],
            replace(self.examples, blinking_share=self.recipe.blinking_share * (share_done > _BLINKING_FROM)),
        )
        for _ in range(self.recipe.new_pictures):
            subjects = self.taught if self.taught and rng.random() < self.recipe.taught_share else self.faces.training
            batch.append(examples.of(subjects[int(rng.integers(len(subjects)))], rng))
        self.recent.extend(batch)
        again = rng.integers(len(self.recent), size=self.recipe.batch - len(batch))
        batch += [self.examples.restarted(self.recent[index], rng) for index in again]
        return batch[:-_SPOILED] + [spoiled(example, rng, self.faces.backgrounds) for example in batch[-_SPOILED:]]

    def _shaken(self, face: _Face, rng: Generator, amount: float) -> _Face:
        """The face as it might have been a video frame ago: moved, turned, and with another expression."""
        (points, parameters), model = face, self.shape.face_model
        frame = self.shape.frame_of(points)
        points = points + as_points(rng.normal(0, 0.006 * amount * frame.size, (len(points), 2)))
        motion = jittered(frame, rng, 0.035 * amount, 0.025 * amount, 2.5 * amount).moved(*frame.inverse())
        if not (self.shape.is_coupled and model):
            return motion.to_image(points), parameters
        changed = parameters.copy()
        changed[NOD:TILT] += rng.normal(0, 0.06 * amount, 2)
        changed[RIGID:] += rng.normal(0, 0.35 * amount, len(changed) - RIGID)
        return motion.to_image(points + model.project(changed) - model.project(parameters)), placed(changed, motion)

    def loss(self, rng: Generator, share_done: float) -> Tensor:
        """The batch's order is: followed faces, the rest, spoiled starts, and the first few again."""
        batch, total, real = self._batch(rng, share_done), torch.zeros(()), self.recipe.batch - _SPOILED
        faces = [self.shape.mean_face(each.start) for each in batch]
        for remaining, stage in zip(range(len(self.stages), 0, -1), self.stages, strict=True):
            if remaining == STAGES_FROM_A_SHAPE:
                faces = [self._shaken(face, rng, 1.2 * rng.random()) if rng.random() < 0.3 else face for face in faces]
                faces = [
                    self._shaken(self.shape.relaxed(*face), rng, rng.random() ** 2) for _, face in self.followed
                ] + faces
                batch, real = [each for each, _ in self.followed] + batch, real + len(self.followed)
            if remaining == 1:
                batch = batch + batch[:_REPEATED]
                faces = faces + [self._shaken(face, rng, 0.2) for face in faces[:_REPEATED]]
            frames, patches, states, truths = self._observe(stage, batch, faces)
            if remaining == 1:
                patches[-_REPEATED:] += 0.08 * noise_like(patches[-_REPEATED:], rng)
            answer = stage(torch.from_numpy(patches), torch.from_numpy(states))
            labelled = losses.stacked(each.labelled for each in batch[:real])
            total = total + _fitting_loss(stage, answer, torch.from_numpy(truths), labelled, self.shape.scheme)
            faces = self._advance(states, answer.state.detach().numpy() - states, frames, self.recipe.coupling)
        # The oldest followed face makes way for a new one.
        known = len(self.followed)
        self.followed = list(zip(batch[: known + 1], faces, strict=False))[-_FOLLOWED:]
        total = total + _verdict_loss(answer, torch.from_numpy(truths), batch, real)
        return total + 8 * _disagreement(answer.state[:, : 2 * self.shape.count], frames)

    @torch.no_grad()
    def export(self) -> DeepCascade:
        """With each stage's coupling rates chosen on validation faces, as the stages before leave them."""
        shape, stages = self.shape, []
        plain = replace(self.examples, hardship=Hardship(0, 0))
        held_out = plain.stream(self.faces.validation, np.random.default_rng(self.recipe.seed), starts=1)
        batch = list(islice(held_out, min(6 * len(self.faces.validation), 1000)))
        faces = [shape.mean_face(each.start) for each in batch]
        for stage in self.stages:
            frames, patches, states, truths = self._observe(stage, batch, faces)
            updates = stage(torch.from_numpy(patches), torch.from_numpy(states)).state.numpy() - states
            rates = self.recipe.coupling
            if shape.is_coupled and any(rates):
                rates = best_rates(shape, states, list(updates), truths - states)
            stages.append(stage.export(*rates))
            faces = self._advance(states, updates, frames, rates)
        return DeepCascade(shape, tuple(stages), judge=np.array([0.0, 1, 0, 0, 0]))

    def _observe(
        self, stage: StageTwin, batch: Sequence[Example], faces: Sequence[_Face]
    ) -> tuple[list[Placement], Floats, Floats, Floats]:
        """Each face's frame, patches, state and true state, by the runtime's own code."""
        frames = [self.shape.frame_of(points) for points, _ in faces]
        triples = list(zip(batch, faces, frames, strict=True))
        patches = np.array([stage.sites.read(each.image, frame, face[0]) for each, face, frame in triples])
        states = np.array([state_of(*face, frame) for _, face, frame in triples])
        truths = np.array([state_of(each.points, each.parameters, frame) for each, _, frame in triples])
        return frames, patches, states, truths

    def _advance(
        self, states: Floats, updates: Floats, frames: Sequence[Placement], rates: tuple[float, float]
    ) -> list[_Face]:
        moves = zip(states, updates, frames, strict=True)
        return [
            advance(state, update, self.shape.count, frame, self.shape.table, *rates) for state, update, frame in moves
        ]


def _points(states: Tensor, count: int) -> Tensor:
    return states[:, : 2 * count].reshape(len(states), count, 2)


def _fitting_loss(stage: StageTwin, answer: Answer, truths: Tensor, labelled: Tensor, scheme: Scheme) -> Tensor:
    real = len(labelled)
    states, truths, count = answer.state[:real], truths[:real], stage.count
    true_points = _points(truths, count)
    loss = losses.point_loss(_points(states, count), true_points, labelled, scheme, knee=0.02 + stage.reach)
    loss = loss + 0.5 * losses.parameter_loss(states[:, 2 * count :], truths[:, 2 * count :])
    unaided = (answer.local_points[:real] - true_points[:, stage.sites.landmarks]).norm(dim=2) * labelled[
        :, stage.sites.landmarks
    ]
    return loss.mean() + 0.25 * torch.log1p(unaided / (0.01 + stage.reach)).mean()


def _verdict_loss(answer: Answer, truths: Tensor, batch: Sequence[Example], real: int) -> Tensor:
    seen = np.array([np.concatenate([each.uncovered, each.facing]) for each in batch[:real]], np.float32)
    count = seen.shape[1] // 2
    good = losses.chance_of_good_fit(_points(answer.state, count), _points(truths, count))
    seeing = losses.binary_loss(answer.verdicts[:real, :-1], torch.from_numpy(seen)).mean()
    return 0.5 * seeing + 0.15 * losses.binary_loss(answer.verdicts[:, -1], good)


def _disagreement(states: Tensor, frames: Sequence[Placement]) -> Tensor:
    """The mean distance between the two answers for each repeated face, as a share of the face."""
    centres, axes = torch.tensor(frames, dtype=torch.complex64).T[..., None]
    points = centres + axes * torch.view_as_complex(states.reshape(len(states), -1, 2).contiguous())
    return ((points[:_REPEATED] - points[-_REPEATED:]) / axes[:_REPEATED]).abs().clamp(max=0.02).mean()


def train(faces: TrainingFaces, run: Training) -> DeepCascade:
    base = load_aligner(run.start_from) if run.start_from else None
    if base is not None and not isinstance(base, DeepCascade):
        raise FacefitError(f"--from needs a deep-ccr model, such as default; {run.start_from} is not one")
    recipe = FINE_TUNING if base else DeepRecipe()
    steps, share = run.steps(faces, recipe.steps_per_face), run.synthesized_share(recipe.synthesized_share)
    recipe = replace(recipe, steps=steps, synthesized_share=share, seed=run.seed)
    return train_deep_cascade(*with_teacher(faces, run), base, recipe, run.progress, run.checkpoint)


def train_deep_cascade(
    faces: TrainingFaces,
    taught: Sequence[Subject],
    base: DeepCascade | None,
    recipe: DeepRecipe,
    progress: Progress = silent,
    checkpoint: Path | None = None,
) -> DeepCascade:
    """`taught` are further faces, labelled by a teacher. With a `base`, this fine-tunes it."""
    torch.manual_seed(recipe.seed)
    if base is None:
        twin = CascadeTwin(faces, taught, [design.sites(faces.shape) for design in recipe.stages], recipe).train()
    else:
        twin = _heir(base, faces, taught, recipe)
    optimise(
        twin, twin.loss, recipe.steps, seed=recipe.seed, progress=progress, checkpoint=checkpoint, rate=recipe.rate
    )
    cascade, decoys = twin.export(), find_decoys(faces.backgrounds, recipe.seed)
    held_out = len(decoys) // 6
    if held_out:
        faceness = learn_faceness(
            cascade, twin.examples, [*faces.training, *taught], decoys[held_out:], recipe.seed, progress
        )
        cascade = replace(cascade, faceness=faceness)
    elif base is not None:  # Fine-tuning moves the hidden layers little, so the parent's classifier still holds.
        cascade = replace(cascade, faceness=base.faceness)
    return replace(cascade, judge=calibrate(cascade.read, faces, recipe.seed, progress, decoys[:held_out]))


def _heir(base: DeepCascade, faces: TrainingFaces, taught: Sequence[Subject], recipe: DeepRecipe) -> CascadeTwin:
    if faces.shape.scheme == base.shape.scheme:  # Its stages have learned from where its own mean starts.
        faces = replace(faces, shape=base.shape)
    elif not base.shape.is_coupled:
        faces = replace(faces, shape=faces.shape.uncoupled())
    distances = nearest_points(base, faces)
    sites, parents = zip(
        *(inherited_sites(each, distances, each is base.stages[-1]) for each in base.stages), strict=True
    )
    twin = CascadeTwin(faces, taught, sites, recipe)
    for stage_twin, stage, own_parents in zip(twin.stages, base.stages, parents, strict=True):
        inherit(stage_twin, stage, base.shape, distances, own_parents)
    return twin.eval()
