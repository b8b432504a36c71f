"""Landmarks as the means of heatmaps, from one network that sees the whole face."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit, probability
from facefit.compute.kernel import Doubles, Floats, kernel
from facefit.detection.detector import VIEW as REFINER_VIEW
from facefit.detection.detector import Candidates, refine
from facefit.geometry import morphable
from facefit.geometry.fitting import misfit, refit
from facefit.geometry.morphable import NOD, RIGID, SHIFT_X, parameter_units, placed
from facefit.geometry.placement import Placement, Points
from facefit.geometry.shapes import ShapeModel
from facefit.imaging.pyramid import Pyramid, standardize
from facefit.imaging.window import Window
from facefit.layers.network import Network

VIEW, VIEW_FACE, STRIDE = 128, 92, 4
CELLS = (np.arange(0, VIEW, STRIDE) - (VIEW - STRIDE) / 2) / VIEW_FACE
"""The centres of a heatmap's rows or columns, in face coordinates."""

_HOPELESS_LOGIT = -4  # Of a good fit, under which a second look is a waste.
_NEGLIGIBLE_LOGIT = -12  # Below a heatmap's peak.


class _Look(NamedTuple):
    """What the network says of one view, in image pixels."""

    points: Points
    parameters: Doubles
    visibility: Doubles
    clues: Doubles
    """The network's own logit of a good fit, and the logs of the heatmaps' mean and median spread."""


@dataclass(frozen=True, eq=False)
class HeatmapModel:
    shape: ShapeModel
    locator: Network
    """The detector's refiner, which makes any box tight and upright."""
    framing: Points
    """The shift and the stretch from the locator's box to the tight box of this scheme's points."""
    network: Network
    """Gives a map for each landmark and one of what is not covered; and, for the whole face, the 3D
    parameters, which landmarks face the camera, and whether the fit is good."""
    fitted_share: float
    """How far the regressed parameters move towards those that fit the landmarks."""
    judge: Doubles
    """Weights on the evidence that give the log odds of a good fit."""

    def __post_init__(self) -> None:
        maps, whole = (self.network.layers[output - 1].channels for output in self.network.outputs)
        fits = maps > self.shape.count and whole > len(self.shape.mean_parameters) + self.shape.count
        fits &= self.network.output_sides(VIEW) == [len(CELLS), 1] and self.locator.output_sides(REFINER_VIEW) == [1]
        if not (fits and self.framing.shape == (2,) and self.judge.shape == (5,)):
            raise ValueError("the heatmap model's parts do not match")

    def fit_box(self, image: Pyramid, start: Placement) -> Fit:
        return self.read(image, start)[0]

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        return self._judged(self._look(image, self.shape.tight_frame_of(start.points), mirrored=False))[0]

    def read(self, image: Pyramid, start: Placement) -> tuple[Fit, Doubles]:
        """The fit from a box, and the evidence that its confidence rests on.

        A second look, framed by the first and in a mirror, errs differently, so the two are averaged.
        """
        look = self._look(image, self.locate(image, start), mirrored=False)
        if self.shape.scheme.mirror and look.clues[0] > _HOPELESS_LOGIT:
            other = self._look(image, self.shape.tight_frame_of(look.points), mirrored=True)
            change = np.zeros(len(look.parameters))
            change[:RIGID] = (other.parameters - look.parameters)[:RIGID]
            change[NOD:SHIFT_X] = (change[NOD:SHIFT_X] + np.pi) % (2 * np.pi) - np.pi
            other = other._replace(parameters=look.parameters + change)
            look = _Look._make((one + two) / 2 for one, two in zip(look, other, strict=True))
        return self._judged(look)

    def locate(self, image: Pyramid, start: Placement) -> Placement:
        found = Candidates(np.array([start.centre]), np.array([start.axis]), np.zeros(1))
        for _ in range(2):
            found = refine(self.locator, image, found)
        return Placement(found.centres[0], found.axes[0]).moved(*self.framing)

    def _look(self, image: Pyramid, frame: Placement, mirrored: bool) -> _Look:
        view = Window(Placement(frame.centre, frame.axis / VIEW_FACE), mirrored).render(image, VIEW)
        maps, answers = self.network(standardize(view)[None, ..., None])
        count, size, whole = self.shape.count, len(self.shape.mean_parameters), answers.ravel().astype(np.float64)
        points, spreads, uncovered = _read_maps(maps[0], count)
        visibility = (1 + np.tanh(uncovered / 2)) * (1 + np.tanh(whole[size : size + count] / 2)) / 4
        parameters = self.shape.mean_parameters + whole[:size] * parameter_units(size)
        if mirrored:
            twins = list(self.shape.scheme.mirror)
            points, visibility = -points[twins].conj(), visibility[twins]
            parameters = morphable.mirrored(parameters, np.zeros(size - RIGID)) if size else parameters
        clues = np.array([whole[size + count], math.log(spreads.mean()), math.log(np.sort(spreads)[count // 2])])
        return _Look(frame.to_image(points), placed(parameters, frame) if size else parameters, visibility, clues)

    def _judged(self, look: _Look) -> tuple[Fit, Doubles]:
        parameters, strain = None, 1.0
        if self.shape.is_coupled and (face_model := self.shape.face_model):
            fitted = refit(face_model, look.parameters, look.points, steps=3)
            parameters = look.parameters + self.fitted_share * (fitted - look.parameters)
            strain = misfit(face_model, fitted, look.points)
        evidence = np.array([1, *look.clues, math.log(strain)])
        return Fit(look.points, parameters, probability(float(self.judge @ evidence)), look.visibility), evidence


@kernel
def _read_maps(maps: Floats, count: int) -> tuple[Points, Doubles, Doubles]:
    """Under each landmark's softmax: the mean position, its spread, and the mean of the map after theirs."""
    peaks, sums = maps[0, 0, :count].copy(), np.zeros((5, count))
    for row in range(len(CELLS)):
        for column in range(len(CELLS)):
            for index in range(count):
                peaks[index] = max(peaks[index], maps[row, column, index])
    for row in range(len(CELLS)):
        for column in range(len(CELLS)):
            x, y = CELLS[column], CELLS[row]
            values = 1.0, x, y, x * x + y * y, np.float64(maps[row, column, count])
            for index in range(count):
                logit = maps[row, column, index] - peaks[index]
                if logit > _NEGLIGIBLE_LOGIT:
                    for which in range(5):
                        sums[which, index] += math.exp(logit) * values[which]
    points, spreads, uncovered = np.empty(count, np.complex128), np.empty(count), np.empty(count)
    for index in range(count):
        share = 1 / sums[0, index]
        x, y = sums[1, index] * share, sums[2, index] * share
        points[index], uncovered[index] = complex(x, y), sums[4, index] * share
        spreads[index] = math.sqrt(max(sums[3, index] * share - x * x - y * y, 1e-8))
    return points, spreads, uncovered
