"""What `crop` and `label` share: a file for each face, in a folder."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import batched, groupby
from pathlib import Path

from PIL import Image

from facefit.errors import cause_of
from facefit.io.media import Media, digest_of, find_media, stamp
from facefit.io.outputs import PathLike, as_paths, extended
from facefit.io.pictures import save_picture
from facefit.models.loading import detector_path, model_path
from facefit.results import Face
from facefit.runtime.cores import map_in_threads
from facefit.runtime.kernel import Bytes
from facefit.runtime.progress import progress_bar
from facefit.studies.analysis import LOGGER, Settings, analyse, analyzer_for

_PHOTOS_AT_ONCE = 128


@dataclass
class ExportSummary:
    """What `crop` or `label` did."""

    passed_over: Counter[str]
    """As for a run."""
    written: list[Path] = field(default_factory=list)
    """The picture of each face that this call wrote."""
    doubtful: int = 0
    """Faces that were not labelled, because their confidence is under 0.5."""
    errors: list[str] = field(default_factory=list)
    """A message for each file that could not be done in full."""


class Export:
    def __init__(self, inputs: PathLike | Iterable[PathLike], folder: Path, settings: Settings) -> None:
        stamps = *stamp(model_path(settings.model)), *stamp(detector_path(settings.detector))
        self._settings, self.analyzer = settings, analyzer_for(settings, stamps)
        self._inputs = find_media(as_paths(inputs), [folder])
        self.summary = ExportSummary(self._inputs.passed_over)

    def each_file(self, write: Callable[[Media, str], None], threads: int | None = 1) -> ExportSummary:
        """`write` takes an input and the digest of its content. One that fails does not stop the rest."""

        def problem_with(media: Media) -> str | None:
            try:
                write(media, digest_of(media.path))
            except OSError:  # An output's, which the next file would meet too.
                raise
            except Exception as error:
                return media.as_named(cause_of(error))
            return None

        with progress_bar("Writing faces", len(self._inputs.media)) as advance:
            for batch in self._batches():
                for problem in filter(None, map_in_threads(problem_with, batch, threads)):
                    self.summary.errors.append(problem)
                    LOGGER.error("%s", problem)
                advance(len(batch))
        self.summary.written.sort()
        return self.summary

    def _batches(self) -> Iterator[tuple[Media, ...]]:
        """A video is alone, and so on the main thread, where Ctrl-C stops it."""
        for is_video, run in groupby(self._inputs.media, lambda media: media.is_video):
            yield from batched(run, 1 if is_video else _PHOTOS_AT_ONCE, strict=False)

    def faces(self, media: Media, folder: Path, every: int = 1) -> Iterator[tuple[Face, Bytes, Path]]:
        """Each face with its image, and a path for it. That keeps the input's suffix, to tell a.jpg from a.png."""
        for frame in analyse(media, self.analyzer, self._settings, pictures=True):
            moment = f"_{frame.index:06d}" if media.is_video else ""
            for face in () if frame.index % every else frame.faces:
                assert frame.picture is not None
                yield face, frame.picture, extended(folder / media.name, after=f"{moment}_{face.id}.png")

    def save(self, picture: Image.Image, path: Path, digest: str) -> None:
        save_picture(picture, path, digest)
        self.summary.written.append(path)
