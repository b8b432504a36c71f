"""What differs on Windows, on Macs and in virtual machines, as far as it can be had here."""

import os
import subprocess
import sys

from PIL import Image

SMALL_JOB = """
import numpy as np
from facefit.io.images import read_pyramid
print(read_pyramid(np.full((40, 40, 3), 77, np.uint8)).luma.mean())
"""


def python(*arguments, **environment):
    done = subprocess.run([sys.executable, *arguments], env=os.environ | environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_japanese_name_can_be_printed_under_cp1252(tmp_path):
    command = "-m", "facefit", "run", tmp_path / "顔.jpg", "-o", tmp_path / "out.csv"
    Image.new("L", (50, 50)).save(command[3])  # With no face, it is listed.
    assert rb"\u9854.jpg" in python(*command, PYTHONIOENCODING="cp1252")


def test_a_damaged_or_unwritable_cache_is_compiled_again(tmp_path):
    python("-c", SMALL_JOB, NUMBA_CACHE_DIR=str(tmp_path))
    first, second = sorted(tmp_path.rglob("*.nbi"))
    first.write_bytes(b"")
    second.unlink()
    second.mkdir()
    assert float(python("-c", SMALL_JOB, NUMBA_CACHE_DIR=str(tmp_path))) == 77 and first.stat().st_size > 100


def test_kernels_use_only_the_instructions_that_numba_does(tmp_path):
    assert float(python("-c", SMALL_JOB, NUMBA_CACHE_DIR=str(tmp_path), NUMBA_ENABLE_AVX="0")) == 77
