"""Tying a stage's weights left to right, so that it fits a mirrored face as the mirror image of its fit.

Its patches come in two halves, of which the second reads the mirror image. So do its hidden units.
"""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from facefit.alignment.shape_model import ShapeModel
from facefit.models.loading import bundled_head
from facefit.morphable.model import mirrored_parameters
from facefit.runtime.kernel import Array
from facefit.training.networks.deep_stage import StageModule


class _Mirror(NamedTuple):
    """What a mirror does along one axis: each entry's counterpart, and its sign."""

    order: Array
    signs: Array

    @classmethod
    def plain(cls, order: Array) -> _Mirror:
        return cls(order, np.ones(len(order)))

    @classmethod
    def halves(cls, length: int) -> _Mirror:
        return cls.plain(np.roll(np.arange(length), length // 2))

    def then(self, other: _Mirror) -> _Mirror:
        return _Mirror(np.append(self.order, len(self.order) + other.order), np.append(self.signs, other.signs))


class Symmetry(nn.Module):
    """Of one tensor in a stage."""

    def __init__(self, stage: StageModule, name: str, mirrors: dict[int, _Mirror]) -> None:
        super().__init__()
        self._tensor = partial(attrgetter(name), stage)
        shape = self._tensor().shape
        order, signs = np.arange(shape.numel()).reshape(shape), np.ones(shape, np.float32)
        for axis, mirror in mirrors.items():
            order = order.take(mirror.order, axis)
            signs *= mirror.signs.reshape(-1, *[1] * (len(shape) - 1 - axis))
        self.order, self.signs = (nn.Buffer(torch.tensor(each.ravel()), persistent=False) for each in (order, signs))

    @torch.no_grad()
    def forward(self) -> None:
        """Average each entry with its counterpart."""
        entries = self._tensor().view(-1)
        entries.addcmul_(entries.index_select(0, self.order), self.signs).mul_(0.5)


def symmetries(stage: StageModule, shape: ShapeModel) -> list[Symmetry]:
    """Also of the normalisations' running statistics."""
    return [Symmetry(stage, name, mirrors) for name, mirrors in _mirrors(stage, shape)]


def _mirrors(stage: StageModule, shape: ShapeModel) -> Iterator[tuple[str, dict[int, _Mirror]]]:
    """Each tensor that is not shared by all patches, with what a mirror does to its axes."""
    points = _Mirror.plain(np.array(shape.scheme.mirror))
    state = _Mirror((2 * points.order[:, None] + (0, 1)).ravel(), np.tile([-1.0, 1.0], shape.count))
    if shape.is_coupled:
        signs = mirrored_parameters(np.ones(len(shape.mean_parameters)), bundled_head().symmetry)
        state = state.then(_Mirror(np.arange(len(signs)), signs))
    patches, hidden = _Mirror.halves(len(stage.patches.landmarks)), _Mirror.halves(stage.head.in_features)
    features, outputs = _Mirror.halves(stage.projection.norm.num_features), state.then(patches)
    if stage.head.out_features > stage.layout.uncovered:
        outputs = outputs.then(points).then(points).then(_Mirror.halves(1)).then(points)

    for name in ("projection.weight", "local_weight"):
        yield name, {0: patches}
    yield "local_bias", {0: _Mirror.halves(len(stage.local_bias))}
    yield "hidden.0.weight", {1: features.then(state), 2: hidden}
    yield "hidden.1.weight", {1: hidden, 2: hidden}
    yield "head.weight", {0: outputs, 1: hidden}
    yield "head.bias", {0: outputs}
    for block, units in ("projection", features), ("hidden.0", hidden), ("hidden.1", hidden):
        for part in ("weight", "bias", "running_mean", "running_var"):
            yield f"{block}.norm.{part}", {0: units}
