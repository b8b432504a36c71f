"""Where drawings, plots and crops go, and the check that they replace nothing but earlier ones."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from facefit.errors import FacefitError
from facefit.io.outputs import PICTURE_SUFFIXES, is_own_picture
from facefit.jobs.inputs import MEDIA_SUFFIXES, Media


def drawing_paths(media: Sequence[Media], target: Path | None) -> list[Path | None]:
    """`target` itself if it names a file; otherwise in that folder, laid out like the inputs."""
    if target is None:
        return [None] * len(media)
    if target.suffix.lower() not in MEDIA_SUFFIXES or target.is_dir():
        return [target.absolute() / _with_suffix(each.name, _drawn_suffixes(each)) for each in media]
    if len(media) > 1:
        raise FacefitError(f"{target}: one file cannot show {len(media)} inputs; give --draw a folder")
    if target.suffix.lower() not in _drawn_suffixes(media[0]):
        raise FacefitError(f"{target}: {media[0].source} is drawn as {', '.join(_drawn_suffixes(media[0]))}")
    return [target.absolute()]


def plot_paths(media: Sequence[Media], target: Path | None) -> list[Path | None]:
    """As for drawings, but only videos have a plot."""
    if target is None:
        return [None] * len(media)
    videos = [each.is_video for each in media]
    if not any(videos):
        raise FacefitError("--plot shows change over time, and no input is a video")
    if target.suffix.lower() == ".png" and sum(videos) == 1:
        return [target.absolute() if is_video else None for is_video in videos]
    if target.suffix.lower() in {*MEDIA_SUFFIXES, ".pdf", ".svg"} and not target.is_dir():
        raise FacefitError(f"{target}: give --plot a .png file for one video, or a folder")
    return [
        target.absolute() / f"{each.name}.plot.png" if video else None
        for each, video in zip(media, videos, strict=True)
    ]


def check_pictures(media: Sequence[Media], paths: Iterable[Path | None], overwrite: bool) -> None:
    wanted = [path for path in paths if path]
    inputs = {each.path.resolve() for each in media} if wanted else set()
    seen = set()
    for path in wanted:
        if path.resolve() in inputs:
            raise FacefitError(f"{path}: is an input, and would be drawn over; write somewhere else")
        if path in seen:
            raise FacefitError(f"{path}: two inputs would both be drawn there; rename one")
        seen.add(path)
        check_replaceable(path, overwrite)


def check_replaceable(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite and not _is_own(path):
        raise FacefitError(f"{path}: exists, and facefit did not make it; pass --overwrite to replace it")


def _is_own(path: Path) -> bool:
    if path.suffix.lower() != ".mp4":
        return is_own_picture(path)
    from facefit.io.video import is_own_video

    return is_own_video(path)


def _drawn_suffixes(media: Media) -> tuple[str, ...]:
    return (".mp4",) if media.is_video else PICTURE_SUFFIXES


def _with_suffix(name: Path, allowed: tuple[str, ...]) -> Path:
    """Another suffix is added, not swapped in, so that clip.avi and clip.mov stay apart."""
    return name if name.suffix.lower() in allowed else Path(f"{name}{allowed[0]}")
