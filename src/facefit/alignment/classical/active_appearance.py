"""The active appearance model on dense gradient features, fitted inverse-compositionally.

A face's appearance is the histograms at a set of shape-indexed points: a grid over the whole mesh (holistic) or
a patch at each landmark (parts). Fitting lowers its distance from the span of the training faces'.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit.alignment.classical.cascade import Cascade, DistributionStage
from facefit.alignment.features.orientation_map import OrientationMap
from facefit.alignment.features.shape_indexed import ShapeIndexedPoints
from facefit.alignment.features.sift import ORIENTATIONS, DescriptorScale
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid
from facefit.runtime.kernel import Array, Floats

FITTINGS = ("alternating", "simultaneous", "project-out")

_MOST_STEPS = 12
_SETTLED, _TRUSTED = 0.02, 0.4  # The shortest and longest step, as a root mean square in cells.


@dataclass(frozen=True, eq=False)
class Template:
    """Where appearance is read, and how that follows the landmarks."""

    sample_points: ShapeIndexedPoints
    neighbours: Array
    """(2, 2, sample points): for x and for y, the one before and after each on its grid, or itself at an edge."""
    spacing: float
    stretches: Points
    """(2, points, points). These times a shape are a and b of the warp's local map, z -> a z + b z*, at each point."""

    def gradient(self, appearance: Floats) -> Floats:
        """(2, sample points, 8) derivatives along x and y."""
        histograms = appearance.reshape(-1, ORIENTATIONS)
        before, after = (histograms.take(self.neighbours[:, side], 0) for side in range(2))
        return (after - before) * self._per_span

    @cached_property
    def _per_span(self) -> Floats:
        steps = (self.neighbours != np.arange(len(self.sample_points))).sum(1)[..., None]
        return (1 / self.spacing / np.maximum(steps, 1)).astype(np.float32)


@dataclass(frozen=True, eq=False)
class AppearanceFit(DistributionStage):
    """One level of the fit."""

    scale: DescriptorScale
    template: Template
    mean: Floats
    components: Array
    """(components, sample points x 8), orthonormal."""
    fitting: str

    def __post_init__(self) -> None:
        sample_points = self.template.sample_points
        fits = self.components.shape[1:] == self.mean.shape == (len(sample_points) * ORIENTATIONS,)
        if not (
            fits and self.fitting in FITTINGS and sample_points.landmarks.max() < self.count and self.scale.face_size
        ):
            raise ValueError("the appearance model's parts do not match")

    def refine(self, image: Pyramid, frame: Similarity, points: Points) -> Points:
        return self.fit(OrientationMap.of(image, frame, self.scale), points)

    def fit(self, features: OrientationMap, points: Points) -> Points:
        distribution = self.distribution
        parameters = distribution.parameters_of(points)
        for _ in range(_MOST_STEPS):
            points, before = distribution.points_of(parameters), parameters
            hessian, gradient = self._linearised(features.at(self.template.sample_points(points)).ravel() - self.mean)
            # The step is found on the template, so its inverse is composed with the warp, to first order.
            stretch, shear = self.template.stretches @ points
            effect = -distribution.along_modes(stretch * distribution.modes + shear * distribution.modes.conj()).T
            parameters = distribution.step(parameters, hessian, gradient, self.noise, effect)
            length = np.linalg.norm(parameters - before) / self.count**0.5 / self.scale.cell
            if length < _SETTLED:
                break
            parameters = before + (parameters - before) * min(_TRUSTED / length, 1)
        return distribution.points_of(parameters)

    def _linearised(self, residual: Floats) -> tuple[Array, Array]:
        """J'J and J'r, for the Jacobian J of the template by the shape's parameters."""
        if self.fitting == "project-out":  # Matthews and Baker 2004: the mean's Jacobian serves every face.
            jacobian, hessian = self._projected_out
            return hessian, jacobian @ residual
        explained = self._components @ residual @ self._components
        gradient = self.template.gradient(self.mean + explained)
        if self.fitting == "simultaneous":  # Gross et al. 2005, with the appearance's step eliminated.
            jacobian = self._jacobian(gradient)
            shared = jacobian @ self._components.T
            return jacobian @ jacobian.T - shared @ shared.T, jacobian @ (residual - explained)
        # Papandreou and Maragos 2008: the appearance is held still. Orientations are summed first, for speed.
        warp_jacobian, unexplained = self._warp_jacobian, (residual - explained).reshape(-1, ORIENTATIONS)
        structure = np.einsum("aso,bso->abs", gradient, gradient)
        weighted = structure[0] * warp_jacobian[:, :1] + structure[1] * warp_jacobian[:, 1:]
        flat = warp_jacobian.reshape(len(warp_jacobian), -1)
        return flat @ weighted.reshape(flat.shape).T, flat @ np.einsum("aso,so->as", gradient, unexplained).ravel()

    def _jacobian(self, gradient: Floats) -> Floats:
        return np.einsum("mas,aso->mso", self._warp_jacobian, gradient).reshape(len(self._warp_jacobian), -1)

    @cached_property
    def _projected_out(self) -> tuple[Array, Array]:
        jacobian = self._jacobian(self.template.gradient(self.mean))
        jacobian -= jacobian @ self._components.T @ self._components
        return jacobian, jacobian @ jacobian.T

    @cached_property
    def _warp_jacobian(self) -> Floats:
        """(modes, 2, sample points): how each mode moves each sample point in x and y."""
        warp_jacobian = self.template.sample_points.jacobian(self.distribution.modes)
        return np.ascontiguousarray(np.stack([warp_jacobian.real, warp_jacobian.imag], 1), np.float32)

    @cached_property
    def _components(self) -> Floats:
        return self.components.astype(np.float32)


@dataclass(frozen=True, eq=False)
class ActiveAppearanceModel(Cascade):
    stages: tuple[AppearanceFit, ...] = ()
