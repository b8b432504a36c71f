"""A trained convolutional network, and how it runs."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from facefit.runtime.kernel import Array, Floats, thin_kernel
from facefit.runtime.layers.convolution import add_into, convolve, convolve_depthwise, paired_weights
from facefit.runtime.layers.design import Layer
from facefit.runtime.simd.lanes import HAS_WIDE_REGISTERS, LANES, aligned

_SETTINGS = np.dtype(
    [(name, np.int64) for name in "vectors source inputs added size stride padding relu floats shorts".split()]
)
_DEPTHWISE, _NO_MAP = 0, -1


class PackedNetwork(NamedTuple):
    """A network as `run` reads it."""

    layers: Array
    """A record of `_SETTINGS` for each."""
    floats: Floats
    """All layers' biases, with their weights' units or their depthwise filters, end to end."""
    shorts: Array
    """All layers' int16 weights, end to end."""
    outputs: Array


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
            if not fits or layer.channels % LANES or layer.stride < 1 or not 0 <= layer.padding < layer.size:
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
            sides.append((sides[layer.source] + 2 * layer.padding - layer.size) // layer.stride + 1)
        return [sides[output] for output in self.outputs]

    @cached_property
    def packed(self) -> PackedNetwork:
        _keep_freed_maps()
        settings, floats, shorts = [], [], [np.empty(0, np.int16)]
        for made, (layer, weight, bias) in enumerate(zip(self.layers, self.weights, self.biases, strict=True), 1):
            if layer.depthwise:
                vectors, inputs, quantised, rest = _DEPTHWISE, layer.channels, shorts[0], weight.ravel()
            else:
                vectors = 2 if HAS_WIDE_REGISTERS and layer.channels % (2 * LANES) == 0 else 1
                inputs, (quantised, rest) = weight.shape[2], paired_weights(weight, vectors * LANES)
            source, added = layer.source % made, _NO_MAP if layer.add is None else layer.add % made
            window = layer.size, layer.stride, layer.padding, layer.relu
            settings.append((vectors, source, inputs, added, *window, bias.size + rest.size, quantised.size))
            floats += [bias, rest]
            shorts.append(quantised)
        arrays = aligned(np.concatenate(floats, dtype=np.float32)), aligned(np.concatenate(shorts))
        return PackedNetwork(np.array(settings, _SETTINGS), *arrays, np.array(self.outputs))

    def __call__(self, images: Floats) -> list[Floats]:
        """The output maps for (N, H, W, C) input."""
        return run(images, self.packed)


@cache
def _keep_freed_maps() -> None:
    """glibc keeps freed memory up to twice the largest block that it has seen. Without this one, it would give a
    network's maps back to the system after each call, and fetching them again can take longer than the network."""
    np.empty(30 * 2**20, np.uint8)


@thin_kernel
def run(images: Floats, network: PackedNetwork) -> list[Floats]:
    maps, (layers, floats, shorts, outputs) = [images], network
    for index in range(len(layers)):
        layer = layers[index]
        source, own, floor = maps[layer["source"]], floats[: layer["floats"]], 0.0 if layer["relu"] else -np.inf
        size, stride, padding = layer["size"], layer["stride"], layer["padding"]
        if source.shape[3] != layer["inputs"] or min(source.shape[1:3]) + 2 * padding < size:
            raise ValueError("a network's layer does not fit its input")
        if layer["vectors"] == _DEPTHWISE:
            result = convolve_depthwise(source, own, stride, floor)
        elif layer["vectors"] == 1:
            result = convolve(source, shorts, own, size, stride, padding, floor, (0,))
        else:
            result = convolve(source, shorts, own, size, stride, padding, floor, (0, 0))
        if layer["added"] != _NO_MAP:
            add_into(result, maps[layer["added"]])
        maps.append(result)
        floats, shorts = floats[layer["floats"] :], shorts[layer["shorts"] :]
    return [maps[output] for output in outputs]
