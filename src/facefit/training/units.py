"""Training the action units: a logistic regression for each, calibrated on people whom it has not seen."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from facefit.alignment.features.sift import LENGTH
from facefit.estimators.action_units import SITES, UNITS, Unit, UnitModel
from facefit.geometry.schemes import PARTS
from facefit.morphable.model import LANDMARKS
from facefit.runtime.kernel import Array, Doubles, Floats
from facefit.runtime.layers.dense import Dense
from facefit.runtime.progress import progress
from facefit.training.regression import logistic_regression, principal_components
from facefit.training.unit_data import EVERYDAY, NEUTRAL, PEAK, TURNED, WARPED, UnitSample

_FOLDS = 5
_COMPONENTS = 32  # Of each site's descriptor.
_TEXTURE_PENALTY, _SHAPE_PENALTY = 0.02, 0.003
_IMPORTANCE = {PEAK: 1.0, NEUTRAL: 0.5, WARPED: 0.4, TURNED: 0.3, EVERYDAY: 0.15}
_ANCHORS = {"brows": [36, 39, 42, 45], "eyes": [36, 39, 42, 45], "nose": [36, 39, 42, 45], "mouth": [27, 28, 39, 42]}
_CHIN = [6, 7, 8, 9, 10]


@dataclass(frozen=True, eq=False)
class _Design:
    """All samples' inputs, and the linear maps that they came from."""

    texture: Floats
    """(samples, sites, components)"""
    projections: Floats
    biases: Floats
    offsets: Doubles

    @classmethod
    def of(cls, samples: Sequence[UnitSample]) -> _Design:
        descriptors = np.array([each.descriptors for each in samples]).reshape(len(samples), len(SITES), LENGTH)
        projections, biases = principal_components(descriptors, _COMPONENTS)
        texture = (descriptors.swapaxes(0, 1) @ projections).swapaxes(0, 1) + biases
        return cls(texture, projections, biases, np.array([each.offsets.ravel() for each in samples]))

    def inputs(self, unit: Unit) -> tuple[Floats, Doubles]:
        """A unit's own, and the penalty on each."""
        texture, shape = self.texture[:, _sites_of(unit)], self.offsets @ _shape_map(unit)
        spreads = texture.std(0)  # Components of little variance are mostly noise.
        penalties = _TEXTURE_PENALTY * (spreads.mean() / spreads.ravel()) ** 2, np.full(shape.shape[1], _SHAPE_PENALTY)
        return np.hstack([texture.reshape(len(shape), -1), shape], dtype=np.float32), np.concatenate(penalties)

    def unfolded(self, unit: Unit, weights: Doubles) -> tuple[Doubles, Doubles, float]:
        """Weights on a unit's inputs, as weights on the descriptors and on the offsets, and a bias."""
        sites, own = _sites_of(unit), np.zeros(self.biases.shape)
        own[sites] = weights[: sites.sum() * _COMPONENTS].reshape(-1, _COMPONENTS)
        of_shape = _shape_map(unit) @ weights[sites.sum() * _COMPONENTS :]
        return np.einsum("sic,sc->si", self.projections, own).ravel(), of_shape, float((self.biases * own).sum())


def _sites_of(unit: Unit) -> Array:
    return np.isin(list(SITES.values()), unit.sites)


def _shape_map(unit: Unit) -> Array:
    """From all offsets to x and y of the unit's own points, relative to some that no muscle moves."""
    points, each = [*PARTS[unit.part], *_CHIN * ("chin" in unit.sites)], np.eye(LANDMARKS)
    return np.kron((each[points] - each[_ANCHORS[unit.part]].mean(0)).T, np.eye(3, 2))


def train_units(samples: Sequence[UnitSample]) -> tuple[UnitModel, Doubles]:
    """The model, and each sample's log odds from one that has not seen its person."""
    design, labels = _Design.of(samples), np.array([each.labels for each in samples])
    importance = np.array([_IMPORTANCE[each.kind] for each in samples])
    folds = np.array([zlib.crc32(each.person.encode()) % _FOLDS for each in samples])
    is_coded = np.array([each.kind in (PEAK, NEUTRAL, TURNED) for each in samples])
    unseen, parts = np.empty(labels.shape), []
    for index, unit in enumerate(progress(list(UNITS.values()), "Units")):
        (inputs, penalties), truth = design.inputs(unit), labels[:, index]
        for fold in range(_FOLDS + 1):  # The last holds no one out.
            used = np.isfinite(truth) & (folds != fold)
            weights, bias = logistic_regression(inputs[used], truth[used], penalties, importance[used])
            unseen[folds == fold, index] = inputs[folds == fold] @ weights[:, 0] + bias
        used = np.isfinite(truth) & is_coded
        gain, shift = logistic_regression(
            unseen[used, index, None].astype(np.float32), truth[used], 1e-4, importance[used]
        )
        unseen[:, index] = gain.item() * unseen[:, index] + shift
        of_texture, of_shape, constant = design.unfolded(unit, gain.item() * weights[:, 0])
        parts.append((of_texture, of_shape, constant + gain.item() * bias.item() + shift.item()))
    of_texture, of_shape, biases = (np.array(each).T for each in zip(*parts, strict=True))
    typical = np.mean([each.descriptors for each in samples], 0)
    resting = np.mean([each.offsets for each in samples if each.kind == NEUTRAL], 0)
    layers = Dense.quantised(of_texture, biases, typical=typical), Dense.quantised(of_shape, 0 * biases)
    return UnitModel(*layers, resting), unseen
