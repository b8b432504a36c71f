"""Where each input's own table, drawing and plot go."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from facefit.errors import FacefitError
from facefit.io.media import Media
from facefit.io.outputs import extended, real
from facefit.io.pictures import PICTURE_SUFFIXES
from facefit.io.suffixes import MEDIA_SUFFIXES


def is_folder(target: Path) -> bool:
    """Whether the place given for drawings or plots is a folder for them, and not one picture."""
    return target.suffix.lower() not in {*MEDIA_SUFFIXES, ".pdf", ".svg"} or target.is_dir()


def table_paths(media: Sequence[Media], folder: Path) -> list[Path]:
    """Laid out like the inputs, and named as OpenFace names them, unless two would then share a name."""
    plain = [each.name if each.stills else each.name.with_suffix("") for each in media]
    counts = Counter(str(name).casefold() for name in plain)
    names = (name if counts[str(name).casefold()] == 1 else each.name for name, each in zip(plain, media, strict=True))
    tables = [extended(folder / name, after=".csv") for name in names]
    if len(set(tables)) < len(tables):
        raise FacefitError(f"{Counter(tables).most_common(1)[0][0]}: two inputs would share this table; rename one")
    return tables


def drawing_paths(media: Sequence[Media], target: Path | None) -> list[Path | None]:
    """`target` itself if it names a file; otherwise in that folder, laid out like the inputs."""
    if target is None:
        return [None] * len(media)
    if is_folder(target):
        return [target.absolute() / _with_suffix(each.name, _drawn_suffixes(each)) for each in media]
    if len(media) > 1:
        raise FacefitError(f"{target}: one file cannot show {len(media)} inputs; give `draw` a folder")
    if target.suffix.lower() not in _drawn_suffixes(media[0]):
        raise FacefitError(f"{target}: {media[0].source} is drawn as {', '.join(_drawn_suffixes(media[0]))}")
    return [target.absolute()]


def plot_paths(media: Sequence[Media], target: Path | None) -> list[Path | None]:
    """As for drawings, but only videos have a plot."""
    if target is None:
        return [None] * len(media)
    videos = [each.is_video for each in media]
    if not any(videos):
        raise FacefitError("`plot` shows change over time, and no input is a video")
    if is_folder(target):
        return [extended(target.absolute() / each.name, after=".plot.png") if each.is_video else None for each in media]
    if target.suffix.lower() != ".png" or sum(videos) > 1:
        raise FacefitError(f"{target}: give `plot` a .png file for one video, or a folder")
    return [target.absolute() if is_video else None for is_video in videos]


def check_distinct(media: Sequence[Media], paths: Iterable[Path | None]) -> None:
    """No picture may land on an input, or on another."""
    wanted = [path for path in paths if path]
    inputs = {real(each.path) for each in media} if wanted else set()
    seen = set()
    for path in wanted:
        if real(path) in inputs:
            raise FacefitError(f"{path}: is an input, and would be drawn over; write somewhere else")
        if path in seen:
            raise FacefitError(f"{path}: two inputs would both be drawn there; rename one")
        seen.add(path)


def _drawn_suffixes(media: Media) -> tuple[str, ...]:
    return (".mp4",) if media.is_video else PICTURE_SUFFIXES


def _with_suffix(name: Path, allowed: tuple[str, ...]) -> Path:
    """Another suffix is added, not swapped in, so that clip.avi and clip.mov stay apart."""
    return name if name.suffix.lower() in allowed else extended(name, after=allowed[0])
