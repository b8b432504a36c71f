"""Faces in video: frame by frame as it comes, or a whole file with hindsight."""

import inspect
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from facefit.detection.detector import Detector
from facefit.detection.external import DetectorFunction
from facefit.errors import FacefitError
from facefit.estimators.estimator import Estimators
from facefit.geometry.camera import Camera, FieldOfView, camera_from
from facefit.io.images import ImageLike, read_picture
from facefit.io.media import read_frames
from facefit.io.outputs import PathLike
from facefit.io.stills import Still, check_fps
from facefit.models.loading import ModelName, load_detector
from facefit.pipeline.analyzer import Analyzer
from facefit.pipeline.finder import Region
from facefit.pipeline.follower import Follower
from facefit.pipeline.hindsight import HELD, RELEASED, Hindsight, Pending
from facefit.pipeline.reporter import Reporter, with_hindsight
from facefit.pipeline.strategies import STRATEGIES, check_strategy
from facefit.pipeline.track_manager import Patience, TrackManager
from facefit.results import Face, Faces, Frame
from facefit.runtime.cores import check_workers, read_ahead, worker_count
from facefit.tracking.tracks import Sample
lazy from facefit.io.video import VideoFrame

_LIVE, _IN_A_FILE = Patience(looks=0.3, seconds=0.4), Patience(looks=5, seconds=2)
_SMOOTHING_FRAMES = 30  # Beyond them a later measurement has next to no weight.


class Tracker:
    """Follows the faces in one video. Use one tracker for each video, from one thread at a time.

    Parameters
    ----------
    model
        As for `Analyzer`. Or an analyzer, which shares its loaded model and brings the options not given here.
    threads
        The most threads that `track` uses; `update` uses one.
    camera, max_faces, min_face, region, detector, estimate
        As for `Analyzer`.
    strategy
        How each frame's fit starts: "landmarks", "pose", "box", "detection", "consensus", "recurrent" or "policy".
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
        region: Region | None = None,
        detector: ModelName | Detector | DetectorFunction | None = None,
        estimate: Iterable[str] | None = None,
        strategy: str = "landmarks",
        smooth: bool = True,
        adapt: bool = True,
    ) -> None:
        check_strategy(strategy)
        check_workers(threads)
        analyzer = model if isinstance(model, Analyzer) else Analyzer(model)
        given: Any = {"max_faces": max_faces, "min_face": min_face, "region": region}
        given["detector"] = detector and load_detector(detector)
        finder = replace(analyzer.finder, **{name: value for name, value in given.items() if value is not None})
        pose_solver = analyzer.pose_solver if camera is None else replace(analyzer.pose_solver, camera=camera)
        names = analyzer.estimators.names if estimate is None else estimate
        estimators = Estimators(names, pose_solver.shape, in_video=True)
        self._follower = Follower(finder, estimators, STRATEGIES[strategy])
        self._reporter, self._threads = Reporter(pose_solver, estimators, smooth, adapt), threads
        self.reset()

    def reset(self) -> None:
        """Forget everyone. The next frame is searched in full, and ids start from 0 again."""
        self._manager = TrackManager(self._follower, _LIVE)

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
        samples = self._manager.step(picture, time).samples
        for sample in samples:
            self._reporter.filter(sample, picture.size)
        return Faces(
            self._faces([each for each in samples if each.track.person], picture.size, self._manager), image, bgr
        )

    def track(
        self,
        path: PathLike | Sequence[Path],
        start: float | None = None,
        end: float | None = None,
        pictures: bool = False,
        fps: float | None = None,
    ) -> Iterator[Frame]:
        """Every frame of a video file, from a fresh start. The parameters are those of `facefit.track`."""
        check_excerpt(start, end)
        check_fps(fps)
        frames = self.track_frames(read_frames(path, fps, worker_count(self._threads), start, end))
        if not pictures:
            return frames
        # Decoding a second time costs less than keeping the pictures of all the frames that are held back.
        pairs = zip(frames, read_frames(path, fps, 1, start, end), strict=False)
        return (replace(frame, _colours=original.colours) for frame, original in pairs)

    def track_frames(self, video: Iterable[VideoFrame | Still]) -> Iterator[Frame]:
        self.reset()
        manager, hindsight = TrackManager(self._follower, _IN_A_FILE), Hindsight(self._follower)
        decoded = ((Frame(each.index, each.time, Faces(), each.follows_clock_jump), each.picture()) for each in video)
        try:
            for frame, picture in read_ahead(decoded) if worker_count(self._threads) > 1 else decoded:
                hindsight.add(frame, manager.step(picture, frame.time))
                if len(hindsight.pending) == RELEASED + HELD:
                    yield from self._released(hindsight.pending, RELEASED, manager)
        except FacefitError:
            yield from self._released(hindsight.pending, len(hindsight.pending), manager)
            raise
        yield from self._released(hindsight.pending, len(hindsight.pending), manager)

    def _released(self, pending: list[Pending], count: int, manager: TrackManager) -> Iterator[Frame]:
        """The first frames, which then leave `pending`."""
        samples = []
        for _, size, own in pending[: count + _SMOOTHING_FRAMES]:
            for sample in own:
                if sample.qualities is None:
                    self._reporter.filter(sample, size)
            samples += own
        smoothed = with_hindsight(samples)
        for frame, size, own in pending[:count]:
            faces = self._faces([smoothed[each] for each in own if each.track.is_face], size, manager)
            yield Frame(frame.index, frame.time, Faces(faces), frame.follows_clock_jump)
        del pending[:count]

    def _faces(self, samples: list[Sample], size: tuple[int, int], manager: TrackManager) -> list[Face]:
        """In id order."""
        faces = []
        for sample in sorted(samples, key=lambda each: -each.box.size)[: self._follower.finder.max_faces]:
            person = manager.identify(sample.track)
            faces.append(self._reporter.face(sample, size, person, manager.gallery.id_of(person)))
        return sorted(faces, key=lambda face: face.id)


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
    fps: float | None = None,
    start: float | None = None,
    end: float | None = None,
    pictures: bool = False,
    **options: Any,
) -> Iterator[Frame]:
    """Follow the faces in a video file, with hindsight: each from its first frame, and smoothed both ways.

    Parameters
    ----------
    path
        The video; or with `fps`, a folder of stills.
    model, threads, camera
        As for `Tracker`.
    fov
        The camera's horizontal field of view in degrees, in place of `camera`.
    fps
        The frames a second of stills, which are taken in natural order. A video file keeps its own times.
    start, end
        The part to follow, in seconds. Frames keep the file's own numbers and times.
    pictures
        Whether each frame carries its `picture`.
    **options
        `Tracker`'s others: `max_faces`, `min_face`, `region`, `detector`, `estimate`, `strategy`, `smooth` and `adapt`.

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
    return Tracker(model, threads, camera_from(camera, fov), **options).track(path, start, end, pictures, fps)
