"""Any PyTorch module as a teacher."""

import zlib
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import nn

from facefit.errors import FacefitError
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Points, Similarity, as_points
from facefit.imaging.pyramid import Pyramid
from facefit.imaging.window import Window
from facefit.io.media import digest_of_values
from facefit.models.loading import load_aligner
from facefit.runtime.kernel import Floats
from facefit.training.label import Label
from facefit.training.networks.loop import checked_device

_SIDE, _CONTEXT = 224, 1.3
_SHAPES = {"points": (IBUG_68.points, 2), "visibility": (IBUG_68.points,), "angles": (3,)}


class ModuleFitter:
    """The module maps (N, 3, side, side) RGB crops in 0..1 to (N, 68, 2) points in 0..1 of the crop's side.

    Or it gives a dictionary with those as "points", and any of "visibility" (N, 68) and "angles" (N, 3), as in `Label`.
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
        self._shape = load_aligner("default").shape
        weights = [zlib.crc32(each.cpu().float().contiguous().numpy()) for each in module.state_dict().values()]
        self.digest = digest_of_values(module, weights, self._side, self._context)

    @torch.no_grad()
    def __call__(self, crops: Sequence[Image.Image], near: Sequence[Points]) -> list[Label]:
        frames = [self._shape.tight_frame_of(points).moved(0j, self._context) for points in near]
        views = torch.from_numpy(np.array(list(map(self._view, crops, frames, strict=True))))
        answer = self._module(views.to(self._device) / 255)
        answer = answer if isinstance(answer, dict) else {"points": answer}
        for name, shape in _SHAPES.items():
            if (name in answer or name == "points") and getattr(answer.get(name), "shape", None) != (
                len(crops),
                *shape,
            ):
                raise FacefitError(
                    f"`teacher` must give its {name} as a tensor of the shape (N, {', '.join(map(str, shape))})"
                )
        arrays, labels = {name: answer[name].cpu().double().numpy() for name in _SHAPES if name in answer}, []
        for row, frame in enumerate(frames):
            own = {name: each[row] for name, each in arrays.items()}
            label = Label(frame.to_image(as_points(own.pop("points") - 0.5)), **own)
            labels.append(label._replace(angles=label.angles + np.array([0, 0, np.angle(frame.axis)])))
        return labels

    def _view(self, crop: Image.Image, frame: Similarity) -> list[Floats]:
        window = Window(frame.moved(0j, 1 / self._side), mirrored=False)
        return [window.render(Pyramid.of(np.asarray(band)), self._side) for band in crop.convert("RGB").split()]
