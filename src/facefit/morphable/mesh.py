"""The head mesh, reduced from the ICT Face Model."""

from dataclasses import dataclass

from facefit.morphable.model import MorphableModel
from facefit.runtime.kernel import Array, Doubles


@dataclass(frozen=True, eq=False)
class HeadMesh:
    """The face from the hairline to under the chin, closed over the eyes and mouth."""

    model: MorphableModel
    triangles: Array
    symmetry: Array
    """For each component, 1 if it is the same in a mirror and -1 if it is reversed."""
    identity_share: Doubles
    """For each component, the share of its variance that is due to identity and not to expression."""
