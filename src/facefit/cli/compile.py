"""`facefit compile`."""

import tempfile
from pathlib import Path

import facefit
from facefit.io.images import read_colours
from facefit.models.loading import BUNDLED_NAMES
lazy from facefit.io.video_writer import write_video
lazy from facefit.studies.compiling import PORTRAIT

_FRAMES, _RATE = 45, 15


def compile_ahead() -> None:
    """Compile now what photos and video need, as when building a container image."""
    with tempfile.TemporaryDirectory(prefix="facefit-") as name:
        folder, colours = Path(name), read_colours(PORTRAIT)
        with write_video(video := folder / "portrait.mp4", "") as add:
            for frame in range(_FRAMES):
                add(colours, frame / _RATE)
        for model in BUNDLED_NAMES:
            facefit.run([PORTRAIT, video], folder / f"{model}.csv", model=model, draw=folder / model, mesh=True)
        facefit.Tracker().update(colours, 0.0)
        facefit.crop(PORTRAIT, folder / "crops")
    print("Compiled for this CPU.")
