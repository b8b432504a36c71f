"""Boxes from users, and from users' own detectors."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from facefit.detection.detector import Detection, Detector, Thresholds
from facefit.errors import FacefitError
from facefit.geometry.similarity import Similarity
from facefit.imaging.picture import Picture
from facefit.runtime.kernel import Bytes

DetectorFunction = Callable[[Bytes], ArrayLike | None]
"""From an (H, W, 3) uint8 RGB image to (N, 4) boxes of x0, y0, x1, y1 in pixels, or None if there are none."""

_TRUSTED_LOGIT = 10.0


@dataclass(frozen=True, eq=False)
class FunctionDetector(Detector):
    """A user's function, whose every box is taken for a face. It has applied its own threshold."""

    function: DetectorFunction
    thresholds: Thresholds = field(default_factory=Thresholds)

    def detect(self, picture: Picture, min_face: float | None) -> list[Detection]:
        found = self.function(np.ascontiguousarray(picture.colours()))
        boxes = parse_boxes([] if found is None else found, columns=(4, 5))  # A fifth is a score, and is not needed.
        return [Detection(box, _TRUSTED_LOGIT) for box in boxes if box.size >= (min_face or 0)]


def as_detector(detector: Detector | DetectorFunction) -> Detector:
    if not (isinstance(detector, Detector) or callable(detector)):
        raise FacefitError(
            f"a detector is a model file, or a function from an RGB array to boxes, not {type(detector).__name__}"
        )
    return detector if isinstance(detector, Detector) else FunctionDetector(detector)


def parse_boxes(boxes: ArrayLike, columns: Collection[int] = (4,)) -> list[Similarity]:
    try:
        array = np.asarray(boxes, np.float64)
    except TypeError, ValueError:
        array = np.zeros(1)
    if array.size and (array.ndim != 2 or array.shape[1] not in columns):
        raise FacefitError("boxes must be rows of four numbers: [[x0, y0, x1, y1], ...]")
    rows = array[:, :4].tolist() if array.size else []
    for index, (x0, y0, x1, y1) in enumerate(rows):
        if not (-1e7 < x0 < x1 < 1e7 and -1e7 < y0 < y1 < 1e7):
            raise FacefitError(f"box {index} is {rows[index]}; it needs finite pixels with x0 < x1 and y0 < y1")
    return [Similarity(centre, complex(max(axis.real, 1))) for centre, axis in map(Similarity.of_box, rows)]
