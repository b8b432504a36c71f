"""The ways to start each frame's fit (section 1.2 of Belmonte et al.). Each is one function."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from facefit.alignment.aligner import Aligner, Fit
from facefit.alignment.shape_model import transform_face
from facefit.detection.detector import Detection
from facefit.detection.overlap import overlaps
from facefit.geometry.similarity import Similarity, mean_distance
from facefit.imaging.pyramid import Pyramid, standardize
from facefit.morphable.model import RIGID

_TEMPLATE, _TEMPLATE_FACE = 24, 20
_FLOW_STEPS, _LONGEST_STEP, _DAMPING = 5, 0.15, 100
_JERK, _AGREEMENT = 0.025, 0.03  # Mean distances in faces: from start to fit, and between two fits.


class TrackContext(NamedTuple):
    """What is known of one face as a new frame comes in."""

    aligner: Aligner
    image: Pyramid
    image_before: Pyramid
    fit_before: Fit
    box_before: Similarity
    shift: complex
    """How far it will have moved if it kept its velocity."""
    detections: Callable[[], Sequence[Detection]]
    """Searches the whole frame, once however often it is called."""
    detections_near: Callable[[Similarity], Sequence[Detection]]
    memory: dict[str, Any]
    """The strategy's own, for as long as the track lasts."""

    def expected_box(self) -> Similarity:
        return Similarity(self.box_before.centre + self.shift, self.box_before.axis)

    def expected_fit(self) -> Fit:
        points, parameters = self.fit_before.points, self.fit_before.parameters
        if parameters is None:
            return Fit(points + self.shift)
        return Fit(*transform_face(points, parameters, Similarity(self.shift, 1 + 0j)))


Strategy = Callable[[TrackContext], Fit | None]


def from_detection(context: TrackContext) -> Fit | None:
    """The detector's box, in every frame."""
    return _from_detections(context, context.detections())


def _from_detections(context: TrackContext, detections: Sequence[Detection]) -> Fit | None:
    boxes = [each.box for each in detections if overlaps(each.box, context.expected_box())]
    return context.aligner.fit_box(context.image, boxes[0]) if boxes else None


def from_tracked_box(context: TrackContext) -> Fit:
    """The last box, carried rigidly by the optical flow of its pixels (Lucas and Kanade)."""
    template = standardize(context.image_before.view(context.box_before, _TEMPLATE, _TEMPLATE_FACE))
    down, across = (each.ravel() * _TEMPLATE_FACE for each in np.gradient(template))
    line = (np.arange(_TEMPLATE) - (_TEMPLATE - 1) / 2) / _TEMPLATE_FACE
    x, y = np.tile(line, _TEMPLATE), np.repeat(line, _TEMPLATE)
    jacobian = np.array([across, down, across * x + down * y, down * x - across * y])
    solver, box = np.linalg.solve(jacobian @ jacobian.T + _DAMPING * np.eye(4), jacobian), context.expected_box()
    for _ in range(_FLOW_STEPS):
        change = template - standardize(context.image.view(box, _TEMPLATE, _TEMPLATE_FACE))
        right, lower, growth, rotation = (solver @ change.ravel()).clip(-_LONGEST_STEP, _LONGEST_STEP)
        box = box.moved(complex(right, lower), complex(1 + growth, rotation))
    return context.aligner.fit_box(context.image, box)


def from_landmarks(context: TrackContext) -> Fit:
    """The last landmarks, so that only a cascade's last stages run. After a jerk, they run again."""
    start = context.expected_fit()
    fit = context.aligner.fit_shape(context.image, start)
    is_jerk = mean_distance(fit.points, start.points) > _JERK * context.box_before.size
    return context.aligner.fit_shape(context.image, fit) if is_jerk else fit


def from_pose(context: TrackContext) -> Fit:
    """The mean shape in the last pose, which forgets any error in the shape."""
    shape, expected = context.aligner.shape, context.expected_fit()
    if not (shape.is_coupled and shape.face_model):
        return context.aligner.fit_shape(context.image, Fit(context.expected_box().to_image(shape.mean_points)))
    parameters = shape.parameters_for(expected.points, expected.parameters).copy()
    parameters[RIGID:] = 0
    return context.aligner.fit_shape(context.image, Fit(shape.face_model.project(parameters), parameters))


def from_nearby_detection(context: TrackContext) -> Fit | None:
    """The detector's box, from a search around where the face should be."""
    return _from_detections(context, context.detections_near(context.expected_box()))


def from_consensus(context: TrackContext) -> Fit:
    """The mean of several starts' fits (joint detection and tracking).

    Weights change smoothly with a fit's distance from the others, since one that came and went would shake the mean.
    """
    fits = [fit for start in (from_landmarks, from_tracked_box, from_nearby_detection) if (fit := start(context))]
    points, reach = np.array([fit.points for fit in fits]), _AGREEMENT * context.box_before.size
    weights = np.array([fit.confidence + 1e-6 for fit in fits])
    weights *= 1 / (1 + (np.abs(points[:, None] - points).mean(2) / reach) ** 4) @ weights
    return fits[0 if weights[0] > weights.max() / 2 else int(weights.argmax())]._replace(
        points=weights @ points / weights.sum()
    )
