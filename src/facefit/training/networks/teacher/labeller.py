"""The trained teacher, as a module that `module_teacher` can ask for labels."""

import torch
from torch import Tensor, nn

from facefit.morphable.model import PITCH, SHIFT_X
from facefit.training.networks.teacher.transformer import CONTEXT, SIDE, Transformer


class Labeller(nn.Module):
    """It places points as 300-W's labellers did, and judges visibility as MERL-RAV's did."""

    side, context = SIDE, CONTEXT

    def __init__(self, network: Transformer) -> None:
        super().__init__()
        self.network = network

    def forward(self, crops: Tensor) -> dict[str, Tensor]:
        features, pooled = self.network(255 * crops.permute(0, 2, 3, 1))
        placed, seen = (self.network.predict(scheme, features, pooled) for scheme in ("300w", "merl-rav"))
        visibility = torch.sigmoid(-seen.covered) * torch.sigmoid(-seen.self_occluded)
        angles = self.network.parameters_3d(pooled)[:, PITCH:SHIFT_X]
        return {"points": placed.points + 0.5, "visibility": visibility, "angles": angles}
