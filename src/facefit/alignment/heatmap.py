"""Landmarks as the means of heatmaps, from one network that sees the whole face."""

from dataclasses import dataclass

import numpy as np

from facefit.alignment.aligner import Fit, probability
from facefit.compute.kernel import Doubles, Floats
from facefit.detection.detector import Candidates, refine
from facefit.geometry.fitting import misfit, refit
from facefit.geometry.morphable import placed
from facefit.geometry.placement import Placement, Points
from facefit.geometry.shapes import ShapeModel
from facefit.imaging.pyramid import Pyramid, standardize
from facefit.layers.network import Network

VIEW, VIEW_FACE, STRIDE = 128, 92, 4
CELLS = (np.arange(0, VIEW, STRIDE) - (VIEW - STRIDE) / 2) / VIEW_FACE
"""The centres of a heatmap's rows or columns, in face coordinates."""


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

    def fit_box(self, image: Pyramid, start: Placement) -> Fit:
        return self.read(image, self.locate(image, start))[0]

    def fit_shape(self, image: Pyramid, start: Fit) -> Fit:
        return self.read(image, self.shape.tight_frame_of(start.points))[0]

    def locate(self, image: Pyramid, start: Placement) -> Placement:
        found = Candidates(np.array([start.centre]), np.array([start.axis]), np.zeros(1))
        for _ in range(3):
            found = refine(self.locator, image, found)
        return Placement(found.centres[0], found.axes[0]).moved(*self.framing)

    def read(self, image: Pyramid, frame: Placement) -> tuple[Fit, Doubles]:
        """The fit within an upright, tight frame, and the evidence that its confidence rests on."""
        maps, whole = self.network(standardize(image.view(frame, VIEW, VIEW_FACE))[None, ..., None])
        count, size = self.shape.count, len(self.shape.mean_parameters)
        local, spreads, uncovered = _read_maps(maps[0], count)
        points, whole = frame.to_image(local), whole.ravel()

        parameters, strain = None, 1.0
        if self.shape.is_coupled and (face_model := self.shape.face_model):
            regressed = placed(self.shape.mean_parameters + whole[:size] * parameter_units(size), frame)
            fitted = refit(face_model, regressed, points, steps=3)
            parameters, strain = (
                regressed + self.fitted_share * (fitted - regressed),
                misfit(face_model, fitted, points),
            )
        facing = whole[size : size + count]
        visibility = (1 + np.tanh(uncovered / 2)) * (1 + np.tanh(facing / 2)) / 4
        doubts = np.array([spreads.mean(), np.median(spreads), strain])
        evidence = np.array([1, whole[size + count], *np.log(doubts)])
        return Fit(
            points, parameters, probability(float(self.judge @ evidence)), visibility.astype(np.float64)
        ), evidence


def parameter_units(count: int) -> Floats:
    """What a network's output of 1 stands for in each 3D parameter, in face coordinates."""
    return np.array([0.1, 0.1, 0.3, 0.6, 0.2, 0.1, 0.1] + [1.0] * (count - 7), np.float32)[:count]


def _read_maps(maps: Floats, count: int) -> tuple[Points, Floats, Floats]:
    """Under each landmark's softmax: the mean position, its spread, and the mean of the last map."""
    logits = maps[..., :count]
    weights = np.exp(np.maximum(logits - logits.max((0, 1)), -30))
    weights /= weights.sum((0, 1))
    by_column, by_row = weights.sum(0), weights.sum(1)
    x, y = CELLS @ by_column, CELLS @ by_row
    variances = CELLS**2 @ (by_column + by_row) - x * x - y * y
    return x + 1j * y, np.sqrt(np.maximum(variances, 1e-8)), np.einsum("yx,yxk->k", maps[..., count], weights)
