"""Convolutions on (N, H, W, C) float32 maps, whose output channels fill whole vectors."""

import numpy as np

from facefit.compute.kernel import Floats, helper, routine
from facefit.compute.lanes import LANES, item, load, load_several, maximum, store

_TILE = 6  # Output pixels summed at once: the most whose sums fit AVX2's sixteen registers.


@helper
def _with_border(maps: Floats, border: int) -> Floats:
    count, height, width, channels = maps.shape
    framed = np.empty((count, height + 2 * border, width + 2 * border, channels), np.float32)
    lines, length = framed.reshape(count * framed.shape[1], framed.shape[2] * channels), width * channels
    for number in range(len(lines)):
        line, row = lines[number], number % framed.shape[1] - border
        for at in range(len(line)):
            line[at] = 0
        if 0 <= row < height:
            inside, first = line[border * channels :], (number // framed.shape[1] * height + row) * length
            for at in range(length):
                inside[at] = item(maps, first + at)
    return framed


@routine
def convolve(
    maps: Floats,
    weights: Floats,
    bias: Floats,
    size: int,
    stride: int,
    border: int,
    floor: float,
    vectors: tuple[int, ...],
) -> Floats:
    """Convolve zero-bordered maps, and raise what is under `floor` (0 for a ReLU) to it.

    Output channels are worked out in blocks of `len(vectors)` vectors. `weights` is flat, in the
    order (blocks, size, size, in channels, block).
    """
    if border:
        maps = _with_border(maps, border)
    count, height, width, channels = maps.shape
    rows, columns, outputs = (height - size) // stride + 1, (width - size) // stride + 1, len(bias)
    block = LANES * len(vectors)
    result = np.empty((count, rows, columns, outputs), np.float32)

    corners = np.empty(count * rows * columns, np.int64)
    pixels = 0
    for index in range(count):
        for row in range(rows):
            for column in range(columns):
                corners[pixels] = ((index * height + row * stride) * width + column * stride) * channels
                pixels += 1

    last, run = pixels - 1, size * channels
    for p0 in range(0, pixels, _TILE):
        # A last, short tile works its final pixel out several times.
        p1, p2, p3 = min(p0 + 1, last), min(p0 + 2, last), min(p0 + 3, last)
        p4, p5 = min(p0 + 4, last), min(p0 + 5, last)
        c0, c1, c2, c3, c4, c5 = corners[p0], corners[p1], corners[p2], corners[p3], corners[p4], corners[p5]
        tap = 0
        for first in range(0, outputs, block):
            s0 = s1 = s2 = s3 = s4 = s5 = load_several(bias, first, vectors)
            for line in range(size):
                for at in range(line * width * channels, line * width * channels + run):
                    weight = load_several(weights, tap, vectors)
                    tap += block
                    s0 += weight * item(maps, c0 + at)
                    s1 += weight * item(maps, c1 + at)
                    s2 += weight * item(maps, c2 + at)
                    s3 += weight * item(maps, c3 + at)
                    s4 += weight * item(maps, c4 + at)
                    s5 += weight * item(maps, c5 + at)
            store(result, p0 * outputs + first, maximum(s0, floor))
            store(result, p1 * outputs + first, maximum(s1, floor))
            store(result, p2 * outputs + first, maximum(s2, floor))
            store(result, p3 * outputs + first, maximum(s3, floor))
            store(result, p4 * outputs + first, maximum(s4, floor))
            store(result, p5 * outputs + first, maximum(s5, floor))
    return result


@routine
def convolve_depthwise(maps: Floats, weights: Floats, bias: Floats, stride: int, floor: float) -> Floats:
    """Convolve each channel with its own 3x3 filter, from flat (3, 3, channels) weights, under a zero border."""
    count, height, width, channels = maps.shape
    rows, columns = (height - 1) // stride + 1, (width - 1) // stride + 1
    result = np.empty((count, rows, columns, channels), np.float32)
    for line in range(count * rows):
        index, y = line // rows, line % rows * stride
        middle = (index * height + y) * width * channels
        # A row beyond the edge is read from the middle row instead, with no weight.
        has_upper, has_lower = y > 0, y < height - 1
        upper, lower = middle - has_upper * width * channels, middle + has_lower * width * channels
        for first in range(0, channels, LANES):
            for column in range(columns):
                x = column * stride
                total = load(bias, first)
                for offset in range(3):
                    if 0 <= x + offset - 1 < width:
                        at, tap = (x + offset - 1) * channels + first, offset * channels + first
                        total += (
                            load(maps, upper + at) * (load(weights, tap) * has_upper)
                            + load(maps, middle + at) * load(weights, tap + 3 * channels)
                            + load(maps, lower + at) * (load(weights, tap + 6 * channels) * has_lower)
                        )
                store(result, (line * columns + column) * channels + first, maximum(total, floor))
    return result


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
