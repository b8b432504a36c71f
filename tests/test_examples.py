import subprocess
import sys

import pytest
from support import ASTRONAUT, ROOT, head_of, write_clip


def run(script, *arguments, given=b""):
    command = [sys.executable, ROOT / "examples" / script, *map(str, arguments)]
    return subprocess.run(command, input=given, capture_output=True, check=True).stdout.decode()


@pytest.fixture
def clip(photo, tmp_path):
    return write_clip(tmp_path / "clip.mp4", [head_of(photo)] * 5)


def test_photo(tmp_path):
    assert run("photo.py", ASTRONAUT, tmp_path / "drawn.png").startswith("face 0: yaw")
    assert (tmp_path / "drawn.png").exists()


def test_video(clip):
    assert run("video.py", clip).strip() == "face 0: 0 blinks"


def test_live_camera(clip):
    pytest.importorskip("cv2")
    assert run("live_camera.py", clip).count("face 0: Pose(") == 5


def test_pipe(photo):
    assert run("pipe.py", 200, 200, 30, given=head_of(photo)[..., 1].tobytes() * 3).count("face 0") == 3
