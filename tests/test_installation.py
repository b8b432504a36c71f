import os
import subprocess
import sys

import pytest
from support import ASTRONAUT, ROOT, rows_of


def pip(*arguments):
    subprocess.run([sys.executable, "-m", "pip", *arguments, "-q", "--no-deps", "--no-build-isolation"], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_though_its_folder_cannot_be_written(source, tmp_path):
    pytest.importorskip("hatchling")
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        pip("wheel", ROOT, "--wheel-dir", tmp_path)
        package = next(tmp_path.glob("*.whl"))
    elif not (ROOT / ".git").exists():
        pytest.skip("needs a git checkout")
    pip("install", package, "--no-compile", "--target", tmp_path / "site")
    # A file in the way stops even root, whom permissions do not.
    for module in list((tmp_path / "site/facefit").rglob("__init__.py")):
        (module.parent / "__pycache__").touch()
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache"), "PYTHONPATH": str(tmp_path / "site")}
    environment = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"} | home
    command = [sys.executable, "-X", "importtime", "-m", "facefit", "run", ASTRONAUT, "-o", "a.csv", "--draw", "a.png"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=True)
    assert float(rows_of(tmp_path / "a.csv")[0]["confidence"]) > 0.5 and (tmp_path / "a.png").exists()
    assert " torch" not in done.stderr and done.stderr.count("facefit: compiling") == 1
    assert sys.platform != "linux" or any((tmp_path / "cache").rglob("*.nbi"))
