"""Times every feature through the library and the command, beside its floor, dlib and MediaPipe."""

import argparse
import contextlib
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PARTS = ("targets", "library", "outputs", "commands", "studies")
AVX2 = {"NUMBA_CPU_NAME": "znver3", "NUMBA_CPU_FEATURES": "+avx2,+fma,+f16c,+bmi2"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--mediapipe-python", type=Path, required=True, help="of an environment with MediaPipe")
    parser.add_argument("--also", nargs="+", type=Path, default=[], help="model files, for the headline ratios")
    arguments = parser.parse_args()
    os.environ |= {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}  # Before NumPy loads.
    from common import cpu_name
    from timing import floors, peers

    from facefit.runtime.simd.lanes import HAS_WIDE_REGISTERS

    also = [path.absolute() for path in arguments.also]
    dlib, mediapipe = peers.Dlib(), peers.MediaPipe(arguments.mediapipe_python.absolute())
    print(f"{cpu_name()}; {floors.rate() / 1e6:.0f} multiply-adds a nanosecond\n")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name in arguments.only:
            part = importlib.import_module(f"timing.{name}")
            print(part.__doc__.splitlines()[0], end="\n\n")
            part.report(dlib, mediapipe, *(also if name == "targets" else ()))
    if HAS_WIDE_REGISTERS and "targets" in arguments.only:
        print("With Numba held to AVX2:", flush=True)
        subprocess.run([sys.executable, *sys.argv, "--only", "targets"], env=os.environ | AVX2, check=True)


if __name__ == "__main__":
    main()
