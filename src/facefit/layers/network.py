"""A trained convolutional network, and how it runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit.compute.kernel import Array, Floats, kernel
from facefit.compute.lanes import HAS_WIDE_REGISTERS, LANES, aligned
from facefit.layers.convolution import add_into, convolve, convolve_depthwise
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
        if not all(0 < output < len(widths) for output in self.outputs):
            raise ValueError("a network's outputs are not among its maps")

    @cached_property
    def inputs(self) -> int:
        return int(self.weights[0].shape[2])

    @cached_property
    def _program(self) -> tuple[Array, Floats, Array]:
        """A row of settings for each layer, all their weights and biases end to end, and the outputs."""
        settings, numbers = [], []
        for made, (layer, weight, bias) in enumerate(zip(self.layers, self.weights, self.biases, strict=True), 1):
            vectors = 2 if HAS_WIDE_REGISTERS and layer.channels % (2 * LANES) == 0 else 1
            if not layer.depthwise:
                weight = np.moveaxis(weight.reshape(*weight.shape[:3], -1, vectors * LANES), 3, 0)
            added = -1 if layer.add is None else layer.add % made
            window = layer.size, layer.stride, layer.border, layer.relu
            settings.append(
                (0 if layer.depthwise else vectors, layer.source % made, added, *window, bias.size, weight.size)
            )
            numbers += [bias, weight.ravel()]
        return np.array(settings), aligned(np.concatenate(numbers, dtype=np.float32)), np.array(self.outputs)

    def __call__(self, images: Floats) -> list[Floats]:
        """The output maps for (N, H, W, C) input."""
        return _run(images, *self._program, self.inputs)


@kernel
def _run(images: Floats, settings: Array, numbers: Floats, outputs: Array, inputs: int) -> list[Floats]:
    if images.shape[3] != inputs:
        raise ValueError("the network reads another number of channels")
    maps, at = [images], 0
    for index in range(len(settings)):
        vectors, source, added, size, stride, border, relu, biases, weights = settings[index]
        bias, weight, floor = numbers[at : at + biases], numbers[at + biases :], 0.0 if relu else -np.inf
        if vectors == 0:
            result = convolve_depthwise(maps[source], weight, bias, stride, floor)
        elif vectors == 1:
            result = convolve(maps[source], weight, bias, size, stride, border, floor, (0,))
        else:
            result = convolve(maps[source], weight, bias, size, stride, border, floor, (0, 0))
        if added >= 0:
            add_into(result, maps[added])
        maps.append(result)
        at += biases + weights
    return [maps[output] for output in outputs]
