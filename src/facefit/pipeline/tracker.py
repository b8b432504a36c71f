"""Faces in video: frame by frame as it comes, or a whole file with hindsight."""

import inspect
import math
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any, NamedTuple

from facefit.alignment.aligner import Fit
from facefit.detection.detector import Detector
from facefit.detection.external import DetectorFunction
from facefit.errors import FacefitError
from facefit.estimators.estimator import NOTHING_MEASURED, Estimators
from facefit.geometry.camera import Camera, FieldOfView, camera_from
from facefit.imaging.picture import Picture
from facefit.io.images import ImageLike, read_picture
from facefit.models.loading import ModelName, load_detector
from facefit.pipeline.analyzer import Analyzer
from facefit.pipeline.track_manager import TrackManager
from facefit.results import Face, Faces, Frame
from facefit.runtime.cores import check_workers, read_ahead, worker_count
from facefit.tracking.association import Track
from facefit.tracking.smoothing import FilterState, smooth_backwards
from facefit.tracking.starts import STRATEGIES, check_strategy
lazy from facefit.io.video import VideoFrame, read_video

_HINDSIGHT = 30  # Frames. Beyond them a later measurement has next to no weight.
_RELEASED = 90  # Frames given out at once.
_SURE_ENOUGH_TO_LEARN = 0.8


class _Sample(NamedTuple):
    """A track as it stood in one frame."""

    track: Track
    fit: Fit
    landmarks: FilterState
    measurements: FilterState | None


class _Pending(NamedTuple):
    """A frame that is held back until later ones have smoothed it."""

    frame: Frame
    size: tuple[int, int]
    samples: list[_Sample]


class Tracker:
    """Follows the faces in one video. Use one tracker for each video, from one thread at a time.

    Parameters
    ----------
    model
        As for `Analyzer`. Or an analyzer, which shares its loaded model and brings the options not given here.
    threads
        The most threads that `track` uses; `update` uses one.
    camera, max_faces, min_face, detector, estimate
        As for `Analyzer`.
    strategy
        How each frame's fit starts: "landmarks", "pose", "box", "detection" or "consensus".
    smooth
        Whether to filter the landmarks, and estimators' measurements, over time.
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
        detector: ModelName | Detector | DetectorFunction | None = None,
        estimate: Iterable[str] | None = None,
        strategy: str = "landmarks",
        smooth: bool = True,
        adapt: bool = True,
    ) -> None:
        check_strategy(strategy)
        check_workers(threads)
        analyzer = model if isinstance(model, Analyzer) else Analyzer(model)
        given: Any = {"max_faces": max_faces, "min_face": min_face, "detector": detector and load_detector(detector)}
        self._finder = replace(analyzer.finder, **{name: value for name, value in given.items() if value is not None})
        self._pose_solver = analyzer.pose_solver if camera is None else replace(analyzer.pose_solver, camera=camera)
        names = analyzer.estimators.names if estimate is None else estimate
        self._estimators = Estimators(names, self._pose_solver.shape, in_video=True)
        self._threads, self._strategy, self._smooth, self._adapt = threads, STRATEGIES[strategy], smooth, adapt
        self.reset()

    def reset(self) -> None:
        """Forget everyone. The next frame is searched in full, and ids start from 0 again."""
        self._manager = TrackManager(self._finder, self._estimators, self._strategy, self._smooth)

    def update(self, image: ImageLike, time: float, *, bgr: bool = False) -> Faces:
        """Take the next frame of a live source.

        Parameters
        ----------
        image
            In any form that `Analyzer` takes.
        time
            In seconds, on any clock.
        bgr
            Whether an array's channels are in OpenCV's order.

        Returns
        -------
        Faces
            In id order, from this frame and those before it alone.
        """
        if not math.isfinite(time):
            raise FacefitError(f"time must be a finite number of seconds, not {time}")
        picture = read_picture(image, bgr)
        return Faces([self._face(sample, picture.size) for sample in self._step(picture, time)], image, bgr)

    def track(
        self, path: str | os.PathLike[str], start: float | None = None, end: float | None = None, pictures: bool = False
    ) -> Iterator[Frame]:
        """Every frame of a video file, from a fresh start. The parameters are those of `facefit.track`."""
        check_excerpt(start, end)
        frames = self.track_frames(read_video(path, worker_count(self._threads), start, end))
        if not pictures:
            return frames
        # Decoding a second time costs less than keeping the pictures of all the frames that are held back.
        pairs = zip(frames, read_video(path, 1, start, end), strict=False)
        return (replace(frame, _colours=original.colours) for frame, original in pairs)

    def track_frames(self, video: Iterable[VideoFrame]) -> Iterator[Frame]:
        self.reset()
        pending: list[_Pending] = []
        decoded = ((Frame(each.index, each.time, Faces(), each.follows_clock_jump), each.picture()) for each in video)
        try:
            for frame, picture in read_ahead(decoded) if worker_count(self._threads) > 1 else decoded:
                pending.append(_Pending(frame, picture.size, self._step(picture, frame.time)))
                if len(pending) == _RELEASED + _HINDSIGHT:
                    yield from islice(self._with_hindsight(pending), _RELEASED)
                    del pending[:_RELEASED]
        except FacefitError:
            yield from self._with_hindsight(pending)
            raise
        yield from self._with_hindsight(pending)

    def _step(self, picture: Picture, time: float) -> list[_Sample]:
        tracks = self._manager.step(picture, time)
        return [_Sample(each, each.last.fit, each.landmarks, each.measurements) for each in tracks if each.landmarks]

    def _with_hindsight(self, pending: Sequence[_Pending]) -> Iterator[Frame]:
        histories = defaultdict(list)
        for sample in (sample for each in pending for sample in each.samples):
            histories[sample.track].append(sample)
        smoothed = {track: _smoothed(history) for track, history in histories.items()}
        for frame, size, samples in pending:
            faces = Faces([self._face(next(smoothed[sample.track]), size) for sample in samples])
            yield Frame(frame.index, frame.time, faces, frame.follows_clock_jump)

    def _face(self, sample: _Sample, size: tuple[int, int]) -> Face:
        track, fit = sample.track, sample.fit
        if self._smooth:
            fit = Fit(sample.landmarks.means, fit.parameters, fit.confidence, fit.visibility, fit.errors)
        face, parameters = self._pose_solver(fit, size, track.id, self._estimators.outputs, track.shape.prior)
        if self._adapt and parameters is not None and face.confidence > _SURE_ENOUGH_TO_LEARN:
            track.shape.learn(parameters)
        measured = sample.measurements.means if sample.measurements else NOTHING_MEASURED
        return self._estimators.complete(face, measured, track.memories)


def _smoothed(history: Sequence[_Sample]) -> Iterator[_Sample]:
    """A filter starts each reappearance afresh, so nothing is smoothed across a gap."""
    landmarks = smooth_backwards([sample.landmarks for sample in history])
    measurements = smooth_backwards([sample.measurements for sample in history if sample.measurements])
    for sample, points, measured in zip_longest(history, landmarks, measurements):
        yield _Sample(sample.track, sample.fit, points, measured)


def check_excerpt(start: float | None, end: float | None) -> None:
    if not 0 <= (start or 0) < (math.inf if end is None else end):
        raise FacefitError("`start` must be 0 or more, and before `end`")


def track(
    path: str | os.PathLike[str],
    model: ModelName | Analyzer = "default",
    threads: int | None = None,
    camera: Camera | FieldOfView | None = None,
    *,
    fov: float | None = None,
    start: float | None = None,
    end: float | None = None,
    pictures: bool = False,
    **options: Any,
) -> Iterator[Frame]:
    """Follow the faces in a video file, smoothed forwards and backwards.

    Parameters
    ----------
    path
        The video.
    model, threads, camera
        As for `Tracker`.
    fov
        The camera's horizontal field of view in degrees, in place of `camera`.
    start, end
        The part to follow, in seconds. Frames keep the file's own numbers and times.
    pictures
        Whether each frame carries its `picture`.
    **options
        `Tracker`'s others: `max_faces`, `min_face`, `detector`, `estimate`, `strategy`, `smooth` and `adapt`.

    Yields
    ------
    Frame
        Every frame that decodes, with or without faces.

    Raises
    ------
    VideoError
        If the file cannot be read; or, after its last frame, if it is damaged.
    """
    if unknown := sorted(options.keys() - inspect.signature(Tracker).parameters.keys()):
        raise FacefitError(f"track has no option '{unknown[0]}'")
    return Tracker(model, threads, camera_from(camera, fov), **options).track(path, start, end, pictures)
