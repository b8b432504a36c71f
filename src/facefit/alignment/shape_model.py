"""What every landmark model knows about the shape that it fits."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from facefit.alignment.uncertainty import ErrorModel
from facefit.geometry.schemes import IBUG_68, Scheme, per_point
from facefit.geometry.similarity import Points, Similarity, align, as_xy, transform_points
from facefit.morphable.fitting import fit_parameters
from facefit.morphable.model import RIGID, SCALE_X, SCALE_Y, YAW, MorphableModel, project, transformed
from facefit.runtime.kernel import Array, Doubles, Floats, kernel

KEPT_DEFORMATION, KEPT_DETAIL = 0.7, 0.5  # Detail is what the 3D model cannot express.
# Stand in for a model's own calibration: the means of `default`'s and `ccr`'s in format 1.
_USUAL_ERRORS = per_point(jaw=0.05, brows=0.035, nose=0.022, eyes=0.018, mouth=0.023)
_USUAL_WEIGHTS = np.array([0, 0.12, 0.15, 0.3])
_NO_TABLE = np.zeros((2, 1, 3, 1), np.float32)


@dataclass(frozen=True, eq=False)
class ShapeModel:
    scheme: Scheme
    mean_points: Points
    """In face coordinates."""
    mean_parameters: Doubles
    """The mean's 3D parameters. Empty in a model that does not regress them."""
    face_model: MorphableModel | None
    """None if the scheme has no 3D correspondences, and then there is no pose."""
    error_model: ErrorModel | None = None
    """None in a model that was trained without one."""

    def __post_init__(self) -> None:
        fits = self.mean_points.shape == (self.scheme.points,) and self.mean_points.dtype == np.complex128
        fits &= not self.face_model or bool(self.scheme.ibug68)
        fits &= self.error_model is None or self.error_model.biases.shape == (self.scheme.points,)
        if self.is_coupled:
            size = self.face_model.parameter_count if self.face_model and self.scheme.is_ibug else 0
            fits &= self.mean_parameters.shape == (size,)
        if not fits:
            raise ValueError("the mean shape, its scheme and the 3D model do not match")

    @property
    def count(self) -> int:
        return self.scheme.points

    @property
    def is_coupled(self) -> bool:
        return len(self.mean_parameters) > 0

    @property
    def state_size(self) -> int:
        return 2 * self.count + len(self.mean_parameters)

    @property
    def mean_state(self) -> Floats:
        return np.concatenate([as_xy(self.mean_points).ravel(), self.mean_parameters], dtype=np.float32)

    @property
    def table(self) -> Floats:
        return self.face_model.table if self.face_model else _NO_TABLE

    def uncoupled(self) -> ShapeModel:
        return replace(self, mean_parameters=np.empty(0))

    def frame_of(self, points: Points) -> Similarity:
        """The upright frame in which a face lies over the mean."""
        return align(self.mean_points, points)

    def tight_frame_of(self, points: Points) -> Similarity:
        """The tight box around a face, turned with it."""
        return Similarity.around(points, float(np.angle(self.frame_of(points).axis)))

    def mean_face(self, frame: Similarity) -> tuple[Points, Doubles]:
        return transform_face(self.mean_points, self.mean_parameters, frame)

    def parameters_for(self, points: Points, known: Doubles | None) -> Doubles:
        """The parameters that the model's regressors work with: those known, or else fitted."""
        if not (self.is_coupled and self.face_model):
            return self.mean_parameters
        return fit_parameters(self.face_model, points) if known is None else known

    def relaxed(self, points: Points, known: Doubles | None) -> tuple[Points, Doubles]:
        """A face drawn part of the way back to an ordinary one in the same pose, to start a cascade from.

        A cascade corrects most errors of its start but not all. Fed its own output frame after
        frame, it would let the rest pile up.
        """
        parameters = self.parameters_for(points, known)
        if not self.is_coupled:
            ordinary = self.frame_of(points).to_image(self.mean_points)
            return ordinary + KEPT_DEFORMATION * (points - ordinary), parameters
        return _relaxed(self.table, points, parameters)

    def visibility_of(self, points: Points, parameters: Doubles | None, own: Doubles | None) -> Doubles:
        """A fit's own, or else what the head itself hides."""
        if own is not None or not self.face_model:
            return np.ones(self.count) if own is None else own
        if parameters is None:
            parameters = fit_parameters(self.face_model, self.scheme.as_ibug(points))
        return self.face_model.visibility(parameters.item(YAW)).take(self.nearest_ibug)

    @cached_property
    def errors(self) -> ErrorModel:
        usual = _USUAL_ERRORS[self.nearest_ibug] if self.face_model else np.full(self.count, _USUAL_ERRORS.mean())
        return self.error_model or ErrorModel(np.log(usual), _USUAL_WEIGHTS)

    @cached_property
    def nearest_ibug(self) -> Array:
        """For each point, the nearest of iBUG's 68 on the mean face. Needs 3D correspondences."""
        if self.scheme.is_ibug or not self.face_model:
            return np.arange(IBUG_68.points)
        fitted = self.face_model.project(fit_parameters(self.face_model, self.scheme.as_ibug(self.mean_points)))
        return np.asarray(np.abs(self.mean_points[:, None] - fitted).argmin(1))


@kernel
def transform_face(points: Points, parameters: Doubles, frame: Similarity) -> tuple[Points, Doubles]:
    return transform_points(points, frame), transformed(parameters, frame) if len(parameters) else parameters


@kernel
def _relaxed(table: Floats, points: Points, parameters: Doubles) -> tuple[Points, Doubles]:
    plainer = parameters.copy()
    plainer[SCALE_X] = plainer[SCALE_Y] = (parameters[SCALE_X] + parameters[SCALE_Y]) / 2
    for index in range(RIGID, len(plainer)):
        plainer[index] *= KEPT_DEFORMATION
    before, after = project(table, parameters, 0.0, False)[0], project(table, plainer, 0.0, False)[0]
    for index in range(len(points)):
        after[index] += KEPT_DETAIL * (points[index] - before[index])
    return after, plainer
