"""The protocol of every estimator, and running several as one."""

from collections import defaultdict
from collections.abc import Iterable
from pkgutil import resolve_name
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from facefit.alignment.aligner import Fit
from facefit.alignment.shape_model import ShapeModel
from facefit.errors import FacefitError
from facefit.estimators import ALWAYS, ESTIMATORS
from facefit.imaging.picture import Picture
from facefit.results import Face, Output
from facefit.runtime.kernel import Doubles


class Estimator(Protocol):
    """Gives a fitted face further named outputs. It never changes: what it learns of a person goes into `memory`.

    The work has two steps because a video's landmarks are smoothed with hindsight, by which time their image is
    gone. A subclass that needs only the landmarks and the pose leaves out `measure`.
    """

    outputs: tuple[Output, ...]
    measurements: int = 0
    """How many numbers `measure` gives."""
    smoothing: float | tuple[float, ...] = 0.0
    """The seconds over which a tracker smooths them all, or each."""
    is_video_only: bool = False
    """Whether measuring a photo would be wasted."""
    needs: tuple[str, ...] = ()
    """The estimators whose outputs it reads. They run for it, asked for or not."""

    def __init__(self, shape: ShapeModel) -> None:
        """`shape` says what the landmark model's points mean."""

    def measure(self, picture: Picture, fit: Fit) -> ArrayLike:
        """Read numbers from the image; NaN for one that cannot be read, or a single NaN for all."""
        return ()

    def estimate(self, face: Face, measured: Doubles, memory: dict[str, Any] | None) -> dict[str, Any]:
        """The value of each output, by name. `memory` lasts as long as a person's track, and is None in a photo."""


class Estimators:
    """Those that always run, and those named."""

    def __init__(self, names: Iterable[str] | str, shape: ShapeModel, in_video: bool = False) -> None:
        wanted = {*ALWAYS, *([names] if isinstance(names, str) else names)}
        if unknown := sorted(wanted - ESTIMATORS.keys(), key=str):
            raise FacefitError(f"no estimator '{unknown[0]}'; choose from {', '.join(ESTIMATORS)}")
        self.names = tuple(name for name in ESTIMATORS if name in wanted)
        self.outputs = declared_outputs(self.names)
        needed = {need for name in wanted for need in resolve_name(ESTIMATORS[name]).needs} - wanted
        self._unasked = [output.name for output in declared_outputs(needed)]
        self._spans: dict[Estimator, slice] = {}
        seconds: list[float] = []
        for each in (resolve_name(path)(shape) for name, path in ESTIMATORS.items() if name in wanted | needed):
            first = len(seconds)
            if in_video or not each.is_video_only:
                seconds += np.broadcast_to(each.smoothing, each.measurements).tolist()
            self._spans[each] = slice(first, len(seconds))
        self.smoothing = np.array(seconds)
        """For each number that `measure` gives."""

    def measure(self, picture: Picture, fit: Fit) -> Doubles:
        measured = np.empty(len(self.smoothing))
        for estimator, span in self._spans.items():
            if span.stop > span.start:
                measured[span] = estimator.measure(picture, fit)
        return measured

    def complete(self, face: Face, measured: Doubles, memories: defaultdict[Any, dict[str, Any]] | None = None) -> Face:
        """Fill in the `estimates` of a new face. `memories` belongs to its track, if it has one."""
        for estimator, span in self._spans.items():
            memory = None if memories is None else memories[estimator]
            face.estimates.update(estimator.estimate(face, measured[span], memory))
        for name in self._unasked:
            del face.estimates[name]
        return face


def declared_outputs(names: Iterable[str] = ESTIMATORS) -> tuple[Output, ...]:
    return tuple(output for name in names for output in resolve_name(ESTIMATORS[name]).outputs)
