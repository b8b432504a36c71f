"""An image with its halvings, and warps that read from the level that does not alias."""

from typing import Any, NamedTuple

import numpy as np

from facefit.compute.bilinear import interpolate
from facefit.compute.kernel import Bytes, Floats, helper, kernel, routine
from facefit.compute.lanes import LANES, item, load, maximum, minimum, store
from facefit.geometry.placement import Placement, Points

_LARGEST_STEP = 1.6  # Source pixels per output pixel beyond which the next level is read.
_RAMP = np.arange(LANES, dtype=np.float32)


class Pyramid(NamedTuple):
    """Full-range 8-bit luma at full, half, quarter... size, end to end in one flat array."""

    pixels: Bytes
    height: int
    width: int

    @classmethod
    def of(cls, luma: Bytes) -> "Pyramid":
        """Build the pyramid of an (H, W) image."""
        pyramid = cls.blank(*luma.shape)
        pyramid.luma[...] = luma
        return pyramid.halved()

    @classmethod
    def blank(cls, height: int, width: int) -> "Pyramid":
        """Room for one. Write its full-size image, and then call `halved`."""
        return cls(np.empty(height * width * 4 // 3 + width + 2, np.uint8), height, width)

    def halved(self) -> "Pyramid":
        _fill_levels(self.pixels, self.pixels, self.height, self.width)
        return self

    @property
    def luma(self) -> Bytes:
        """The full-size (H, W) image."""
        return self.pixels[: self.height * self.width].reshape(self.height, self.width)

    def view(self, placement: Placement, size: int, face_size: float) -> Floats:
        """An upright square picture in whose middle the placed face is `face_size` pixels wide."""
        across = placement.axis / face_size
        return warp(self, placement.centre, across, 1j * across, size, size)


@kernel
def _fill_levels(pixels: Bytes, same_pixels: Bytes, height: int, width: int) -> None:
    """The array comes twice: LLVM will not vectorise a loop that it sees reading and writing one array."""
    start = 0
    while min(height, width) >= 2:
        end = start + height * width
        for row in range(height // 2):
            upper = pixels[start + 2 * row * width :]
            lower = upper[width:]
            halved = same_pixels[end + row * (width // 2) :]
            for x in range(width // 2):
                total = item(upper, 2 * x) + item(upper, 2 * x + 1) + item(lower, 2 * x) + item(lower, 2 * x + 1)
                halved[x] = np.uint16(total + 2) >> 2
        start, height, width = end, height // 2, width // 2


@helper
def _level_for(image: Pyramid, step: float) -> tuple[int, int, int, float]:
    start, height, width, shrink = 0, image.height, image.width, 1.0
    while step * shrink > _LARGEST_STEP and min(height, width) >= 2:
        start, height, width, shrink = start + height * width, height // 2, width // 2, shrink / 2
    return start, height, width, shrink


@helper
def _clamped(image: Pyramid, start: int, height: int, width: int, xs: Any, ys: Any) -> Any:
    """Samples of one level, whose border is repeated beyond it."""
    xs, ys = minimum(maximum(xs, 0), width - 1), minimum(maximum(ys, 0), height - 1)
    return interpolate(image.pixels, start, width, xs, ys)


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
    """The same, into a flat array from `at` on. A row's last vector spills over, so one more must fit."""
    start, height, width, shrink = _level_for(image, np.sqrt(across.real**2 + across.imag**2))
    across, down = across * shrink, down * shrink
    centre = (centre + (0.5 + 0.5j)) * shrink - (0.5 + 0.5j)
    corner = centre - across * ((columns - 1) / 2) - down * ((rows - 1) / 2)
    ramp = load(_RAMP, 0)
    for row in range(rows):
        origin = corner + down * row
        for column in range(0, columns, LANES):
            xs, ys = (ramp + column) * across.real + origin.real, (ramp + column) * across.imag + origin.imag
            store(result, at + row * columns + column, _clamped(image, start, height, width, xs, ys))


@kernel
def standardize(view: Floats) -> Floats:
    """Bring a view to zero mean and unit spread in place, so that exposure does not matter."""
    values = view.reshape(view.size)
    total, squares = 0.0, 0.0
    for index in range(len(values)):
        total += values[index]
        squares += values[index] * values[index]
    mean = total / len(values)
    gain = np.float32(1 / np.sqrt(squares / len(values) - mean * mean + 16))  # Blank views stay flat.
    for index in range(len(values)):
        values[index] = (values[index] - np.float32(mean)) * gain
    return view


@kernel
def sample(image: Pyramid, points: Points, step: float) -> Floats:
    """The grays at an array of points that lie about `step` pixels apart."""
    start, height, width, shrink = _level_for(image, step)
    count = points.size
    all_xs, all_ys = np.zeros(count + LANES, np.float32), np.zeros(count + LANES, np.float32)
    result = np.empty(count + LANES, np.float32)
    for index in range(count):
        all_xs[index], all_ys[index] = item(points, index).real, item(points, index).imag
    for at in range(0, count, LANES):
        xs, ys = (load(all_xs, at) + 0.5) * shrink - 0.5, (load(all_ys, at) + 0.5) * shrink - 0.5
        store(result, at, _clamped(image, start, height, width, xs, ys))
    return result[:count].reshape(points.shape)
