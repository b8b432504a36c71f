"""Two operations whose stock CPU versions take most of a training step. A test pins each to the stock one."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from facefit.runtime.kernel import Array, Floats, helper, kernel
from facefit.runtime.simd.lanes import LANES, load, maximum, minimum, store

_RUN = 64  # Pixels summed in registers before they join a total.


def depthwise(maps: Tensor, weights: Tensor, stride: int) -> Tensor:
    """A 3x3 filter for each channel, with zero padding."""
    if not maps.is_cpu:
        return functional.conv2d(maps, weights, None, stride, 1, groups=len(weights))
    result: Tensor = _Depthwise.apply(maps, weights.to(maps.dtype), stride)
    return result


def normalise(maps: Tensor, norm: nn.BatchNorm2d, relu: bool) -> Tensor:
    """Batch normalisation and an optional ReLU, in two passes over memory."""
    if not (norm.training and maps.is_cpu):
        scaled: Tensor = norm(maps)
        return functional.relu(scaled) if relu else scaled
    result: Tensor = _Normalise.apply(maps, norm.weight, norm.bias, norm, relu)
    return result


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weights: Tensor, stride: int) -> Tensor:
        context.save_for_backward(maps, weights)
        context.stride = stride
        return functional.conv2d(maps, weights, None, stride, 1, groups=len(weights))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        (maps, weights), stride = context.saved_tensors, context.stride
        layout = [stride] * 2, [1, 1], [1, 1], False, [0, 0], len(weights)
        of_weights = torch.ops.aten.convolution_backward(gradient, maps, weights, None, *layout, [False, True, False])
        # The maps' gradient is itself a forward convolution, which is many times faster.
        if stride > 1:
            spread = torch.zeros_like(maps)
            spread[:, :, ::stride, ::stride] = gradient
            gradient = spread
        return functional.conv2d(gradient, weights.flip(2, 3), None, 1, 1, groups=len(weights)), of_weights[1], None


def _pixels(maps: Tensor) -> Array:
    """(pixels, channels), with bfloat16 as the uint16 that `lanes` reads."""
    rows = maps.detach().permute(0, 2, 3, 1).reshape(-1, maps.shape[1]).contiguous()
    return (rows.view(torch.uint16) if rows.dtype == torch.bfloat16 else rows).numpy()


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, maps: Tensor, weight: Tensor, bias: Tensor, norm: Any, relu: bool) -> Tensor:
        inputs, result = _pixels(maps), torch.empty_like(maps, memory_format=torch.channels_last)
        ones = np.ones(len(weight), np.float32)
        mean, squares = _sums(inputs, inputs, 0 * ones, ones) / len(inputs)
        variance = np.maximum(squares - mean * mean, 0)
        for running, latest in ((norm.running_mean.numpy(), mean), (norm.running_var.numpy(), variance)):
            running += 0.03 * (latest - running)
        inverse_deviation = 1 / np.sqrt(variance + norm.eps)
        gain = weight.detach().numpy() * inverse_deviation
        offset = bias.detach().numpy() - mean * gain
        _scale(inputs, gain, offset, 0.0 if relu else -np.inf, _pixels(result))
        context.saved = inputs, mean, inverse_deviation, gain, (gain, offset) if relu else (0 * ones, ones)
        return result

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        inputs, mean, inverse_deviation, gain, gate = context.saved
        incoming, result = _pixels(gradient), torch.empty_like(gradient, memory_format=torch.channels_last)
        of_bias, product = _sums(incoming, inputs, *gate)
        of_weight = (product - mean * of_bias) * inverse_deviation
        slope = -gain * of_weight * inverse_deviation / len(inputs)
        offset = -gain * of_bias / len(inputs) - slope * mean
        _pass_back(incoming, inputs, gate[0], gate[1], gain, slope, offset, _pixels(result))
        return result, torch.from_numpy(of_weight), torch.from_numpy(of_bias), None, None


@helper
def _is_open(inputs: Any, gain: Any, offset: Any) -> Any:
    """1 in each lane where the ReLU lets its input through, and otherwise 0."""
    return minimum(maximum((inputs * gain + offset) * 1e20, 0), 1)


@kernel
def _sums(values: Array, inputs: Array, gain: Floats, offset: Floats) -> Floats:
    """For each channel, the sums of `values` and of `values * inputs` where the ReLU is open."""
    pixels, channels = inputs.shape
    totals = np.zeros((2, channels), np.float32)
    for start in range(0, pixels, _RUN):
        for first in range(0, channels, LANES):
            own_gain, own_offset = load(gain, first), load(offset, first)
            total = product = own_gain * 0
            for at in range(start * channels + first, min(start + _RUN, pixels) * channels, channels):
                read = load(inputs, at)
                passed = load(values, at) * _is_open(read, own_gain, own_offset)
                total += passed
                product += passed * read
            store(totals, first, load(totals, first) + total)
            store(totals, channels + first, load(totals, channels + first) + product)
    return totals


@kernel
def _scale(inputs: Array, gain: Floats, offset: Floats, floor: float, result: Array) -> None:
    pixels, channels = inputs.shape
    for pixel in range(pixels):
        for first in range(0, channels, LANES):
            at = pixel * channels + first
            store(result, at, maximum(load(inputs, at) * load(gain, first) + load(offset, first), floor))


@kernel
def _pass_back(
    incoming: Array,
    inputs: Array,
    gate_gain: Floats,
    gate_offset: Floats,
    gain: Floats,
    slope: Floats,
    offset: Floats,
    result: Array,
) -> None:
    pixels, channels = inputs.shape
    for pixel in range(pixels):
        for first in range(0, channels, LANES):
            at = pixel * channels + first
            read = load(inputs, at)
            gate = _is_open(read, load(gate_gain, first), load(gate_offset, first))
            direct = load(incoming, at) * gate * load(gain, first)
            store(result, at, direct + read * load(slope, first) + load(offset, first))
