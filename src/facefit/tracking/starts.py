"""The ways to start each frame's fit (section 1.2 of Belmonte et al.). Each is one function."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from facefit.alignment.aligner import Aligner, Fit
from facefit.detection.detector import Detection
from facefit.finding import same_face
from facefit.geometry import morphable
from facefit.geometry.placement import Placement, mean_distance
from facefit.imaging.pyramid import Pyramid, standardize

_TEMPLATE, _TEMPLATE_FACE = 24, 20
_JERK = 0.025  # The mean distance from start to fit, in faces.


class Situation(NamedTuple):
    """What is known of one face as a new frame comes in."""

    aligner: Aligner
    image: Pyramid
    image_before: Pyramid
    fit_before: Fit
    box_before: Placement
    shift: complex
    """How far it will have moved if it kept its velocity."""
    detections: Callable[[], Sequence[Detection]]
    """Searches the whole frame, once however often it is called."""

    def expected_box(self) -> Placement:
        return Placement(self.box_before.centre + self.shift, self.box_before.axis)

    def expected_fit(self) -> Fit:
        points, parameters = self.fit_before[:2]
        if parameters is not None:
            parameters = morphable.placed(parameters, Placement(self.shift, 1 + 0j))
        return Fit(points + self.shift, parameters)


Strategy = Callable[[Situation], Fit | None]


def from_detection(known: Situation) -> Fit | None:
    """The detector's box, in every frame."""
    expected = known.expected_box()
    boxes = [each.placement for each in known.detections() if same_face(each.placement, expected)]
    return known.aligner.fit_box(known.image, boxes[0]) if boxes else None


def from_tracked_box(known: Situation) -> Fit:
    """The last box, carried rigidly by the optical flow of its pixels (Lucas and Kanade)."""
    template = standardize(known.image_before.view(known.box_before, _TEMPLATE, _TEMPLATE_FACE))
    down, across = (each.ravel() * _TEMPLATE_FACE for each in np.gradient(template))
    line = (np.arange(_TEMPLATE) - (_TEMPLATE - 1) / 2) / _TEMPLATE_FACE
    x, y = np.tile(line, _TEMPLATE), np.repeat(line, _TEMPLATE)
    rates = np.array([across, down, across * x + down * y, down * x - across * y])
    solver, box = np.linalg.solve(rates @ rates.T + 100 * np.eye(4), rates), known.expected_box()
    for _ in range(5):
        change = template - standardize(known.image.view(box, _TEMPLATE, _TEMPLATE_FACE))
        right, lower, growth, turn = (solver @ change.ravel()).clip(-0.15, 0.15)
        box = box.moved(complex(right, lower), complex(1 + growth, turn))
    return known.aligner.fit_box(known.image, box)


def from_landmarks(known: Situation) -> Fit:
    """The last landmarks, so that only a cascade's last stages run. After a jerk, they run again."""
    start = known.expected_fit()
    fit = known.aligner.fit_shape(known.image, start)
    is_jerk = mean_distance(fit.points, start.points) > _JERK * known.box_before.size
    return known.aligner.fit_shape(known.image, fit) if is_jerk else fit


def from_pose(known: Situation) -> Fit:
    """The mean shape in the last pose, which forgets any error in the shape."""
    shape, expected = known.aligner.shape, known.expected_fit()
    if not (shape.is_coupled and shape.face_model):
        return known.aligner.fit_shape(known.image, Fit(known.expected_box().to_image(shape.mean_points)))
    parameters = shape.parameters_for(expected.points, expected.parameters).copy()
    parameters[morphable.RIGID :] = 0
    return known.aligner.fit_shape(known.image, Fit(shape.face_model.project(parameters), parameters))


def from_consensus(known: Situation) -> Fit:
    """Every other start, averaged over those that agree with the surest (joint detection and tracking)."""
    fits = [fit for start in (from_detection, from_tracked_box, from_landmarks, from_pose) if (fit := start(known))]
    best = max(fits, key=lambda fit: fit.confidence)
    agreeing = [fit for fit in fits if mean_distance(fit.points, best.points) < 0.03 * known.box_before.size]
    weights = [fit.confidence + 1e-6 for fit in agreeing]
    return best._replace(points=np.average([fit.points for fit in agreeing], axis=0, weights=weights))


STRATEGIES: dict[str, Strategy] = {
    "detection": from_detection,
    "box": from_tracked_box,
    "landmarks": from_landmarks,
    "pose": from_pose,
    "consensus": from_consensus,
}
