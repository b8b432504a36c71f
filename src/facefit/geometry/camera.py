"""The pinhole camera."""

import math
from dataclasses import dataclass
from functools import lru_cache

from facefit.errors import FacefitError


@dataclass(frozen=True)
class Camera:
    """Focal lengths and principal point, in pixels of the upright image."""

    fx: float
    """The focal length across."""
    fy: float
    """The focal length down."""
    cx: float
    """The principal point's x, from the centre of the first pixel."""
    cy: float
    """Its y."""

    def __post_init__(self) -> None:
        if not (0 < self.fx < math.inf and 0 < self.fy < math.inf and math.isfinite(self.cx + self.cy)):
            raise FacefitError(f"a camera needs finite numbers and positive focal lengths, not {self}")

    @classmethod
    def from_fov(cls, degrees: float, width: int, height: int) -> Camera:
        """Square pixels and a centred lens, from the horizontal field of view."""
        focal = width / 2 / math.tan(math.radians(FieldOfView(degrees).degrees) / 2)
        return cls(focal, focal, (width - 1) / 2, (height - 1) / 2)

    @classmethod
    @lru_cache(maxsize=1)
    def assumed(cls, width: int, height: int) -> Camera:
        """OpenFace's guess for an unknown camera."""
        focal = (500 * width / 640 + 500 * height / 480) / 2
        return cls(focal, focal, width / 2, height / 2)


@dataclass(frozen=True)
class FieldOfView:
    """A camera known only by its horizontal field of view, for images of any size."""

    degrees: float

    def __post_init__(self) -> None:
        if not 0 < self.degrees < 180:
            raise FacefitError(f"the field of view must be between 0 and 180 degrees, not {self.degrees}")


def camera_from(camera: Camera | FieldOfView | None, fov: float | None) -> Camera | FieldOfView | None:
    if camera is not None and fov is not None:
        raise FacefitError("give `camera` or `fov`, not both")
    return camera if fov is None else FieldOfView(fov)
