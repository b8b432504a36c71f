"""A trained convolutional network, and how it runs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit.compute.kernel import Array, Floats, kernel, thin_kernel
from facefit.compute.lanes import HAS_WIDE_REGISTERS, LANES, aligned
from facefit.layers.convolution import add_into, convolve, convolve_depthwise, paired_weights
from facefit.layers.design import Layer

Packed = tuple[Array, Floats, Array]
"""A network as `run` reads it: a row of settings for each layer, and all their floats and int16 end to end."""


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

    def output_sides(self, side: int) -> list[int]:
        """Of the output maps, for a square input."""
        sides = [side]
        for layer in self.layers:
            sides.append((sides[layer.source] + 2 * layer.border - layer.size) // layer.stride + 1)
        return [sides[output] for output in self.outputs]

    @cached_property
    def packed(self) -> Packed:
        settings, numbers, pairs = [], [], [np.empty(0, np.int16)]
        for made, (layer, weight, bias) in enumerate(zip(self.layers, self.weights, self.biases, strict=True), 1):
            vectors = 2 if HAS_WIDE_REGISTERS and layer.channels % (2 * LANES) == 0 else 1
            whole, rest = (pairs[0], weight.ravel()) if layer.depthwise else paired_weights(weight, vectors * LANES)
            added, reads = -1 if layer.add is None else layer.add % made, weight.shape[3 if layer.depthwise else 2]
            window, sizes = (layer.size, layer.stride, layer.border, layer.relu), (bias.size + rest.size, whole.size)
            settings.append((0 if layer.depthwise else vectors, layer.source % made, reads, added, *window, *sizes))
            numbers += [bias, rest]
            pairs.append(whole)
        return np.array(settings), aligned(np.concatenate(numbers, dtype=np.float32)), aligned(np.concatenate(pairs))

    def __call__(self, images: Floats) -> list[Floats]:
        """The output maps for (N, H, W, C) input."""
        return _outputs(images, *self.packed, self._output_numbers)

    @cached_property
    def _output_numbers(self) -> Array:
        return np.array(self.outputs)


@kernel
def _outputs(images: Floats, settings: Array, numbers: Floats, pairs: Array, outputs: Array) -> list[Floats]:
    maps = run(images, settings, numbers, pairs)
    return [maps[output] for output in outputs]


@thin_kernel
def run(images: Floats, settings: Array, numbers: Floats, pairs: Array) -> list[Floats]:
    """Every map of a packed network, from the input on."""
    maps = [images]
    for index in range(len(settings)):
        vectors, source, reads, added, size, stride, border, relu, floats, shorts = settings[index]
        if maps[source].shape[3] != reads or min(maps[source].shape[1:3]) + 2 * border < size:
            raise ValueError("a network's layer does not fit its input")
        own, floor = numbers[:floats], 0.0 if relu else -np.inf
        if vectors == 0:
            result = convolve_depthwise(maps[source], own, stride, floor)
        elif vectors == 1:
            result = convolve(maps[source], pairs, own, size, stride, border, floor, (0,))
        else:
            result = convolve(maps[source], pairs, own, size, stride, border, floor, (0, 0))
        if added >= 0:
            add_into(result, maps[added])
        maps.append(result)
        numbers, pairs = numbers[floats:], pairs[shorts:]
    return maps
