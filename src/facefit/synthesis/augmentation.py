"""Random changes to how a view looks, which leave its labels true."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from PIL import Image
from scipy import ndimage

from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid, warp
from facefit.runtime.kernel import Array, Floats, kernel

_NOISE = np.random.default_rng(0).standard_normal(1 << 20, np.float32)  # Slicing it beats drawing anew.


def noise_like(array: Floats, rng: Generator) -> Floats:
    """Standard normal noise."""
    start = rng.integers(len(_NOISE) - array.size)
    return _NOISE[start : start + array.size].reshape(array.shape)


def random_stretch(rng: Generator, scale: float, degrees: float) -> complex:
    """A factor with normally distributed log scale and angle."""
    return complex(np.exp(complex(rng.normal(0, scale), np.radians(rng.normal(0, degrees)))))


def random_shift(rng: Generator, spread: float) -> complex:
    return complex(rng.normal(0, spread), rng.normal(0, spread))


def jittered(frame: Similarity, rng: Generator, shift: float, scale: float, degrees: float) -> Similarity:
    return frame.moved(random_shift(rng, shift), random_stretch(rng, scale, degrees))


def degrade(view: Floats, rng: Generator, blur: float, strength: float = 1.0, noise: float = 0.02) -> Floats:
    """Change the sharpness, lighting and noise of a 0..255 view. `blur` is the largest sigma in pixels."""
    if rng.random() < 0.3 * strength:
        sigma = blur * rng.uniform(0.25, 1) * rng.uniform(0.5, 1, 2)
        view = ndimage.gaussian_filter(view, sigma, truncate=2.5)
    view = (view.clip(0, 255) * np.float32(1 / 255)) ** np.float32(np.exp(rng.normal(0, 0.3 * strength)))
    gain = 255 * np.exp(rng.normal(-0.1, 0.2) * strength)
    if rng.random() < 0.12 * strength:
        gain *= rng.uniform(0.15, 0.6)
    lift = rng.uniform(-0.1, 1) * max(255 - gain, 0) * rng.random()
    sigma = abs(rng.normal(0, noise * strength)) * gain
    _relight(view, gain, random_shift(rng, 0.35 * strength), lift, noise_like(view, rng), sigma)
    return view


@kernel
def _relight(view: Floats, gain: float, slope: complex, lift: float, noise: Floats, sigma: float) -> None:
    rows, columns = view.shape
    for row in range(rows):
        for column in range(columns):
            light = max(1 + slope.real * (column / columns - 0.5) + slope.imag * (row / rows - 0.5), 0.2)
            value = view[row, column] * gain * light + lift + sigma * noise[row, column]
            view[row, column] = min(max(value, 0), 255)


def darken(view: Floats, rng: Generator) -> Floats:
    """As a small sensor sees a dim room."""
    gain = np.exp(rng.uniform(np.log(0.08), np.log(0.35)))
    noise = np.float32(gain * rng.uniform(3, 45) * rng.random() + 0.5) * noise_like(view, rng)
    return np.rint(view * np.float32(gain) + noise).clip(0, 255)


def small_face(rng: Generator) -> float:
    """A size in pixels."""
    return float(np.exp(rng.uniform(np.log(18), np.log(44))))


def shrunk(image: Pyramid, side: int, rng: Generator) -> Pyramid:
    """A square image as a camera further away would see it, with noise of its own."""
    resampling = rng.choice([Image.Resampling.BILINEAR, Image.Resampling.LANCZOS])
    pixels = np.asarray(Image.fromarray(image.luma).resize((side, side), int(resampling)), np.float32)
    pixels = pixels + abs(rng.normal(0, 2)) * noise_like(pixels, rng)
    return Pyramid.of(np.rint(pixels.clip(0, 255)).astype(np.uint8))._replace(ceiling=image.ceiling)


def random_texture(view: Floats, rng: Generator, face_size: float, textures: Sequence[Pyramid]) -> Floats:
    """A part of some photo, or a nearly plain surface, of a view's size."""
    source = textures[int(rng.integers(len(textures)))]
    step = random_stretch(rng, 0.7, 180) * 60 / face_size
    middle = complex(rng.uniform(0, source.width), rng.uniform(0, source.height))
    texture = warp(source, middle, step, 1j * step, *view.shape)
    if rng.random() < 0.4:
        texture[...] = rng.uniform(0.02, 0.4) * (texture - texture.mean()) + rng.uniform(0, 255)
    return texture.astype(np.float32, copy=False)


def occlude(view: Floats, rng: Generator, centre: complex, face_size: float, textures: Sequence[Pyramid]) -> Array:
    """Paste a blob of some photo, or a plain one, near `centre`. Returns the (H, W) mask of what it hides."""
    texture = random_texture(view, rng, face_size, textures)
    radius = face_size * rng.uniform(0.1, 0.42)
    mask = np.zeros(view.shape, np.bool_)
    axis = radius * random_stretch(rng, 0, 180)
    shape = np.exp(rng.normal(0, 0.45)), rng.random(), rng.uniform(0, 0.25)
    _paste(view, texture, mask, centre, axis, *shape, rng.uniform(0.7, 0.03 * face_size + 0.7))
    return mask


def paste_shape(
    view: Floats, source: Floats, place: Similarity, width: float, height: float, squareness: float
) -> None:
    """Copy a shape between an ellipse (0) and a rectangle (1) from `source`. Its sides are in units of `place`."""
    axis, elongation = place.axis * np.sqrt(width * height) / 2, np.sqrt(width / height)
    _paste(view, source, np.empty(view.shape, np.bool_), place.centre, axis, elongation, squareness, 0.0, 1.0)


def wear_mask(view: Floats, rng: Generator, face: Similarity) -> None:
    """Cover the nose, mouth and chin of a face, given in the view's pixels, with plain cloth."""
    gray = rng.uniform(0, 50) if rng.random() < 0.5 else rng.uniform(50, 255)
    cloth = np.float32(gray) + np.float32(rng.uniform(0, 0.15)) * (view - np.float32(128))
    width, height = rng.uniform(0.8, 1.15), rng.uniform(0.55, 0.8)
    place = face.moved(complex(rng.normal(0, 0.04), 0.53 - height / 2), random_stretch(rng, 0, 4))
    paste_shape(view, cloth, place, width, height, rng.random())


def backlight(view: Floats, rng: Generator, face: Similarity) -> Floats:
    """Underexpose a person, whose face is given in the view's pixels, before a bright background."""
    dark = view * np.float32(np.exp(rng.uniform(np.log(0.12), np.log(0.5))))
    bright = np.minimum(view * np.float32(rng.uniform(0, 0.6)) + np.float32(rng.uniform(170, 300)), 255)
    if rng.random() < 0.3:  # A window to one side.
        window = face.moved(rng.uniform(2.6, 3.1) * random_stretch(rng, 0, 180), random_stretch(rng, 0, 10))
        paste_shape(dark, bright, window, 3.6, 3.6, 1.0)
        return np.rint(dark)
    width = rng.uniform(1.0, 1.7)
    head = face.moved(complex(rng.normal(0, 0.04), -rng.uniform(0, 0.2)), 1)
    paste_shape(bright, dark, head, width, width * rng.uniform(1.05, 1.4), rng.random() ** 2)
    if rng.random() < 0.7:
        paste_shape(bright, dark, face.moved(2j, 1), rng.uniform(1.5, 3.5), 3.2, rng.random())
    return np.rint(bright)


@kernel
def _paste(
    view: Floats,
    texture: Floats,
    mask: Array,
    centre: complex,
    axis: complex,
    elongation: float,
    squareness: float,
    waviness: float,
    feather: float,
) -> None:
    inverse, radius = 1 / axis, abs(axis)
    for row in range(view.shape[0]):
        for column in range(view.shape[1]):
            local = (complex(column, row) - centre) * inverse
            x, y = local.real / elongation, local.imag * elongation
            if max(abs(x), abs(y)) < 1.4:
                distance = squareness * max(abs(x), abs(y)) + (1 - squareness) * np.sqrt(x * x + y * y)
                if waviness and abs(distance - 1) < waviness + feather / radius:  # Only the rim is worth two sines.
                    distance += waviness * np.sin(4 * x + 7 * squareness) * np.sin(5 * y + 9 * elongation)
                cover = min(max((1 - distance) * radius / feather + 0.5, 0), 1)
                view[row, column] += cover * (texture[row, column] - view[row, column])
                mask[row, column] = cover > 0.5


def cut_edge(view: Floats, rng: Generator, centre: complex, size: float, least: float = 0.1) -> None:
    """Make the photo seem to end on one side or on all four, at `least` face sizes from a face's centre."""
    whole_frame = rng.random() < 0.3
    for side in range(4) if whole_frame else [int(rng.integers(4))]:
        lines = view if side < 2 else view.T
        middle = centre.imag if side < 2 else centre.real
        if side % 2:
            lines, middle = lines[::-1], -middle
        edge = int(len(lines) / 2 + middle + size * rng.uniform(0.35 if whole_frame else least, 0.65))
        if 0 < edge < len(lines):
            lines[edge:] = lines[edge - 1]
