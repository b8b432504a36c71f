"""Labelled faces held in memory, from which any number of posed views can be drawn."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.random import Generator

from facefit.compute.kernel import Array, Doubles, Floats
from facefit.geometry.morphable import NOD, TURN
from facefit.geometry.placement import Placement, Points
from facefit.geometry.schemes import Scheme
from facefit.imaging.pyramid import Pyramid, sample
from facefit.imaging.window import Window
from facefit.io.images import read_pyramid
from facefit.io.labels import LabelledFace
from facefit.loading import bundled_head
from facefit.synthesis.profiling import MeshedPhoto, Turned

_LARGEST_FACE = 200  # Pixels. No model looks closer, so larger faces are stored shrunk.
_CONTEXT = 3.0  # Face sizes kept around a face.


@dataclass(frozen=True)
class PoseRange:
    """The angles, in degrees, to which faces are turned."""

    yaw: float = 90
    pitch: float = 40

    def draw(self, rng: Generator, parameters: Doubles) -> tuple[float, float]:
        """A new nod and turn, in radians.

        A head is only turned further the way that it faces, which shows no skin that the photo hides.
        Steep nods go with small turns: the two together leave too little of the photo in view.
        """
        nod, turn = np.degrees(parameters[[NOD, TURN]])
        side = np.sign(turn) if abs(turn) > 6 else rng.choice([-1, 1])
        new_turn = side * rng.uniform(min(side * turn, self.yaw), self.yaw) if abs(turn) < self.yaw else turn
        reach = self.pitch * (1 - 0.5 * abs(new_turn - turn) / 90)
        new_nod = np.clip(nod + rng.triangular(-1, 0, 1) * 1.2 * reach, -max(self.pitch, -nod), max(self.pitch, nod))
        return float(np.radians(new_nod)), float(np.radians(new_turn))


@dataclass(frozen=True, eq=False)
class Subject:
    """A face, as photographed or turned, with its labels in the photo's pixels."""

    image: Pyramid
    points: Points
    scheme: Scheme
    labelled: Array
    """For each point, false if it is only a guess that stands in for a missing label."""
    box: Placement | None = None
    parameters: Doubles | None = None
    """Of the 3D model, if it fits."""
    turned: Turned | None = None

    @classmethod
    def load(cls, face: LabelledFace, points: Points, scheme: Scheme) -> "Subject":
        """Read a face, keeping no more of its photo than training can use. `points` has no NaN."""
        image, tight = read_pyramid(face.image), Placement.around(points, 0)
        labelled = ~np.isnan(face.points)
        box = None if face.box is None else Placement.of_box(face.box)
        if tight.size <= _LARGEST_FACE and image.height * image.width <= (_CONTEXT * tight.size) ** 2:
            return cls(image, points, scheme, labelled, box)
        step = max(1.0, tight.size / _LARGEST_FACE)
        half = round(_CONTEXT * tight.size / step / 2)
        window = Window(Placement(complex(np.round(tight.centre)), complex(step)), mirrored=False)
        crop = Pyramid.of(np.rint(window.render(image, 2 * half + 1)).astype(np.uint8))
        if box is not None:
            box = Placement((box.centre - window.frame.centre) / step + half * (1 + 1j), box.axis / step)
        return cls(crop, window.points(points) + half * (1 + 1j), scheme, labelled, box)

    def posed(self, rng: Generator, poses: PoseRange) -> "Subject":
        """The same face in a random pose, or unchanged unless the 3D model fits all its points."""
        if self.parameters is None or not self.scheme.is_ibug:
            return self
        turned = self._meshed.turned(*poses.draw(rng, self.parameters))
        return replace(self, points=turned.points, box=None, parameters=turned.parameters, turned=turned)

    @cached_property
    def _meshed(self) -> MeshedPhoto:
        assert self.parameters is not None
        return MeshedPhoto(bundled_head(), self.points, self.parameters)

    def render(self, window: Window, side: int) -> Floats:
        if self.turned is None:
            return window.render(self.image, side)
        canvas = window.frame.moved(-(side - 1) / 2 * (1 + 1j), 1)
        view = sample(self.image, self.turned.sources(canvas, side, side), canvas.size)
        return np.ascontiguousarray(view[:, ::-1]) if window.mirrored else view
