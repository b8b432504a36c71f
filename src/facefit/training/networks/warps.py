"""Reading patches and views from a batch of pictures.

On the CPU the runtime's own kernels do it. Other devices need a copy in PyTorch, which a test pins to those.
"""

import numpy as np
import torch
from torch import Tensor

from facefit.alignment.features import patches
from facefit.imaging import pyramid
from facefit.training.networks.pictures import Pictures

_LEVELS = 8


def read_patches(pictures: Pictures, axes: Tensor, points: Tensor, served: Tensor, scales: Tensor, side: int) -> Tensor:
    """(N, patches, side, side, 1), as `PatchCentres.read` gives them."""
    if not points.is_cpu:
        return patches_in_torch(pictures, axes, points, served, scales, side)
    faces = zip(pictures.pyramids(), axes[:, 0].tolist(), points.numpy().astype(np.complex128), strict=True)
    layout = served.numpy(), scales.double().numpy(), side
    return torch.from_numpy(np.stack([patches.read_patches(*face, *layout) for face in faces]))


def read_views(pictures: Pictures, centres: Tensor, steps: Tensor, side: int) -> Tensor:
    """(N, side, side, 1), standardised."""
    if not centres.is_cpu:
        return views_in_torch(pictures, centres, steps, side)
    places = zip(pictures.pyramids(), centres[:, 0].tolist(), steps[:, 0].tolist(), strict=True)
    views = [pyramid.warp(image, centre, step, 1j * step, side, side) for image, centre, step in places]
    return torch.from_numpy(np.stack(list(map(pyramid.standardize, views))))[..., None]


def patches_in_torch(
    pictures: Pictures, axes: Tensor, points: Tensor, served: Tensor, scales: Tensor, side: int
) -> Tensor:
    grays = _warp(pictures, points[:, served].mean(2), axes / scales, 1j * axes / scales.abs(), side)
    variances, means = torch.var_mean(grays, (2, 3), correction=0, keepdim=True)
    flat = patches.FLAT_VARIANCE + patches.FLAT_SHARE * variances.mean(1, keepdim=True)
    return ((grays - means) * (variances + flat).rsqrt())[..., None]


def views_in_torch(pictures: Pictures, centres: Tensor, steps: Tensor, side: int) -> Tensor:
    grays = _warp(pictures, centres, steps, 1j * steps, side)[:, 0, ..., None]
    variances, means = torch.var_mean(grays, (1, 2), correction=0, keepdim=True)
    return (grays - means) * (variances + pyramid.BLANK_VARIANCE).rsqrt()


def _warp(pictures: Pictures, centres: Tensor, across: Tensor, down: Tensor, side: int) -> Tensor:
    """(N, M, side, side) grays, for M places in each picture."""
    device, halvings = centres.device, (across.abs() / pyramid.LARGEST_STEP).log2().ceil().clamp(0, _LEVELS - 1)
    widths = pictures.sides[:, None] >> torch.arange(_LEVELS, device=device)
    levels = halvings.long().clamp(min=0).minimum((widths >= 2).sum(1, keepdim=True))
    starts = ((widths**2).cumsum(1) - widths**2).gather(1, levels)[..., None, None]
    widths, shrinks = widths.gather(1, levels)[..., None, None], 0.5**levels
    ramp = (torch.arange(side, device=device) - (side - 1) / 2) * shrinks[..., None]
    along_row = ((centres + (0.5 + 0.5j)) * shrinks - (0.5 + 0.5j))[..., None] + across[..., None] * ramp
    along_column = down[..., None] * ramp
    x = (along_row.real[..., None, :] + along_column.real[..., None]).clamp_(min=0).minimum(widths - 1)
    y = (along_row.imag[..., None, :] + along_column.imag[..., None]).clamp_(min=0).minimum(widths - 1)
    corners, right = starts.addcmul(y.long(), widths) + x.long(), x.frac()

    def row(first: Tensor) -> Tensor:
        one, two = (pictures.pixels[:, offset:].gather(1, first.flatten(1)).view_as(x).float() for offset in (0, 1))
        return one.lerp_(two, right)

    return row(corners).lerp_(row(corners + widths), y.frac()).minimum(pictures.ceilings[:, None, None, None])
