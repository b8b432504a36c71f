"""Losses that the landmark networks share. Points are (N, points, 2) in face coordinates."""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from facefit.geometry.schemes import Scheme
from facefit.morphable.model import PITCH, RIGID, SHIFT_X
from facefit.training.confidence import POOR_FIT, SHARPNESS

_ALONG_EDGES = 0.55  # What a squared error along a contour costs, against one across it.


@cache
def _neighbours(scheme: Scheme, device: torch.device) -> Tensor:
    """The points before and after each on its contour; itself where it is a corner or an end."""
    before, after = list(range(scheme.points)), list(range(scheme.points))
    for contour in scheme.contours:
        for first, middle, last in zip(contour, contour[1:], contour[2:], strict=False):
            if contour[0] != contour[-1] or middle != contour[len(contour) // 2]:
                before[middle], after[middle] = first, last
    return torch.tensor([before, after], device=device)


def point_loss(points: Tensor, truth: Tensor, labelled: Tensor, scheme: Scheme, knee: float = 0.03) -> Tensor:
    """(N,) logarithmic loss: steep for small errors, and lenient to labels that slide along an edge."""
    before, after = _neighbours(scheme, points.device)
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


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    return (values * weights).sum() / weights.sum().clamp(min=1)


def heatmap_loss(log_heatmaps: Tensor, truth: Tensor, labelled: Tensor, cells: Tensor, sigma: float) -> Tensor:
    """(N,) cross-entropy of (N, points, rows, columns) heatmaps to Gaussians. `cells` are the rows' centres."""
    # A Gaussian is the product of one along x and one along y.
    along_x, along_y = (-0.5 * ((cells - truth[..., None]) / sigma) ** 2).softmax(3).unbind(2)
    return -((log_heatmaps * along_x[:, :, None]).sum(3) * along_y).sum(2).mul(labelled).mean(1)


def heatmap_means(heatmaps: Tensor, cells: Tensor) -> Tensor:
    return (torch.stack([heatmaps.sum(2), heatmaps.sum(3)], 2) * cells).sum(3)


def binary_loss(logits: Tensor, chances: Tensor) -> Tensor:
    """(N,) cross-entropy, averaged over the last axis."""
    return functional.binary_cross_entropy_with_logits(logits, chances, reduction="none").mean(-1)


def error_loss(log_expected: Tensor, errors: Tensor) -> Tensor:
    """(N,) gamma deviance, which is least where the mean error is expected."""
    return (errors.clamp(max=10) * torch.exp(-log_expected) + log_expected).mean(-1)


def chance_of_good_fit(points: Tensor, truth: Tensor) -> Tensor:
    """PyTorch's copy of `confidence.chance_of_good_fit`, for (N, points, 2) shapes."""
    size = (truth.amax(1) - truth.amin(1)).mean(1)
    error = (points.detach() - truth).norm(dim=-1).mean(1) / size
    return torch.sigmoid(SHARPNESS * torch.log(POOR_FIT / (error + 1e-9)))
