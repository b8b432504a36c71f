"""An image with its halvings, and warps that read from the level that does not alias."""

from typing import NamedTuple

import numpy as np

from facefit.geometry.similarity import Points, Similarity
from facefit.runtime.kernel import Bytes, Floats, helper, kernel, routine
from facefit.runtime.simd.bilinear import fetch, interpolate, place
from facefit.runtime.simd.lanes import LANES, item, load, maximum, minimum, store
from facefit.runtime.simd.octets import OCTETS, halve

LARGEST_STEP = 1.6
"""Source pixels per output pixel beyond which the next level is read."""
BLANK_VARIANCE = 16
"""Added to a view's own when it is standardised, so that a blank one stays flat."""

_BATCH = 512  # Samples made at once, whose workings stay in the nearest cache.
_RAMP = np.arange(LANES, dtype=np.float32)


class Pyramid(NamedTuple):
    """Full-range 8-bit luma at full, half, quarter... size, end to end in one flat array."""

    pixels: Bytes
    height: int
    width: int
    ceiling: int = 255
    """Every sample is clipped to this gray."""

    @classmethod
    def of(cls, luma: Bytes) -> Pyramid:
        """Build the pyramid of an (H, W) image."""
        pyramid = cls.blank(*luma.shape)
        pyramid.luma[...] = luma
        fill_levels(*pyramid[:3])
        return pyramid

    @classmethod
    def blank(cls, height: int, width: int) -> Pyramid:
        """Room for one. Write its full-size image, and then call `fill_levels`."""
        return cls(np.empty(height * width * 4 // 3 + width + 2 * OCTETS, np.uint8), height, width)

    @property
    def luma(self) -> Bytes:
        """The full-size (H, W) image."""
        return self.pixels[: self.height * self.width].reshape(self.height, self.width)

    def view(self, transform: Similarity, size: int, face_size: float) -> Floats:
        """An upright square picture in whose middle the placed face is `face_size` pixels wide."""
        across = transform.axis / face_size
        return warp(self, transform.centre, across, 1j * across, size, size)


@kernel
def fill_levels(pixels: Bytes, height: int, width: int) -> None:
    start = 0
    while min(height, width) >= 2:
        end = start + height * width
        for row in range(height // 2):
            upper = start + 2 * row * width
            for x in range(0, width // 2, OCTETS):  # What spills over a row's end is written again by the next.
                halve(pixels, upper + 2 * x, upper + width + 2 * x, end + row * (width // 2) + x)
        start, height, width = end, height // 2, width // 2


@helper
def _level_for(image: Pyramid, step: float) -> tuple[int, int, int, float]:
    start, height, width, shrink = 0, image.height, image.width, 1.0
    while step * shrink > LARGEST_STEP and min(height, width) >= 2:
        start, height, width, shrink = start + height * width, height // 2, width // 2, shrink / 2
    return start, height, width, shrink


@helper
def _read_level(
    result: Floats, at: int, count: int, image: Pyramid, start: int, height: int, width: int, room: Floats
) -> None:
    """Samples of one level, whose border is repeated beyond it. `room` holds rows of x, of y, and one to work in."""
    ys, words, pixels, ceiling = room.shape[1], 2 * room.shape[1], image.pixels, image.ceiling
    for index in range(0, count, LANES):
        x, y = maximum(load(room, index), 0), maximum(load(room, ys + index), 0)
        x, y = place(room, words + index, width, minimum(x, width - 1), minimum(y, height - 1))
        store(room, index, x)
        store(room, ys + index, y)
    for index in range(0, count, LANES):
        for lane in range(LANES):
            fetch(room, words + index + lane, pixels, start, width)
    for index in range(0, count, LANES):
        grays = interpolate(room, words + index, load(room, index), load(room, ys + index))
        store(result, at + index, minimum(grays, ceiling))


@kernel
def warp(image: Pyramid, centre: complex, across: complex, down: complex, rows: int, columns: int) -> Floats:
    """Sample a (rows, columns) grid about `centre`, repeating the image's border beyond it.

    `across` and `down` are the steps in the image, as x + iy, for one output column and one row.
    """
    result = np.empty(rows * columns + LANES, np.float32)
    warp_into(result, 0, image, centre, across, down, rows, columns)
    return result[: rows * columns].reshape(rows, columns)


@routine
def warp_into(
    result: Floats, at: int, image: Pyramid, centre: complex, across: complex, down: complex, rows: int, columns: int
) -> None:
    """The same, into a flat array from `at` on. The last vector spills over, so one more must fit."""
    start, height, width, shrink = _level_for(image, np.sqrt(across.real**2 + across.imag**2))
    across, down = across * shrink, down * shrink
    centre = (centre + (0.5 + 0.5j)) * shrink - (0.5 + 0.5j)
    corner = centre - across * ((columns - 1) / 2) - down * ((rows - 1) / 2)
    ramp, batch = load(_RAMP, 0), max(_BATCH // max(columns, 1), 1)
    room = np.empty((3, min(batch, rows) * columns + LANES), np.float32)
    for top in range(0, rows, batch):
        count = min(batch, rows - top)
        for column in range((columns - 1) // LANES * LANES, -1, -LANES):  # From the right, so that spills are mended.
            xs, ys = (ramp + column) * across.real, (ramp + column) * across.imag
            for row in range(count):
                origin = corner + down * (top + row)
                store(room, row * columns + column, xs + origin.real)
                store(room, room.shape[1] + row * columns + column, ys + origin.imag)
        _read_level(result, at + top * columns, count * columns, image, start, height, width, room)


@kernel
def standardize(view: Floats) -> Floats:
    """Bring a view to zero mean and unit spread in place, so that exposure does not matter."""
    values = view.reshape(view.size)
    total, squares = 0.0, 0.0
    for index in range(len(values)):
        total += values[index]
        squares += values[index] * values[index]
    mean = total / len(values)
    gain = np.float32(1 / np.sqrt(squares / len(values) - mean * mean + BLANK_VARIANCE))
    for index in range(len(values)):
        values[index] = (values[index] - np.float32(mean)) * gain
    return view


@kernel
def sample(image: Pyramid, points: Points, step: float) -> Floats:
    """The grays at an array of points that lie about `step` pixels apart."""
    start, height, width, shrink = _level_for(image, step)
    count = points.size
    room, result = np.empty((3, count + LANES), np.float32), np.empty(count + LANES, np.float32)
    for index in range(count):
        point = item(points, index)
        room[0, index], room[1, index] = (point.real + 0.5) * shrink - 0.5, (point.imag + 0.5) * shrink - 0.5
    _read_level(result, 0, count, image, start, height, width, room)
    return result[:count].reshape(points.shape)
