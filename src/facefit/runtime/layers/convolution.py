"""Convolutions on (N, H, W, C) float32 maps, whose output channels fill whole vectors.

Full convolutions multiply in 16 bits, which is as exact as the weights are stored.
"""

from typing import Any

import numpy as np

from facefit.runtime.kernel import Array, Floats, helper, routine
from facefit.runtime.simd.lanes import LANES, item, largest, load, load_several, magnitude, maximum, store
from facefit.runtime.simd.pairs import LARGEST_PAIRED, LARGEST_SUM, add_products, as_floats, load_pairs, no_sums

_TILE = 6  # Output pixels summed at once: the most whose sums fit AVX2's sixteen registers.
_LARGEST_INPUT = 2**13


def paired_weights(weights: Array, block: int) -> tuple[Array, Floats]:
    """(size, size, in, out) weights as the flat int16 that `convolve` reads, and each output's unit.

    They get as many bits as leave room for any sum. The order is (blocks of outputs, rows of the
    filter, pairs along a row, outputs of the block, 2).
    """
    rows = weights.reshape(len(weights), -1, weights.shape[3]).astype(np.float32)
    sizes = np.abs(rows)
    units = np.maximum(sizes.max((0, 1)) / LARGEST_PAIRED, sizes.sum((0, 1)) * (1.1 * _LARGEST_INPUT / LARGEST_SUM))
    quantised = np.pad(np.rint(rows / (units + 1e-30)).astype(np.int16), [(0, 0), (0, rows.shape[1] % 2), (0, 0)])
    return quantised.reshape(len(rows), -1, 2, len(units) // block, block).transpose(3, 0, 1, 4, 2).ravel(), units


@helper
def _peak(values: Floats) -> float:
    """The largest magnitude in an array, or a tiny one if all are zero."""
    result, in_vectors = np.float32(1e-20), values.size // (2 * LANES) * (2 * LANES)
    if in_vectors:
        one = other = load(values, 0)
        for at in range(0, in_vectors, 2 * LANES):
            one, other = maximum(magnitude(load(values, at)), one), maximum(magnitude(load(values, at + LANES)), other)
        result = max(result, largest(maximum(one, other)))
    for at in range(in_vectors, values.size):
        result = max(result, abs(item(values, at)))
    return float(result)


@helper
def _quantise(maps: Floats, padding: int, gain: float) -> Array:
    """Flat int16, padded with zeros."""
    count, height, width, channels = maps.shape
    if not padding:
        count, height, width = 1, 1, count * height * width
    length, line = width * channels, (width + 2 * padding) * channels
    size = count * (height + 2 * padding) * line + 1  # The last pair of a row may reach one further.
    quantised = np.zeros(size, np.int16) if padding else np.empty(size, np.int16)
    for number in range(count * height):
        first = (number + (2 * (number // height) + 1) * padding) * line + padding * channels
        if length < LANES:
            for at in range(length):
                quantised[first + at] = np.rint(item(maps, number * length + at) * gain)
            continue
        for step in range(0, length, LANES):
            at = min(step, length - LANES)
            store(quantised, first + at, load(maps, number * length + at) * gain)
    return quantised


@routine
def convolve(
    maps: Floats,
    weights: Array,
    numbers: Floats,
    size: int,
    stride: int,
    padding: int,
    floor: float,
    vectors: tuple[int, ...],
) -> Floats:
    """Convolve zero-padded maps, and raise what is under `floor` (0 for a ReLU) to it.

    `numbers` holds the biases and then the weights' units. A block of outputs is `len(vectors)` vectors.
    """
    unit = _peak(maps) / _LARGEST_INPUT
    quantised = _quantise(maps, padding, 1 / unit)
    count, channels, outputs, block = len(maps), maps.shape[3], len(numbers) // 2, LANES * len(vectors)
    height, width = maps.shape[1] + 2 * padding, maps.shape[2] + 2 * padding
    rows, columns, run = (height - size) // stride + 1, (width - size) // stride + 1, (size * channels + 1) // 2
    pixels = count * rows * columns
    # A last, short tile is filled up with the first pixel, whose results are cut off again.
    corners, taps = np.zeros(pixels + _TILE, np.int32), np.empty(size * run, np.int64)
    result = np.empty((pixels + _TILE) * outputs, np.float32)
    for index in range(count):
        for row in range(rows):
            corner, pixel = (index * height + row * stride) * width * channels, (index * rows + row) * columns
            for column in range(columns):
                corners[np.uint64(pixel + column)] = corner + column * stride * channels
    for line in range(size):
        for pair in range(run):
            taps[line * run + pair] = line * width * channels + 2 * pair

    for first in range(0, outputs, block):
        bias, scale = load_several(numbers, first, vectors), load_several(numbers, outputs + first, vectors) * unit
        for pixel in range(0, pixels, _TILE):
            c0, c1, c2 = item(corners, pixel), item(corners, pixel + 1), item(corners, pixel + 2)
            c3, c4, c5 = item(corners, pixel + 3), item(corners, pixel + 4), item(corners, pixel + 5)
            s0 = s1 = s2 = s3 = s4 = s5 = no_sums(vectors)
            for tap in range(len(taps)):
                pairs, at = load_pairs(weights, 2 * (first * len(taps) + tap * block), vectors), item(taps, tap)
                s0 = add_products(s0, pairs, quantised, c0 + at)
                s1 = add_products(s1, pairs, quantised, c1 + at)
                s2 = add_products(s2, pairs, quantised, c2 + at)
                s3 = add_products(s3, pairs, quantised, c3 + at)
                s4 = add_products(s4, pairs, quantised, c4 + at)
                s5 = add_products(s5, pairs, quantised, c5 + at)
            at = pixel * outputs + first
            store(result, at, maximum(as_floats(s0) * scale + bias, floor))
            store(result, at + outputs, maximum(as_floats(s1) * scale + bias, floor))
            store(result, at + 2 * outputs, maximum(as_floats(s2) * scale + bias, floor))
            store(result, at + 3 * outputs, maximum(as_floats(s3) * scale + bias, floor))
            store(result, at + 4 * outputs, maximum(as_floats(s4) * scale + bias, floor))
            store(result, at + 5 * outputs, maximum(as_floats(s5) * scale + bias, floor))
    return result[: pixels * outputs].reshape(count, rows, columns, outputs)


@routine
def convolve_depthwise(maps: Floats, numbers: Floats, stride: int, floor: float) -> Floats:
    """Convolve each channel with its own 3x3 filter, zero-padded. `numbers` is the biases, then the filters."""
    count, height, width, channels = maps.shape
    rows, columns = (height - 1) // stride + 1, (width - 1) // stride + 1
    result = np.empty((count, rows, columns, channels), np.float32)
    for line in range(count * rows):
        index, y = line // rows, line % rows * stride
        # A row beyond the edge is read from the middle row instead, with no weight.
        has_upper, has_lower = y > 0, y < height - 1
        up, down = -has_upper * width * channels, has_lower * width * channels
        for first in range(0, channels, LANES):
            left = _filter_column(numbers, first + channels, channels, has_upper, has_lower)
            middle = _filter_column(numbers, first + 2 * channels, channels, has_upper, has_lower)
            right = _filter_column(numbers, first + 3 * channels, channels, has_upper, has_lower)
            bias = load(numbers, first)
            for column in range(columns):
                at = ((index * height + y) * width + column * stride) * channels + first
                total = bias + _filtered(maps, at, up, down, middle)
                if column:
                    total += _filtered(maps, at - channels, up, down, left)
                if column * stride < width - 1:
                    total += _filtered(maps, at + channels, up, down, right)
                store(result, (line * columns + column) * channels + first, maximum(total, floor))
    return result


@helper
def _filter_column(numbers: Floats, at: int, channels: int, has_upper: bool, has_lower: bool) -> Any:
    return load(numbers, at) * has_upper, load(numbers, at + 3 * channels), load(numbers, at + 6 * channels) * has_lower


@helper
def _filtered(maps: Floats, at: int, up: int, down: int, column: Any) -> Any:
    return load(maps, at + up) * column[0] + load(maps, at) * column[1] + load(maps, at + down) * column[2]


@routine
def add_into(maps: Floats, other: Floats) -> None:
    """Add maps of the same size, or of half the size with each pixel repeated."""
    count, height, width, channels = maps.shape
    shift = int(other.shape[1] != height)
    if other.shape != (count, (height + shift) >> shift, (width + shift) >> shift, channels):
        raise ValueError("a network adds maps that do not match")
    for line in range(count * height):
        source = (line // height * other.shape[1] + (line % height >> shift)) * other.shape[2]
        for column in range(width):
            at, other_at = (line * width + column) * channels, (source + (column >> shift)) * channels
            for first in range(0, channels, LANES):
                store(maps, at + first, load(maps, at + first) + load(other, other_at + first))
