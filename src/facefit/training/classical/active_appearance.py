"""Training the active appearance model: principal components of the features at the true shapes."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, spatial

from facefit.alignment.classical.active_appearance import FITTINGS, ActiveAppearanceModel, AppearanceFit, Template
from facefit.alignment.classical.cascade import Cascade, Stage
from facefit.alignment.features.orientation_map import OrientationMap
from facefit.alignment.features.shape_indexed import ShapeIndexedPoints, square
from facefit.alignment.features.sift import DescriptorScale
from facefit.errors import DatasetError, FacefitError
from facefit.geometry.similarity import Points, as_xy
from facefit.runtime.kernel import Array, Floats
from facefit.training.classical.trainer import PLAIN_SAMPLING, CascadeTrainer
from facefit.training.faces import TrainingFaces
from facefit.training.runs import Training


class _Level(NamedTuple):
    scale: DescriptorScale
    modes: int
    components: int


_LEVELS = (
    _Level(DescriptorScale(36.0, 0.083, 1.7), 6, 40),
    _Level(DescriptorScale(54.0, 0.055, 1.5), 16, 80),
    _Level(DescriptorScale(84.0, 0.036, 1.4), 32, 120),
)
_PATCH = 5  # ShapeIndexedPoints along a part's side.
_MARGIN = 3  # ShapeIndexedPoints beyond the holistic mesh's edge.
_SPACING = 0.67  # Between sample points, in cells.
_NOISES = (8.0, 3.0, 1.0, 0.3, 0.1)
_MOST_EXAMPLES = 4000


def parts_template(mean: Points, spacing: float) -> Template:
    """An upright patch at each landmark."""
    sample_points = ShapeIndexedPoints.around(np.tile(spacing * square(_PATCH), (len(mean), 1)))
    grids = np.arange(len(sample_points)).reshape(-1, _PATCH, _PATCH)
    centred = mean - mean.mean()
    stretch = np.tile(centred.conj() / np.vdot(centred, centred), (len(mean), 1))
    return Template(sample_points, _grid_neighbours(grids), spacing, np.array([stretch, 0 * stretch]))


def holistic_template(mean: Points, spacing: float) -> Template:
    """A grid over the mean's triangles and a little beyond, which a piecewise affine warp carries onto a face."""
    try:
        mesh = spatial.Delaunay(as_xy(mean))
    except spatial.QhullError as error:
        raise DatasetError("`form` holistic needs points that do not all lie on one line") from error
    spacing *= 0.7  # Parts overlap, and so read more densely than their own grids.
    side = int(2 * np.abs(mean).max() / spacing) + 2 * _MARGIN + 2
    places = spacing * square(side)
    inner = np.append(places[mesh.find_simplex(as_xy(places)) >= 0], mean[mesh.simplices].mean(1))
    # Without a margin, no cost would rise as the outline shrinks onto plain skin.
    gaps, nearest = spatial.KDTree(as_xy(inner)).query(as_xy(places))
    kept = gaps < (_MARGIN + 0.1) * spacing
    bases = inner[nearest[kept]]
    triangles = mesh.find_simplex(as_xy(bases))
    # Each triangle's map from (z, z*, 1) to the weights of its corners.
    to_weights = np.linalg.pinv(_affine_terms(mean[mesh.simplices]))
    weights = np.einsum("at,atc->ac", _affine_terms(bases), to_weights[triangles]).real
    grid = np.where(kept, np.cumsum(kept) - 1, -1).reshape(1, side, side)

    # The warp's local map at a landmark is the mean of its triangles', by area.
    stretches, areas = np.zeros((2, len(mean), len(mean)), np.complex128), np.full(len(mean), 1e-12)
    for triangle, to_own in zip(mesh.simplices, to_weights, strict=True):
        area = abs(np.linalg.det(_affine_terms(mean[triangle])))
        stretches[:, triangle[:, None], triangle] += area * to_own[:2, None]
        areas[triangle] += area
    sample_points = ShapeIndexedPoints.of(mesh.simplices[triangles], weights, places[kept] - bases)
    return Template(sample_points, _grid_neighbours(grid), spacing, stretches / areas[:, None])


def _affine_terms(points: Points) -> Points:
    return np.stack([points, points.conj(), np.ones_like(points)], -1)


def _grid_neighbours(grids: Array) -> Array:
    """From (grids, rows, columns) sample points' numbers, -1 where there is none."""
    framed = np.pad(grids, [(0, 0), (1, 1), (1, 1)], constant_values=-1)
    beside = np.array([[framed[:, 1:-1, :-2], framed[:, 1:-1, 2:]], [framed[:, :-2, 1:-1], framed[:, 2:, 1:-1]]])
    return np.ascontiguousarray(np.where(beside < 0, grids, beside)[:, :, grids >= 0])


FORMS = {"parts": parts_template, "holistic": holistic_template}


def train(faces: TrainingFaces, run: Training) -> Cascade:
    form, fitting = run.form or "parts", run.fitting or FITTINGS[0]
    if form not in FORMS or fitting not in FITTINGS:
        raise FacefitError(f"`form` is {' or '.join(FORMS)}, and `fitting` {' or '.join(FITTINGS)}")
    trainer = CascadeTrainer(ActiveAppearanceModel, faces, PLAIN_SAMPLING, run)
    return trainer.train(_LEVELS, partial(_learn, FORMS[form], fitting), for_confidence=4000)


def _learn(form: Callable[[Points, float], Template], fitting: str, trainer: CascadeTrainer, level: _Level) -> Stage:
    template = form(trainer.model.shape.mean_points, _SPACING * level.scale.cell)
    appearances = np.array(
        [
            OrientationMap.of(example.image, frame, level.scale).at(template.sample_points(points)).ravel()
            for example, frame, points in trainer.truths(_MOST_EXAMPLES)
        ]
    )
    distribution = trainer.distribution(level.modes)
    mean, components = appearance_basis(appearances, level.components)
    parts = level.scale, template, mean, components, fitting
    return trainer.best([AppearanceFit(distribution, noise, *parts) for noise in _NOISES])


def appearance_basis(appearances: Floats, most: int) -> tuple[Floats, Array]:
    """The mean and the principal components, from the products of the samples, which are fewer. Overwrites them."""
    mean = appearances.mean(0)
    appearances -= mean
    count = min(most, len(appearances) - 1, appearances.shape[1] // 8)
    largest = len(appearances) - count, len(appearances) - 1
    mixes = linalg.eigh(appearances @ appearances.T, subset_by_index=largest)[1]
    return mean, np.ascontiguousarray(np.linalg.qr(appearances.T @ mixes[:, ::-1])[0].T, np.float16)
