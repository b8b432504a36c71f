"""The head mesh, reduced from the ICT Face Model."""

from dataclasses import dataclass

import numpy as np

from facefit.morphable.model import MorphableModel
from facefit.runtime.kernel import Array, Doubles

_BEND_REACH = 40.0  # Millimetres.


@dataclass(frozen=True, eq=False)
class HeadMesh:
    """The face from the hairline to under the chin, closed over the eyes and mouth."""

    model: MorphableModel
    triangles: Array
    symmetry: Array
    """For each component, 1 if it is the same in a mirror and -1 if it is reversed."""
    identity_share: Doubles
    """For each component, the share of its variance that is due to identity and not to expression."""


def bent(vertices: Doubles, landmarks: Doubles, moves: Doubles, slack: float) -> Doubles:
    """Smoothly move a mesh, so that its (N, 3) landmarks make (N, 3) moves: exactly, if there is no `slack`."""

    def closeness(points: Doubles) -> Doubles:
        squares = (points**2).sum(1)[:, None] + (landmarks**2).sum(1) - 2 * points @ landmarks.T
        # Wendland's function, which is 0 beyond its reach and stays solvable for landmarks that nearly touch.
        distances = np.sqrt(squares.clip(0, _BEND_REACH**2)) / _BEND_REACH
        return np.asarray((1 - distances) ** 2)

    return np.asarray(
        vertices + closeness(vertices) @ np.linalg.solve(closeness(landmarks) + slack * np.eye(len(moves)), moves)
    )
