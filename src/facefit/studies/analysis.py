"""One file's results under a job's settings. Photos and videos both come out as frames."""

import json
import logging
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from typing import Any

from facefit.errors import FacefitError
from facefit.estimators import ESTIMATORS
from facefit.geometry.camera import Camera, FieldOfView, camera_from
from facefit.io.images import read_colours
from facefit.io.media import Media
from facefit.io.stills import check_fps
from facefit.io.tables.layouts import LAYOUTS
from facefit.pipeline.analyzer import Analyzer
from facefit.pipeline.finder import Region
from facefit.pipeline.strategies import check_strategy
from facefit.pipeline.tracker import Tracker, check_excerpt
from facefit.results import Frame

LOGGER = logging.getLogger("facefit")
"""Hears of each bad file as it is met."""


@dataclass(frozen=True)
class Settings:
    """What a user chooses that decides a job's rows."""

    model: str = "default"
    fov: float | None = None
    camera: Camera | FieldOfView | None = None
    max_faces: int | None = None
    min_face: float | None = None
    region: Region | None = None
    start: float | None = None
    end: float | None = None
    strategy: str = "landmarks"
    smooth: bool = True
    adapt: bool = True
    estimate: tuple[str, ...] | None = None
    """None is all that there are, in whichever version."""
    layout: str = "facefit"
    detector: str = "default"
    fps: float | None = None

    def __post_init__(self) -> None:
        if isinstance(self.region, list):  # Settings are hashed.
            object.__setattr__(self, "region", tuple(self.region))
        check_excerpt(self.start, self.end)
        check_fps(self.fps)
        check_strategy(self.strategy)
        if self.layout not in LAYOUTS:
            raise FacefitError(f"no format '{self.layout}'; choose from {', '.join(LAYOUTS)}")

    def as_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(asdict(self), default=float))


@lru_cache(maxsize=1)
def analyzer_for(settings: Settings, model_stamp: object = None) -> Analyzer:
    """A worker loads its models once. The stamp tells retrained models from older ones at the same paths."""
    options = {name: getattr(settings, name) for name in ("max_faces", "min_face", "region", "detector")}
    estimate = ESTIMATORS if settings.estimate is None else settings.estimate
    return Analyzer(settings.model, 1, camera_from(settings.camera, settings.fov), estimate=estimate, **options)


def analyse(
    media: Media, analyzer: Analyzer, settings: Settings, threads: int = 1, pictures: bool = False
) -> Iterator[Frame]:
    if not media.is_video:
        return iter([Frame(0, 0.0, analyzer(media.path), _colours=partial(read_colours, media.path))])
    tracker = Tracker(analyzer, threads, strategy=settings.strategy, smooth=settings.smooth, adapt=settings.adapt)
    return tracker.track(media.stills or media.path, settings.start, settings.end, pictures, settings.fps)
