"""The active shape model (Cootes et al. 1995): each point seeks its gray profile along the outline's normal."""

from dataclasses import dataclass

import numpy as np

from facefit.alignment.classical.cascade import Cascade, DistributionStage
from facefit.geometry.similarity import Points, Similarity
from facefit.imaging.pyramid import Pyramid, sample
from facefit.runtime.kernel import Array, Floats

LENGTH, REACH = 14, 4
"""The samples in a profile, and how many a point may move each way in one round."""

_ROUNDS = 4
_LINES = np.array([-1.2j, 0, 1.2j])  # Side by side, averaged against noise.
_SIDEWAYS = 0.05  # A profile says next to nothing about where along its edge a point lies.


@dataclass(frozen=True, eq=False)
class Probes:
    """The lines along which points are sought."""

    landmarks: Array
    """(3, probes): each one's landmark, and two from whose direction its own is rotated."""
    rotations: Points

    def laid_on(self, points: Points) -> tuple[Points, Points]:
        """Their middles and their unit directions."""
        middles, before, after = points[self.landmarks]
        along = after - before + 1e-9
        return middles, self.rotations * along / np.abs(along)


def profiles(image: Pyramid, frame: Similarity, points: Points, steps: Points, reach: int = 0) -> Floats:
    """(points, 2 reach + 1, features) normalised slopes of gray, centred at each whole step from each point."""
    line = np.arange(LENGTH + 2 * reach + 1) - LENGTH / 2 - reach
    places = points[:, None, None] + steps[:, None, None] * (line + _LINES[:, None])
    grays = sample(image, frame.to_image(places), float(abs(frame.axis * steps[0])))
    slopes = np.diff(grays.sum(1))[:, np.arange(2 * reach + 1)[:, None] + np.arange(LENGTH)]
    slopes /= np.sqrt(np.square(slopes).mean(2, keepdims=True) + 1)
    # Rises and falls go apart, or a jaw on dark and a jaw on light would average to no edge at all.
    return np.sqrt(np.concatenate([slopes, -slopes], 2).clip(0))


@dataclass(frozen=True, eq=False)
class Gaussians:
    """One over profiles for each probe."""

    means: Floats
    whiteners: Floats
    """After these, a gap's length is its Mahalanobis distance."""

    def costs(self, found: Floats) -> Floats:
        """The squared distances of (probes, places, features) profiles."""
        gaps = (found - self.means[:, None]) @ self.whiteners
        return np.einsum("pkf,pkf->pk", gaps, gaps)


@dataclass(frozen=True, eq=False)
class ProfileSearch(DistributionStage):
    """One level of the search."""

    probes: Probes
    spacing: float
    """Between a profile's samples, as a share of the face."""
    positives: Gaussians
    negatives: Gaussians
    """Of profiles that miss their landmark. Without it, plain skin would look like any landmark."""

    def refine(self, image: Pyramid, frame: Similarity, points: Points) -> Points:
        distribution = self.distribution
        parameters = distribution.parameters_of(points)
        for _ in range(_ROUNDS):
            points, normals = self.probes.laid_on(distribution.points_of(parameters))
            jacobian = (distribution.modes[:, self.probes.landmarks[0]] * normals.conj()).real
            hessian = jacobian @ jacobian.T + _SIDEWAYS * np.eye(len(jacobian))
            descent = jacobian @ self.search(image, frame, points, normals)
            parameters = distribution.step(parameters, hessian, descent, self.noise)
        return distribution.points_of(parameters)

    def search(self, image: Pyramid, frame: Similarity, points: Points, normals: Points) -> Array:
        """How far along its normal each point's profile is expected, weighing each place by its likelihood."""
        found = profiles(image, frame, points, self.spacing * normals, REACH)
        costs = self.positives.costs(found) - self.negatives.costs(found)
        likelihoods = np.exp((costs.min(1, keepdims=True) - costs) / 2)
        return self.spacing * (likelihoods @ np.arange(-REACH, REACH + 1)) / likelihoods.sum(1)


@dataclass(frozen=True, eq=False)
class ActiveShapeModel(Cascade):
    stages: tuple[ProfileSearch, ...] = ()
