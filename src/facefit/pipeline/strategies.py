"""Every way of following a face into the next frame. A new one is a function, and a line in `STRATEGIES`."""

from dataclasses import dataclass
from functools import cache

from facefit.alignment.aligner import Fit
from facefit.errors import FacefitError
from facefit.models.files import BUNDLED, read_model
from facefit.tracking import starts
from facefit.tracking.policy import Policy
from facefit.tracking.recurrent import RecurrentStage
from facefit.tracking.starts import Strategy, TrackContext


@dataclass(frozen=True, eq=False)
class VideoModel:
    """Both are learned for the bundled cascade."""

    recurrent: RecurrentStage
    policy: Policy


@cache
def bundled_video() -> VideoModel:
    return read_model(BUNDLED / "video.facefit", {"video": VideoModel})[0]


def by_policy(context: TrackContext) -> Fit:
    return bundled_video().policy(context)


def with_recurrence(context: TrackContext) -> Fit:
    shape, fit = context.aligner.shape, starts.from_landmarks(context)
    if not shape.scheme.is_ibug:
        raise FacefitError("the `strategy` recurrent needs a model with iBUG's 68 points")
    context.memory["last"] = bundled_video().recurrent(fit, shape.frame_of(fit.points), context.memory.get("last"))
    return fit._replace(points=context.memory["last"].points)


STRATEGIES: dict[str, Strategy] = {
    "detection": starts.from_detection,
    "box": starts.from_tracked_box,
    "landmarks": starts.from_landmarks,
    "pose": starts.from_pose,
    "consensus": starts.from_consensus,
    "recurrent": with_recurrence,
    "policy": by_policy,
}


def check_strategy(name: str) -> None:
    if name not in STRATEGIES:
        raise FacefitError(f"no strategy '{name}'; choose from {', '.join(STRATEGIES)}")
