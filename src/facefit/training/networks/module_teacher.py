"""Any PyTorch module as a teacher."""

import zlib
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from facefit.alignment.aligner import Fit
from facefit.errors import FacefitError
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Points, as_points
from facefit.imaging.crops import aligned_crop
from facefit.imaging.picture import Picture
from facefit.io.media import digest_of_values
from facefit.models.loading import load_aligner
from facefit.training.networks.loop import checked_device

_SIDE, _CONTEXT = 224, 1.3


class ModuleFitter:
    """The module maps (N, 3, side, side) RGB crops in 0..1 to (N, 68, 2) points in 0..1 of the crop's side.

    A crop is upright, and `context` times as wide as its face. The module may have that and `side` as attributes.
    """

    def __init__(self, teacher: Any, device: str) -> None:
        try:
            module = resolve_name(teacher) if isinstance(teacher, str) else teacher
        except (ImportError, AttributeError) as error:
            raise FacefitError(f"{teacher}: {error}") from error
        module = module() if callable(module) and not isinstance(module, nn.Module) else module
        if not isinstance(module, nn.Module):
            raise FacefitError(f"`teacher` must be a model or a PyTorch module, not {type(module).__name__}")
        self._module, self._device = module.to(checked_device(device)).eval(), device
        self._side, self._context = getattr(module, "side", _SIDE), getattr(module, "context", _CONTEXT)
        weights = [zlib.crc32(each.cpu().float().contiguous().numpy()) for each in module.state_dict().values()]
        self.digest = digest_of_values(module, weights, self._side, self._context)

    @torch.no_grad()
    def __call__(self, picture: Picture, near: Points) -> Fit:
        frame = load_aligner("default").shape.tight_frame_of(near).moved(0j, self._context)
        crop = np.asarray(aligned_crop(picture.colours(), frame, self._side), np.float32) / 255
        points = self._module(torch.from_numpy(crop).permute(2, 0, 1)[None].to(self._device))
        if not isinstance(points, Tensor) or points.shape != (1, IBUG_68.points, 2):
            raise FacefitError("`teacher` must give a tensor of the shape (N, 68, 2)")
        return Fit(frame.to_image(as_points(points[0].float().cpu().numpy() - 0.5)))
