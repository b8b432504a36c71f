"""`Network` as a PyTorch module, built from the same layout and exported back to it."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.runtime.layers.design import Layer
from facefit.runtime.layers.network import Network
from facefit.training.networks.cpu_operations import depthwise, normalise


def folded(norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """The gain and bias that a trained normalisation comes to."""
    assert norm.running_mean is not None and norm.running_var is not None
    gain = norm.weight / torch.sqrt(norm.running_var + norm.eps)
    return gain, norm.bias - norm.running_mean * gain


class TorchNetwork(nn.Module):
    """If `normalised`, every layer but the outputs is batch-normalised; `export` folds that into its weights."""

    def __init__(
        self, layers: Sequence[Layer], outputs: Sequence[int] = (-1,), inputs: int = 1, normalised: bool = True
    ) -> None:
        super().__init__()
        self.layers = tuple(layers)
        self.outputs = tuple(output % (len(layers) + 1) for output in outputs)
        self.convolutions, self.norms = nn.ModuleList(), nn.ModuleList()
        widths = [inputs]
        for layer in layers:
            is_plain = not normalised or (len(widths) in self.outputs and not layer.relu)
            groups = layer.channels if layer.depthwise else 1
            shape = widths[layer.source], layer.channels, layer.size, layer.stride, layer.padding
            self.convolutions.append(nn.Conv2d(*shape, groups=groups, bias=is_plain))
            self.norms.append(nn.Identity() if is_plain else nn.BatchNorm2d(layer.channels))
            widths.append(layer.channels)
        self.to(memory_format=torch.channels_last)

    @classmethod
    def of(cls, network: Network) -> TorchNetwork:
        """An exported one, to train further."""
        module, state = cls(network.layers, network.outputs, network.inputs, normalised=False), {}
        for index, (weight, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
            state[f"convolutions.{index}.weight"] = torch.tensor(weight).permute(3, 2, 0, 1)
            state[f"convolutions.{index}.bias"] = torch.tensor(bias)
        module.load_state_dict(state)
        return module

    def forward(self, images: Tensor) -> list[Tensor]:
        """(N, H, W, C) in and out, as at run time."""
        maps = [images.permute(0, 3, 1, 2)]
        for layer, convolution, norm in zip(self.layers, self.convolutions, self.norms, strict=True):
            assert isinstance(convolution, nn.Conv2d)
            source = maps[layer.source]
            if isinstance(norm, nn.BatchNorm2d):
                result = depthwise(source, convolution.weight, layer.stride) if layer.depthwise else convolution(source)
                result = normalise(result, norm, layer.relu)
            else:
                result = convolution(source).relu() if layer.relu else convolution(source)
            if layer.add is not None:
                other = maps[layer.add]
                if other.shape[2] < result.shape[2]:
                    other = functional.interpolate(other, scale_factor=2.0)
                result = result + other
            maps.append(result)
        return [maps[output].permute(0, 2, 3, 1) for output in self.outputs]

    @torch.no_grad()
    def export(self) -> Network:
        weights, biases = [], []
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            assert isinstance(convolution, nn.Conv2d)
            weight, bias = convolution.weight, convolution.bias
            if isinstance(norm, nn.BatchNorm2d):
                gain, bias = folded(norm)
                weight = weight * gain[:, None, None, None]
            assert bias is not None
            weights.append(weight.permute(2, 3, 1, 0).contiguous().half().numpy())
            biases.append(bias.detach().clone().numpy())
        return Network(self.layers, self.outputs, tuple(weights), tuple(biases))
