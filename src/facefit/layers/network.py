"""A trained convolutional network, and how it runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit.compute.kernel import Array, Floats
from facefit.compute.lanes import LANES
from facefit.layers.convolution import convolve, convolve_depthwise
from facefit.layers.design import Layer


@dataclass(frozen=True, eq=False)
class Network:
    """Layers with their weights, each (size, size, in channels or 1, out channels)."""

    layers: tuple[Layer, ...]
    outputs: tuple[int, ...]
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    def __post_init__(self) -> None:
        # The kernels trust these shapes, and a model file may come from anywhere.
        widths = [self.inputs]
        for layer, weight, bias in zip(self.layers, self.weights, self.biases, strict=True):
            expected = (layer.size, layer.size, widths[layer.source], layer.channels)
            if layer.depthwise:
                expected = (3, 3, 1, widths[layer.source])
            fits = weight.shape == expected and bias.shape == expected[3:] == (layer.channels,)
            if not fits or layer.channels % LANES or layer.stride < 1 or not 0 <= layer.border < layer.size:
                raise ValueError(f"layer {len(widths)} of a network does not match its weights")
            widths.append(layer.channels)

    @property
    def inputs(self) -> int:
        return int(self.weights[0].shape[2])

    @cached_property
    def _steps(self) -> list[tuple[Layer, Floats, Floats, float]]:
        steps = []
        for layer, weight, bias in zip(self.layers, self.weights, self.biases, strict=True):
            if not layer.depthwise:
                weight = np.moveaxis(weight.reshape(*weight.shape[:3], -1, LANES), 3, 0)
            floor = 0.0 if layer.relu else -np.inf
            steps.append((layer, np.ascontiguousarray(weight, np.float32), bias.astype(np.float32), floor))
        return steps

    def __call__(self, images: Floats) -> list[Floats]:
        """The output maps for (N, H, W, C) input."""
        if images.shape[3] != self.inputs:
            raise ValueError(f"the network reads {self.inputs} channels, not {images.shape[3]}")
        maps = [images]
        for layer, weight, bias, floor in self._steps:
            if layer.depthwise:
                result = convolve_depthwise(maps[layer.source], weight, bias, layer.stride, floor)
            else:
                result = convolve(maps[layer.source], weight, bias, layer.stride, layer.border, floor)
            if layer.add is not None:
                other = maps[layer.add]
                result += other if other.shape == result.shape else other.repeat(2, 1).repeat(2, 2)
            maps.append(result)
        return [maps[output] for output in self.outputs]
