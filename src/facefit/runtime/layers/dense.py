"""Fully connected layers with 8-bit weights: for one face, reading the weights is the whole cost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from facefit.runtime.kernel import Array, Floats, helper, kernel
from facefit.runtime.simd.lanes import (
    HAS_WIDE_REGISTERS,
    LANES,
    aligned,
    largest,
    load,
    load_several,
    magnitude,
    maximum,
    padded,
    store,
    total,
)
from facefit.runtime.simd.pairs import LARGEST_PAIRED, LARGEST_SUM, add_products, as_floats, load_pairs, no_sums

_VECTORS = (0, 0)
_BLOCK = LANES * len(_VECTORS)


class PackedDense(NamedTuple):
    """A layer as `multiply` reads it; or several of one shape, along a further first axis."""

    weights: Array
    """(groups, blocks, pairs of inputs, 64)"""
    floats: Floats
    """For each group, a row of its input scales, output scales and biases."""
    inputs: int
    """Of each group."""
    floor: float
    """0 for a ReLU, and otherwise minus infinity."""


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
    def quantised(cls, weights: Array, biases: Array, relu: bool = False, typical: Array | None = None) -> Dense:
        """From ([groups,] inputs, outputs) weights and ([groups,] outputs) biases.

        The rounding error is made zero at the `typical` input, which matters for inputs far from zero.
        """
        weights, biases = weights.reshape(-1, *weights.shape[-2:]), biases.reshape(-1, biases.shape[-1])
        extra = -weights.shape[2] % _BLOCK
        weights, biases = np.pad(weights, [(0, 0), (0, 0), (0, extra)]), np.pad(biases, [(0, 0), (0, extra)])
        output_scales = np.sqrt(np.mean(weights**2, axis=1, keepdims=True)) + 1e-20
        input_scales = np.abs(weights / output_scales).max(2, keepdims=True) / 127 + 1e-12
        quantised = np.rint(weights / output_scales / input_scales).astype(np.int8)
        if typical is not None:
            biases = biases + typical @ (weights - quantised * output_scales * input_scales)
        blocked = np.ascontiguousarray(quantised.reshape(*quantised.shape[:2], -1, _BLOCK).swapaxes(1, 2))
        scales = input_scales[..., 0].astype(np.float32), output_scales[:, 0].astype(np.float32)
        return cls(blocked, *scales, biases.astype(np.float32), relu)

    def arrays(self) -> tuple[Floats, Floats]:
        """The (groups, inputs, outputs) weights and the biases, padding included."""
        quantised = self.weights.swapaxes(1, 2).reshape(*self.input_scales.shape, -1)
        return quantised * self.input_scales[..., None] * self.output_scales[:, None], self.biases

    @cached_property
    def packed(self) -> PackedDense:
        groups, blocks, inputs, _ = self.weights.shape
        extra = padded(inputs) - inputs
        weights = np.pad(self.weights, [(0, 0), (0, 0), (0, extra), (0, 0)]).reshape(groups, blocks, -1, 2, _BLOCK)
        rows = np.hstack([np.pad(self.input_scales, [(0, 0), (0, extra)]), self.output_scales, self.biases])
        weights = aligned(weights.swapaxes(3, 4)).reshape(groups, blocks, -1, 2 * _BLOCK)
        return PackedDense(weights, aligned(rows), inputs, 0.0 if self.relu else -np.inf)

    def __call__(self, inputs: Floats) -> Floats:
        """All groups' outputs in one row, from all groups' inputs in one row."""
        return multiply(inputs.reshape(-1), self.packed)


def stacked(layers: Sequence[Dense]) -> PackedDense:
    """Layers of one shape, from which `unstacked` takes each."""
    if not layers:
        return PackedDense(np.empty((0,) * 5, np.int8), np.empty((0,) * 3, np.float32), 0, 0.0)
    weights = np.array([each.packed.weights for each in layers])
    floats = np.array([each.packed.floats for each in layers])
    return layers[0].packed._replace(weights=aligned(weights), floats=aligned(floats))


@helper
def unstacked(stack: PackedDense, index: int) -> PackedDense:
    return PackedDense(stack.weights[index], stack.floats[index], stack.inputs, stack.floor)


@kernel
def multiply(inputs: Floats, layer: PackedDense) -> Floats:
    weights, rows, count, floor = layer
    groups, blocks, pairs, _ = weights.shape
    outputs = blocks * _BLOCK
    if len(inputs) != groups * count:
        raise ValueError("a dense layer reads another number of inputs")
    length, full = 2 * pairs, count // LANES * LANES
    scaled, quantised = np.empty(groups * length, np.float32), np.empty(groups * length, np.int16)
    peaks = most = zero = load(rows, 0) * 0
    for group in range(groups):
        row, sizes = group * rows.shape[1], zero
        store(scaled, (group + 1) * length - LANES, zero)
        for at in range(full, count):
            scaled[group * length + at] = inputs[group * count + at]
        for at in range(0, length, LANES):
            values = load(inputs, group * count + at) if at < full else load(scaled, group * length + at)
            values = values * load(rows, row + at)
            store(scaled, group * length + at, values)
            peaks, sizes = maximum(peaks, magnitude(values)), sizes + magnitude(values)
        most = maximum(most, sizes)
    # The inputs get as many bits as leave room for any sum of them.
    unit = max(largest(peaks) / LARGEST_PAIRED, total(most) * (128 / LARGEST_SUM), 1e-30)
    for at in range(0, len(quantised), LANES):
        store(quantised, at, load(scaled, at) * (1 / unit))

    result, tap = np.empty(groups * outputs, np.float32), 0
    for group in range(groups):
        for first in range(0, outputs, _BLOCK):
            # Several sums hide the latency of each addition: two, or four in turn where the registers hold them.
            s0 = s1 = s2 = s3 = no_sums(_VECTORS)
            for at in range(group * length, (group + 1) * length, 4):
                s0 = add_products(s0, load_pairs(weights, tap, _VECTORS), quantised, at)
                s1 = add_products(s1, load_pairs(weights, tap + 2 * _BLOCK, _VECTORS), quantised, at + 2)
                tap += 4 * _BLOCK
                if HAS_WIDE_REGISTERS:
                    s0, s1, s2, s3 = s2, s3, s0, s1
            sums = (as_floats(s0) + as_floats(s1) + as_floats(s2) + as_floats(s3)) * unit
            at = group * rows.shape[1] + length + first
            scales, biases = load_several(rows, at, _VECTORS), load_several(rows, at + outputs, _VECTORS)
            store(result, group * outputs + first, maximum(sums * scales + biases, floor))
    return result


@helper
def joined(first: Floats, second: Floats) -> Floats:
    """Two rows of inputs as one. Numba's own concatenation is slow to compile."""
    result = np.empty(len(first) + len(second), np.float32)
    for index in range(len(first)):
        result[index] = first[index]
    for index in range(len(second)):
        result[np.uint64(len(first) + index)] = second[index]
    return result


@kernel
def dot(values: Array, weights: Array) -> float:
    """Over the values; there may be more weights. Numba's own product would load a BLAS library."""
    result = 0.0
    for index in range(len(values)):
        result += values[index] * weights[index]
    return result
