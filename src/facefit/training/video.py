"""Synthesized clips for the learned video methods, and training the policy on them."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import optimize, special

from facefit.alignment.aligner import Aligner, Fit
from facefit.datasets.dataset import Dataset, is_validation
from facefit.geometry.similarity import Points, Similarity, mean_distance
from facefit.imaging.picture import Picture
from facefit.imaging.pyramid import Pyramid
from facefit.io.images import read_pyramid
from facefit.pipeline.finder import FaceFinder
from facefit.runtime.kernel import Doubles
from facefit.runtime.progress import progress
from facefit.synthesis.clips import random_clip
from facefit.synthesis.subjects import Subject
from facefit.tracking.policy import Action, Policy, first_stage, take
from facefit.tracking.starts import TrackContext

FRAMES = 32

_PLAIN, _LEAST_FACE = 0.93, 60  # A confidence and a mean visibility; and pixels.
_LOST = 0.12  # In faces. A fit that is further off starts again, as the tracker's detector would make it.
# The reward is minus the error in percent of the face, less this for each action's time in fits from a shape.
_COSTS = 0.06 * np.array([0.5, 1.5, 6.0])
_ROUNDS, _CLIPS_IN_A_ROUND, _EXPLORING = 3, 120, 0.1
_PENALTY = 1e-4


class Followed(NamedTuple):
    fit: Fit
    truth: Points


def clip_subjects(dataset: Dataset, aligner: Aligner) -> list[Subject]:
    """The training faces that are plain to see, with the aligner's own fit as their truth: what it would say of a
    clean, still picture. So what is learned is what video adds, and not how one set's labellers differ."""
    subjects = []
    for face in (each for each in dataset.faces if not is_validation(each.image)):
        image = read_pyramid(face.image)
        fit = aligner.fit_box(image, Similarity.around(face.points, 0))
        is_plain = fit.confidence > _PLAIN and fit.visibility is not None and fit.visibility.mean() > _PLAIN
        if is_plain and aligner.shape.frame_of(fit.points).size > _LEAST_FACE:
            subjects.append(Subject.of_fit(image, fit))
    return subjects


def followed_clips(
    finder: FaceFinder,
    subjects: Sequence[Subject],
    textures: Sequence[Pyramid],
    count: int,
    rng: Generator,
    strategy: Callable[[TrackContext, Points], Fit],
) -> Iterator[list[Followed]]:
    """Each frame's fit, by a strategy that is also told the truth."""
    aligner = finder.aligner
    for _ in progress(range(count), "Clips"):
        clip: list[Followed] = []
        before, shift, memory = None, 0j, dict[str, object]()
        for image, truth in random_clip(subjects[int(rng.integers(len(subjects)))], FRAMES, rng, textures):
            box = aligner.shape.frame_of(clip[-1].fit.points if clip else truth)
            if before is None or mean_distance(clip[-1].fit.points, clip[-1].truth) > _LOST * box.size:
                fit, shift = aligner.fit_box(image, aligner.shape.tight_frame_of(truth)), 0j
            else:
                near = partial(finder.detector.detect_near, Picture.of_gray(image))
                fit = strategy(
                    TrackContext(aligner, image, before, clip[-1].fit, box, shift, list, near, memory), truth
                )
                shift = complex((fit.points - clip[-1].fit.points).mean())
            clip.append(Followed(fit, truth))
            before = image
        yield clip


def train_policy(finder: FaceFinder, subjects: Sequence[Subject], textures: Sequence[Pyramid], seed: int = 0) -> Policy:
    """By the policy gradient. Every action is tried in every state, so the gradient is exact for the states met."""
    rng, states, rewards = np.random.default_rng(seed), [], []
    weights: Doubles | None = None

    def explore(context: TrackContext, truth: Points) -> Fit:
        first, features = first_stage(context)
        fits = [take(action, first, context._replace(memory={})) for action in Action]
        errors = np.minimum([mean_distance(fit.points, truth) / context.box_before.size for fit in fits], _LOST)
        states.append(features)
        rewards.append(-100 * errors - _COSTS)
        if weights is None or rng.random() < _EXPLORING:
            return take(Action(int(rng.choice(len(Action), p=[0.6, 0.35, 0.05]))), first, context)
        return take(Action(int((features @ weights).argmax())), first, context)

    for _ in range(_ROUNDS):
        for _ in followed_clips(finder, subjects, textures, _CLIPS_IN_A_ROUND, rng, explore):
            pass
        weights = _best_weights(np.array(states), np.array(rewards))
    assert weights is not None
    return Policy(weights)


def _best_weights(states: Doubles, rewards: Doubles) -> Doubles:
    def loss(flat: Doubles) -> tuple[float, Doubles]:
        chances = special.softmax(states @ flat.reshape(-1, len(Action)), axis=1)
        expected = (chances * rewards).sum(1, keepdims=True)
        gradient = states.T @ (chances * (rewards - expected)) / len(states)
        return _PENALTY * flat @ flat / 2 - expected.mean(), _PENALTY * flat - gradient.ravel()

    found = optimize.minimize(loss, np.zeros(states.shape[1] * len(Action)), jac=True, method="L-BFGS-B")
    return np.asarray(found.x.reshape(-1, len(Action)))
