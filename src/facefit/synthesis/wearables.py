"""Dark glasses and face masks, drawn to fit a face's landmarks. Points are in the view's pixels."""

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from facefit.geometry.similarity import Points, Similarity, as_xy
from facefit.runtime.kernel import Array, Floats
from facefit.synthesis.augmentation import paste_shape, random_shift


def wear_lenses(view: Floats, rng: Generator, eyes: Points, face_size: float) -> float:
    """Lay a lens over each of (2, points) eyes. Returns the share of light that they pass."""
    right, left = eyes.mean(1)
    across, passed = (left - right) / (abs(left - right) + 1e-9), rng.uniform(0, 0.6) * rng.random() ** 2
    top, bottom = rng.uniform(0, 70, 2) * rng.random()
    shine = np.linspace(top, bottom, len(view), dtype=np.float32)[:, None]
    lens, frame = view * np.float32(passed) + shine, np.full_like(view, 200 * rng.random() ** 3)
    width, height, squareness = rng.uniform(1.8, 2.3), rng.uniform(0.22, 0.38) * face_size, rng.random()
    rim, shift = rng.uniform(0, 0.06) * face_size, across * face_size * (0.03j + random_shift(rng, 0.015))
    bridge = Similarity((right + left) / 2 - 0.03j * across * face_size, across)
    paste_shape(view, frame, bridge, abs(left - right) + 1, rim / 2 + 1, 1.0)
    for source, margin in (frame, rim), (lens, 0):
        for eye in eyes:
            own_width = width * np.ptp((eye / across).real) + margin + 1
            paste_shape(view, source, Similarity(eye.mean() + shift, across), own_width, height + margin, squareness)
    return float(passed)


def wear_fitted_mask(view: Floats, rng: Generator, points: Points) -> Array:
    """Cover the nose, mouth and jaw of iBUG's points with cloth. Returns the (H, W) mask of what it hides."""
    first, top = int(rng.integers(1, 4)), int(rng.integers(28, 31))
    outline = points[[*range(first, 17 - first), top]]
    outline = outline + rng.uniform(0.02, 0.12) * (outline - outline.mean())
    picture = Image.new("1", view.shape[::-1])
    ImageDraw.Draw(picture).polygon(as_xy(outline).ravel().tolist(), fill=1)
    mask, gray = np.asarray(picture), rng.uniform(0, 50) if rng.random() < 0.4 else rng.uniform(50, 255)
    folds = rng.uniform(0, 12) * np.sin(np.arange(len(view)) * rng.uniform(0.1, 0.8))[:, None]
    view[mask] = (gray + folds + rng.uniform(0, 0.12) * (view - 128)).clip(0, 255)[mask]
    return mask
