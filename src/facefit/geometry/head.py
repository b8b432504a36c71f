"""The head mesh, reduced from the ICT Face Model."""

from dataclasses import dataclass

from facefit.compute.kernel import Array, Doubles
from facefit.geometry.morphable import MorphableModel


@dataclass(frozen=True, eq=False)
class HeadMesh:
    """The face from the hairline to under the chin, closed over the eyes and mouth."""

    model: MorphableModel
    triangles: Array
    flip: Array
    """For each component, 1 if it is the same in a mirror and -1 if it is reversed."""
    constancy: Doubles
    """For each component, the share of its variance that is due to identity and not to expression."""
