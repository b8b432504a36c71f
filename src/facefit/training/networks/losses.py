"""Losses that the landmark networks share. Points are (N, points, 2) in face coordinates."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from facefit.geometry.schemes import Scheme
from facefit.morphable.model import PITCH, RIGID, SHIFT_X
from facefit.training.confidence import POOR_FIT, SHARPNESS

_ALONG_EDGES = 0.55  # What a squared error along a contour costs, against one across it.


@cache
def _neighbours(scheme: Scheme) -> tuple[list[int], list[int]]:
    """The points before and after each on its contour; itself where it is a corner or an end."""
    before, after = list(range(scheme.points)), list(range(scheme.points))
    for contour in scheme.contours:
        for first, middle, last in zip(contour, contour[1:], contour[2:], strict=False):
            if contour[0] != contour[-1] or middle != contour[len(contour) // 2]:
                before[middle], after[middle] = first, last
    return before, after


def point_loss(points: Tensor, truth: Tensor, labelled: Tensor, scheme: Scheme, knee: float = 0.03) -> Tensor:
    """(N,) logarithmic loss: steep for small errors, and lenient to labels that slide along an edge."""
    before, after = _neighbours(scheme)
    tangents = functional.normalize(truth[:, after] - truth[:, before], dim=-1)
    gaps = points - truth
    squares = gaps.square().sum(-1) - (1 - _ALONG_EDGES) * (gaps * tangents).sum(-1).square()
    return torch.log1p(torch.sqrt(squares + 1e-6) / knee).mul(labelled).mean(1)


def parameter_loss(parameters: Tensor, truth: Tensor) -> Tensor:
    """(N,) loss on 3D parameters, led by the three angles."""
    gaps = (parameters - truth).abs()
    if not gaps.shape[1]:
        return gaps.sum(1)
    placing = gaps[:, :PITCH].sum(1) + gaps[:, SHIFT_X:RIGID].sum(1)
    return gaps[:, PITCH:SHIFT_X].sum(1) + 0.5 * placing + 0.3 * gaps[:, RIGID:].mean(1)


def stacked(arrays: Iterable[ArrayLike]) -> Tensor:
    """On the device that is training."""
    return torch.as_tensor(np.array(list(arrays), np.float32))


def binary_loss(logits: Tensor, chances: Tensor) -> Tensor:
    """(N,) cross-entropy, averaged over the last axis."""
    return functional.binary_cross_entropy_with_logits(logits, chances, reduction="none").mean(-1)


def chance_of_good_fit(points: Tensor, truth: Tensor) -> Tensor:
    """PyTorch's copy of `confidence.chance_of_good_fit`, for (N, points, 2) shapes."""
    size = (truth.amax(1) - truth.amin(1)).mean(1)
    error = (points.detach() - truth).norm(dim=-1).mean(1) / size
    return torch.sigmoid(SHARPNESS * torch.log(POOR_FIT / (error + 1e-9)))
