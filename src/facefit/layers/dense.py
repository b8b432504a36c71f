"""Fully connected layers with 8-bit weights: for one face, reading the weights is the whole cost."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from facefit.compute.kernel import Array, Floats, kernel
from facefit.compute.lanes import LANES, aligned, item, load, maximum, store

_BLOCK = 2 * LANES


@dataclass(frozen=True, eq=False)
class Dense:
    """One affine map for each group of inputs. Weight (i, j) is `input_scales[i] * q * output_scales[j]`."""

    weights: Array
    """(groups, blocks of outputs, inputs, 32) int8."""
    input_scales: Floats
    """(groups, inputs)"""
    output_scales: Floats
    """(groups, outputs), like `biases` padded to whole blocks."""
    biases: Floats
    relu: bool = False

    def __post_init__(self) -> None:
        groups, blocks, inputs, block = self.weights.shape
        fits = self.output_scales.shape == self.biases.shape == (groups, blocks * _BLOCK)
        types = {each.dtype for each in (self.input_scales, self.output_scales, self.biases)}
        typed = self.weights.dtype == np.int8 and types == {np.dtype(np.float32)}
        if not (fits and typed and block == _BLOCK and self.input_scales.shape == (groups, inputs)):
            raise ValueError("a dense layer's arrays do not match")

    @classmethod
    def quantised(cls, weights: Array, biases: Array, relu: bool = False, typical: Array | None = None) -> "Dense":
        """From ([groups,] inputs, outputs) weights and ([groups,] outputs) biases.

        The rounding error is made zero at the `typical` input, which matters for inputs far from zero.
        """
        weights, biases = weights.reshape(-1, *weights.shape[-2:]), biases.reshape(-1, biases.shape[-1])
        extra = -weights.shape[2] % _BLOCK
        weights, biases = np.pad(weights, [(0, 0), (0, 0), (0, extra)]), np.pad(biases, [(0, 0), (0, extra)])
        output_scales = np.sqrt(np.mean(weights**2, axis=1, keepdims=True)) + 1e-20
        input_scales = np.abs(weights / output_scales).max(2, keepdims=True) / 127 + 1e-12
        whole = np.rint(weights / output_scales / input_scales).astype(np.int8)
        if typical is not None:
            biases = biases + typical @ (weights - whole * output_scales * input_scales)
        blocked = np.ascontiguousarray(whole.reshape(*whole.shape[:2], -1, _BLOCK).swapaxes(1, 2))
        scales = input_scales[..., 0].astype(np.float32), output_scales[:, 0].astype(np.float32)
        return cls(blocked, *scales, biases.astype(np.float32), relu)

    def arrays(self) -> tuple[Floats, Floats]:
        """The (groups, inputs, outputs) weights and the biases, padding included."""
        whole = self.weights.swapaxes(1, 2).reshape(*self.input_scales.shape, -1)
        return whole * self.input_scales[..., None] * self.output_scales[:, None], self.biases

    @cached_property
    def _aligned(self) -> Array:
        return aligned(self.weights)

    def __call__(self, inputs: Floats) -> Floats:
        """All groups' outputs in one row, from all groups' inputs in one row."""
        if inputs.size != self.input_scales.size:
            raise ValueError(f"a dense layer reads {self.input_scales.size} numbers, not {inputs.size}")
        floor = 0.0 if self.relu else -np.inf
        return _multiply(inputs, self._aligned, self.input_scales, self.output_scales, self.biases, floor)


@kernel
def _multiply(
    inputs: Floats, weights: Array, input_scales: Floats, output_scales: Floats, biases: Floats, floor: float
) -> Floats:
    groups, blocks, count, _ = weights.shape
    scaled, result = np.empty(groups * count, np.float32), np.empty(biases.size, np.float32)
    for index in range(groups * count):
        scaled[index] = item(inputs, index) * item(input_scales, index)
    for block in range(groups * blocks):
        first, at = block // blocks * count, block * count * _BLOCK
        # Four sums at once hide the latency of each addition.
        even_low = even_high = odd_low = odd_high = load(weights, at) * 0
        for index in range(first, first + count - 1, 2):
            even, odd = item(scaled, index), item(scaled, index + 1)
            even_low += load(weights, at) * even
            even_high += load(weights, at + LANES) * even
            odd_low += load(weights, at + 2 * LANES) * odd
            odd_high += load(weights, at + 3 * LANES) * odd
            at += 2 * _BLOCK
        if count % 2:
            even_low += load(weights, at) * item(scaled, first + count - 1)
            even_high += load(weights, at + LANES) * item(scaled, first + count - 1)
        low, high = block * _BLOCK, block * _BLOCK + LANES
        store(result, low, maximum((even_low + odd_low) * load(output_scales, low) + load(biases, low), floor))
        store(result, high, maximum((even_high + odd_high) * load(output_scales, high) + load(biases, high), floor))
    return result
