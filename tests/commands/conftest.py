import shutil
from pathlib import Path

import pytest
from PIL import Image
from support import ASTRONAUT, head_of, scene, write_clip

from facefit.studies import tasks


@pytest.fixture
def study(tmp_path, photo):
    """Two photos with a face, one without, a video whose face leaves, and a file that is no media."""
    folder = tmp_path / "study"
    (folder / "b").mkdir(parents=True)
    shutil.copy(ASTRONAUT, folder / "a.JPG")
    shutil.copy(ASTRONAUT, folder / "b" / 'nan, "é".jpg')
    Image.new("L", (50, 50)).save(folder / "blank.png")
    write_clip(folder / "clip.mp4", [head_of(photo)] * 6 + [scene(size=(200, 200))] * 3)
    (folder / "notes.txt").write_text("not media")
    return Path("study")


@pytest.fixture
def analysed(monkeypatch):
    """The names of the files that this process has worked on."""
    names, analyse = [], tasks.analyse
    monkeypatch.setattr(
        tasks, "analyse", lambda media, *rest, **more: names.append(media.path.name) or analyse(media, *rest, **more)
    )
    return names
