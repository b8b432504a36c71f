"""Landmarks as the means of heatmaps, from one network that sees the whole face."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from facefit.alignment.aligner import Fit
from facefit.alignment.shape_model import ShapeModel
from facefit.detection.candidates import Candidates
from facefit.detection.refinement import Refiner
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid, standardize
from facefit.imaging.window import Window
from facefit.morphable.fitting import refine_parameters, reprojection_error
from facefit.morphable.model import RIGID, change_between, mirrored_parameters, parameter_units, transformed
from facefit.runtime.kernel import Doubles, Floats, kernel
from facefit.runtime.layers.network import Network
from facefit.runtime.odds import probabilities, probability

VIEW, VIEW_FACE, STRIDE = 128, 92, 4
CELLS = (np.arange(0, VIEW, STRIDE) - (VIEW - STRIDE) / 2) / VIEW_FACE
"""The centres of a heatmap's rows or columns, in face coordinates."""

_HOPELESS_LOGIT = -4  # Of a good fit, under which a second pass is a waste.
_NEGLIGIBLE_LOGIT = -12  # Below a heatmap's peak.


class _Pass(NamedTuple):
    """What the network says of one view, in image pixels."""

    points: Points
    parameters: Doubles
    visibility: Doubles
    own_logit: float
    """Of a good fit."""
    log_spreads: Doubles
    """Of the heatmaps: the mean's and the median's."""


class PooledLayout(NamedTuple):
    """Where each part of the network's outputs for the whole face stands."""

    parameters: slice
    facing: slice
    good_fit: int

    @classmethod
    def of(cls, shape: ShapeModel) -> PooledLayout:
        size = len(shape.mean_parameters)
        return cls(slice(size), slice(size, size + shape.count), size + shape.count)


@dataclass(frozen=True, eq=False)
class HeatmapModel:
    shape: ShapeModel
    locator: Refiner
    """The detector's refiner, which makes any box tight and upright."""
    framing: Points
    """The shift and the stretch from the locator's box to the tight box of this scheme's points."""
    network: Network
    """Gives a map for each landmark and one of what is not covered; and, for the whole face, the 3D
    parameters, which landmarks face the camera, and whether the fit is good."""
    fitted_share: float
    """How far the regressed parameters move towards those that fit the landmarks."""
    confidence_head: Doubles
    """From a 1, a pass's own logit and log spreads, and the log reprojection error, to the log odds of a good fit."""

    def __post_init__(self) -> None:
        maps, outputs = (self.network.layers[output - 1].channels for output in self.network.outputs)
        fits = maps > self.shape.count and outputs > PooledLayout.of(self.shape).good_fit
        fits &= self.network.output_sides(VIEW) == [len(CELLS), 1]
        if not (fits and self.framing.shape == (2,) and self.confidence_head.shape == (5,)):
            raise ValueError("the heatmap model's parts do not match")

    def fit_box(self, image: Pyramid, start: Similarity) -> Fit:
        return self.read(image, start)[0]

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        return self._with_confidence(self._pass(image, self.shape.tight_frame_of(start.points), mirrored=False))[0]

    def read(self, image: Pyramid, start: Similarity) -> tuple[Fit, Doubles]:
        """The fit from a box, and its confidence features.

        A second pass, framed by the first and in a mirror, errs differently, so the two are averaged.
        """
        result = self._pass(image, self.locate(image, start), mirrored=False)
        if self.shape.scheme.mirror and result.own_logit > _HOPELESS_LOGIT:
            other = self._pass(image, self.shape.tight_frame_of(result.points), mirrored=True)
            change = change_between(result.parameters, other.parameters)
            change[RIGID:] = 0  # A mirrored pass says nothing of the deformation.
            other = other._replace(parameters=result.parameters + change)
            pairs: Any = zip(result, other, strict=True)
            result = _Pass._make((one + two) / 2 for one, two in pairs)
        return self._with_confidence(result)

    def locate(self, image: Pyramid, start: Similarity) -> Similarity:
        found = Candidates.of([start])
        for _ in range(2):
            found = self.locator(image, found)
        return found.boxes[0].moved(*self.framing)

    def _pass(self, image: Pyramid, frame: Similarity, mirrored: bool) -> _Pass:
        view = Window(Similarity(frame.centre, frame.axis / VIEW_FACE), mirrored).render(image, VIEW)
        maps, pooled = self.network(standardize(view)[None, ..., None])
        count, size, outputs = self.shape.count, len(self.shape.mean_parameters), pooled.ravel().astype(np.float64)
        layout, (points, spreads, uncovered) = PooledLayout.of(self.shape), _read_maps(maps[0], count)
        visibility = probabilities(uncovered) * probabilities(outputs[layout.facing])
        parameters = self.shape.mean_parameters + outputs[layout.parameters] * parameter_units(size)
        if mirrored:
            mirror = list(self.shape.scheme.mirror)
            points, visibility = -points[mirror].conj(), visibility[mirror]
            parameters = mirrored_parameters(parameters, np.zeros(size - RIGID)) if size else parameters
        log_spreads = np.log([spreads.mean(), np.sort(spreads)[count // 2]])
        parameters = transformed(parameters, frame) if size else parameters
        return _Pass(frame.to_image(points), parameters, visibility, outputs[layout.good_fit], log_spreads)

    def _with_confidence(self, result: _Pass) -> tuple[Fit, Doubles]:
        parameters, error = None, 1.0
        if self.shape.is_coupled and (face_model := self.shape.face_model):
            fitted = refine_parameters(face_model, result.parameters, result.points, steps=3)
            parameters = result.parameters + self.fitted_share * (fitted - result.parameters)
            error = reprojection_error(face_model.table, fitted, result.points)
        features = np.array([1, result.own_logit, *result.log_spreads, math.log(error)])
        confidence = probability(float(self.confidence_head @ features))
        return Fit(result.points, parameters, confidence, result.visibility), features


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
