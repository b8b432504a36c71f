"""Sparse optical flow (Lucas and Kanade)."""

import numpy as np

from facefit.geometry.similarity import Points
from facefit.imaging.pyramid import Pyramid, sample

_PATCH = (np.arange(-5, 6) + 1j * np.arange(-5, 6)[:, None]).ravel()
_STEPS, _DAMPING = 6, 30.0


def flow(first: Pyramid, second: Pyramid, points: Points, guesses: Points, step: float) -> Points:
    """Where some points of one image are in another, from guesses. Patches have pixels `step` apart."""
    patches = points[:, None] + step * _PATCH
    template = sample(first, patches, step)
    gradients = np.stack(
        [sample(first, patches + way, step) - sample(first, patches - way, step) for way in (step / 2, 0.5j * step)], 1
    )
    gradients -= gradients.mean(2, keepdims=True)  # So that a change of brightness is no movement.
    solver = np.linalg.solve(gradients @ gradients.mT + _DAMPING * np.eye(2), gradients)
    for _ in range(_STEPS):
        right, down = (solver @ (template - sample(second, guesses[:, None] + step * _PATCH, step))[..., None])[
            ..., 0
        ].T
        guesses = guesses + step * (right + 1j * down)
    return guesses
