"""Faces in video: frame by frame as it comes, or a whole file with hindsight."""

import inspect
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from facefit.alignment.aligner import Fit
from facefit.analyzer import Analyzer
from facefit.compute.cores import check_workers, read_ahead, worker_count
from facefit.errors import FacefitError
from facefit.face import Face
from facefit.faces import Faces, Frame
from facefit.geometry.camera import Camera, FieldOfView
from facefit.imaging.pyramid import Pyramid
from facefit.io.images import ImageLike, read_pyramid
from facefit.loading import ModelName
from facefit.tracking.adaptation import PersonShape
from facefit.tracking.blinks import BlinkMeter
from facefit.tracking.follower import Follower
from facefit.tracking.smoothing import Estimate, smooth_backwards
from facefit.tracking.starts import STRATEGIES

if TYPE_CHECKING:
    from facefit.io.video import VideoFrame

_HINDSIGHT = 30  # Frames. Beyond them a later measurement has next to no weight.
_SURE_ENOUGH_TO_LEARN = 0.8


class _Seen(NamedTuple):
    """One face in one frame, before it is posed."""

    id: int
    fit: Fit
    estimate: Estimate
    shape: PersonShape
    blinks: BlinkMeter


@dataclass
class _Pending:
    index: int
    time: float
    size: tuple[int, int]
    seen: list[_Seen]


class Tracker:
    """Follows the faces in one video. Use one tracker for each video, from one thread at a time.

    Parameters
    ----------
    model, camera, max_faces, min_face
        As for `Analyzer`. An analyzer given as `model` shares its loaded model, and brings
        those of the other three that are not given.
    threads
        The most threads that `track` uses; `update` uses one.
    strategy
        How each frame's fit starts: "landmarks", "pose", "box", "detection" or "consensus".
    smooth
        Whether to filter the landmarks over time.
    adapt
        Whether to learn each person's 3D shape, which steadies pose and distance.
    """

    def __init__(
        self,
        model: ModelName | Analyzer = "default",
        threads: int | None = None,
        camera: Camera | FieldOfView | None = None,
        *,
        max_faces: int | None = None,
        min_face: float | None = None,
        strategy: str = "landmarks",
        smooth: bool = True,
        adapt: bool = True,
    ) -> None:
        if strategy not in STRATEGIES:
            raise FacefitError(f"no strategy '{strategy}'; choose from {', '.join(STRATEGIES)}")
        analyzer = model if isinstance(model, Analyzer) else Analyzer(model, 1)
        limits: dict[str, Any] = {"max_faces": max_faces, "min_face": min_face}
        self._finder = replace(analyzer.finder, **{name: value for name, value in limits.items() if value is not None})
        self._poser = analyzer.poser if camera is None else replace(analyzer.poser, camera=camera)
        check_workers(threads)
        self._threads, self._strategy = threads, STRATEGIES[strategy]
        self._smooth, self._adapt = smooth, adapt
        self.reset()

    def reset(self) -> None:
        """Forget everyone. The next frame is searched in full, and ids start from 0 again."""
        self._follower = Follower(self._finder, self._strategy)

    def update(self, image: ImageLike, time: float, *, bgr: bool = False) -> Faces:
        """The faces in the next frame, in id order. `time` is in seconds; `bgr` marks an OpenCV array."""
        if not math.isfinite(time):
            raise FacefitError(f"time must be a finite number of seconds, not {time}")
        pyramid = read_pyramid(image, bgr)
        size = pyramid.width, pyramid.height
        return Faces([self._face(seen, size) for seen in self._step(pyramid, time)], image, bgr)

    def track(self, path: str | os.PathLike[str]) -> Iterator[Frame]:
        """Every frame of a video file, from a fresh start. Damage raises `VideoError` after the frames before it."""
        from facefit.io.video import read_video  # Photos need not wait for FFmpeg to load.

        return self.track_frames(read_video(path, worker_count(self._threads)))

    def track_frames(self, video: Iterable["VideoFrame"]) -> Iterator[Frame]:
        """Track from a fresh start, holding frames back until later ones have smoothed them."""
        self.reset()
        pending: list[_Pending] = []
        frames = ((each.index, each.time, each.pyramid()) for each in video)
        try:
            for index, time, image in read_ahead(frames) if worker_count(self._threads) > 1 else frames:
                pending.append(_Pending(index, time, (image.width, image.height), self._step(image, time)))
                if len(pending) == 4 * _HINDSIGHT:
                    yield from self._release(pending, 3 * _HINDSIGHT)
        except FacefitError:
            yield from self._release(pending, len(pending))
            raise
        yield from self._release(pending, len(pending))

    def _step(self, image: Pyramid, time: float) -> list[_Seen]:
        tracks = self._follower.step(image, time)
        return [
            _Seen(each.id, each.last.fit, each.estimate, each.shape, each.blinks) for each in tracks if each.estimate
        ]

    def _release(self, pending: list[_Pending], count: int) -> Iterator[Frame]:
        histories = defaultdict(list)
        for frame in pending:
            for seen in frame.seen:
                histories[seen.id].append(seen.estimate)
        # A filter starts each reappearance afresh, so nothing is smoothed across a gap.
        smoothed = {face_id: iter(smooth_backwards(history)) for face_id, history in histories.items()}
        for frame in pending[:count]:
            better = [
                seen._replace(estimate=seen.estimate._replace(points=next(smoothed[seen.id]))) for seen in frame.seen
            ]
            yield Frame(frame.index, frame.time, Faces(self._face(seen, frame.size) for seen in better))
        del pending[:count]

    def _face(self, seen: _Seen, size: tuple[int, int]) -> Face:
        fit = seen.fit._replace(points=seen.estimate.points) if self._smooth else seen.fit
        face, parameters = self._poser(fit, size, seen.id, seen.shape.prior)
        if self._adapt and parameters is not None and face.confidence > _SURE_ENOUGH_TO_LEARN:
            seen.shape.learn(parameters)
        eyes = face.openness.eyes
        return face if math.isnan(eyes) else replace(face, blink=seen.blinks.is_blink(eyes))


def track(
    path: str | os.PathLike[str],
    model: ModelName = "default",
    threads: int | None = None,
    camera: Camera | FieldOfView | None = None,
    **options: Any,
) -> Iterator[Frame]:
    """Every frame of a video file, smoothed forwards and backwards. The options are `Tracker`'s."""
    if unknown := sorted(options.keys() - inspect.signature(Tracker).parameters.keys()):
        raise FacefitError(
            f"track has no option {unknown[0]}; choose from max_faces, min_face, strategy, smooth, adapt"
        )
    return Tracker(model, threads, camera, **options).track(path)
