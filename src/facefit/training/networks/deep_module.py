"""The whole deep cascade as a PyTorch module. All stages learn at once, each from what the one before really leaves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from facefit.alignment.coupled.deep import CONFIDENCE_FEATURES, STAGES_FROM_A_SHAPE, DeepCascade
from facefit.alignment.features.patches import PatchCentres
from facefit.geometry.similarity import Similarity
from facefit.morphable.model import PITCH, RIGID, ROLL
from facefit.synthesis.subjects import PoseRange, Subject
from facefit.synthesis.views import Augmentation
from facefit.training.confidence import as_negative
from facefit.training.coupling_rates import best_coupling_rates
from facefit.training.examples import Example, Examples
from facefit.training.faces import TrainingFaces, random_start
from facefit.training.networks.batched import BatchedShapeModel, Frames, Shapes
from facefit.training.networks.deep_losses import Attempt, consistency_loss, fitting_loss, quality_loss
from facefit.training.networks.deep_recipe import DeepRecipe
from facefit.training.networks.deep_stage import StageModule
from facefit.training.networks.losses import weighted_mean
from facefit.training.networks.pictures import STARTS, Pictures, ReplayBuffer, joined, taken
from facefit.training.networks.symmetry import symmetries
from facefit.training.networks.warps import read_patches
from facefit.training.pool import SubjectPool

_NEGATIVE_SHARE = 0.07
_REPEATED_SHARE = 0.12  # The last stage sees these twice, under other noise and starts, to learn to agree with itself.
# These are kept for some steps and started from their last fit, as in video, to unlearn drift.
_FOLLOWED_SHARE, _FOLLOWED_STEPS = 0.02, 7


class CascadeModule(nn.Module):
    def __init__(
        self,
        faces: TrainingFaces,
        pseudo_labelled: Sequence[Subject],
        patches: Sequence[PatchCentres],
        recipe: DeepRecipe,
    ) -> None:
        super().__init__()
        self.faces, self.recipe = faces, recipe
        self.subjects = SubjectPool.of(faces.training, pseudo_labelled, recipe.pseudo_labelled_share)
        shares = {"blinking_share": recipe.blinking_share, "small_share": recipe.small_share}
        self.examples = Examples(faces, recipe.synthesized_share, PoseRange(), recipe.augmentation, **shares)
        self.buffer = ReplayBuffer(recipe.kept_batches)
        self.followed: tuple[Pictures, Shapes] | None = None
        self.shape = shape = faces.shape
        self.geometry = BatchedShapeModel(shape)
        self.stages = [
            StageModule(own, design.layers, design.reach, shape.mean_state, shape.count, design is recipe.stages[-1])
            for design, own in zip(recipe.stages, patches, strict=True)
        ]
        self.registered = nn.ModuleList(self.stages)
        self.symmetries = nn.ModuleList()

    def tie_mirrored_stages(self) -> None:
        for stage in self.stages:
            if stage.patches.scales.min() < 0:
                self.symmetries.extend(symmetries(stage, self.shape))

    def _symmetrise(self) -> None:
        for symmetry in self.symmetries:
            symmetry()

    def draw(self, rng: Generator) -> Pictures:
        examples = [self.examples.of(self.subjects.draw(rng), rng) for _ in range(self.recipe.new_pictures)]
        backgrounds = self.faces.backgrounds
        examples = [
            as_negative(each, rng, backgrounds) if rng.random() < _NEGATIVE_SHARE else each for each in examples
        ]
        return Pictures.of(examples, [self._starts(each, rng) for each in examples])

    def _starts(self, example: Example, rng: Generator) -> list[Similarity]:
        """Its own start may be the dataset's kind of box, and a negative's is what makes it one."""
        others = 0 if example.is_negative else STARTS - 2
        return [example.start] * (STARTS - others) + [
            random_start(rng, example.points, self.shape) for _ in range(others)
        ]

    def loss(self, new: Pictures) -> Tensor:
        self._symmetrise()
        size, pictures = self.recipe.batch, self.buffer.filled_up(new, self.recipe.batch)
        shapes, terms = self.geometry.mean_faces(pictures.random_starts()), []
        for stage in self.stages:
            if stage is self.stages[-STAGES_FROM_A_SHAPE]:
                pictures, shapes = self._as_in_video(pictures, shapes)
            repeats = round(_REPEATED_SHARE * size) + 1 if stage is self.stages[-1] else 0
            if repeats:
                pictures, shapes = self._with_repeats(pictures, shapes, repeats)
            attempt = self.attempt(stage, pictures, shapes, noisy=repeats)
            terms.append(fitting_loss(stage, attempt, self.shape.scheme))
            shapes = self.after(attempt, self.recipe.coupling)
        # The followed faces stand first, and the oldest first of all. The new ones after them join.
        joining = max(round(_FOLLOWED_SHARE * size), 1)
        end = len(shapes.points) - repeats - size + joining
        followed = slice(max(end - _FOLLOWED_STEPS * joining, 0), end)
        self.followed = taken(pictures, followed), taken(shapes, followed)
        return sum(terms, quality_loss(attempt) + 8 * consistency_loss(attempt, repeats))

    def registration_loss(self, pairs: Pictures) -> Tensor:
        """How far the fits' moves from the first half of some pictures to the second are from the optical flow's."""
        shapes = self._shaken(self.geometry.relaxed(pairs.truth), 0.2)
        for stage in self.stages[-STAGES_FROM_A_SHAPE:]:
            attempt = self.attempt(stage, pairs, shapes)
            shapes = self.after(attempt, self.recipe.coupling)
        before, after = (torch.view_as_complex(attempt.points.contiguous()) - attempt.truth.points).chunk(2)
        return weighted_mean((after - before).abs(), pairs.labelled.chunk(2)[0])

    def attempt(self, stage: StageModule, pictures: Pictures, shapes: Shapes, noisy: int = 0) -> Attempt:
        """The last `noisy` faces' patches get noise."""
        frames = self.geometry.frames_of(shapes.points)
        patches = read_patches(pictures, frames.axes, shapes.points, stage.served, stage.scales, stage.patches.side)
        if noisy:
            patches[-noisy:] += 0.08 * torch.randn_like(patches[-noisy:])
        to_face = frames.inverse()
        states = shapes.transformed(to_face).states()
        return Attempt(pictures, frames, states, pictures.truth.transformed(to_face), stage(patches, states))

    def after(self, attempt: Attempt, rates: tuple[float, float]) -> Shapes:
        shapes = Shapes.of_states(attempt.output.state.detach(), self.shape.count)
        return self.geometry.coupled(shapes.transformed(attempt.frames), *rates)

    def _as_in_video(self, pictures: Pictures, shapes: Shapes) -> tuple[Pictures, Shapes]:
        """The stages that video runs also start from shapes that have moved, and from their own earlier fits."""
        chosen, amounts = torch.rand(2, len(shapes.points), 1, device=shapes.points.device)
        amounts = 1.2 * amounts * (chosen < 0.3)
        if self.followed:
            earlier, fits = self.followed
            amounts = torch.cat([torch.rand_like(fits.points.real[:, :1]) ** 2, amounts])
            pictures, shapes = joined(earlier, pictures), joined(self.geometry.relaxed(fits), shapes)
        return pictures, self._shaken(shapes, amounts)

    def _with_repeats(self, pictures: Pictures, shapes: Shapes, count: int) -> tuple[Pictures, Shapes]:
        """The first faces again, which teach only consistency."""
        again, starts = taken(pictures, slice(count)), taken(shapes, slice(count))
        again = again._replace(has_face=torch.zeros_like(again.has_face))
        return joined(pictures, again), joined(shapes, self._shaken(starts, 0.2))

    def _shaken(self, shapes: Shapes, amounts: Tensor | float) -> Shapes:
        """The faces as they might have been a video frame ago: moved, turned, and with another expression."""
        (points, parameters), frames = shapes, self.geometry.frames_of(shapes.points)

        def noise(like: Tensor) -> Tensor:
            """A complex one has unit spread in each part."""
            return amounts * torch.randn_like(like) * (2**0.5 if like.is_complex() else 1)

        points = points + 0.006 * frames.axes * noise(points)
        if self.shape.is_coupled:
            changes, changed = noise(parameters), parameters.clone()
            changed[:, PITCH:ROLL] += 0.06 * changes[:, PITCH:ROLL]
            changed[:, RIGID:] += 0.35 * changes[:, RIGID:]
            points, parameters = (
                points + self.geometry.project(changed)[0] - self.geometry.project(parameters)[0],
                changed,
            )
        stretch = noise(frames.axes)
        stretch = torch.polar(torch.exp(0.025 * stretch.real), np.radians(2.5) * stretch.imag)
        centres = frames.to_image(0.035 * noise(frames.axes))
        return Shapes(points, parameters).transformed(Frames(centres - stretch * frames.centres, stretch))

    @torch.no_grad()
    def export(self, seed: int) -> DeepCascade:
        """With each stage's coupling rates chosen on validation faces, as the stages before leave them."""
        self._symmetrise()
        plain = replace(self.examples, augmentation=Augmentation(0, 0), small_share=0)
        stream = plain.stream(self.faces.validation, np.random.default_rng(seed), starts=1)
        held_out = list(islice(stream, min(6 * len(self.faces.validation), 1000)))
        pictures, stages = Pictures.of(held_out, [[each.start] for each in held_out]), []
        shapes = self.geometry.mean_faces(pictures.random_starts())
        for stage in self.stages:
            attempt, rates = self.attempt(stage, pictures, shapes), self.recipe.coupling
            if self.shape.is_coupled and any(rates):
                states, updated, truth = (
                    attempt.states.numpy(),
                    attempt.output.state.numpy(),
                    attempt.truth.states().numpy(),
                )
                rates = best_coupling_rates(self.shape, states, list(updated - states), truth - states)
            stages.append(stage.export(*rates))
            shapes = self.after(attempt, rates)
        return DeepCascade(
            self.shape, tuple(stages), confidence_head=np.zeros(CONFIDENCE_FEATURES), estimates_errors=True
        )
