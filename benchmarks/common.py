"""What the benchmarks share."""

import json
import os
import platform
import subprocess
import sys
import time
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
MORE = Path(os.environ.get("MORE_DATA", DATA / "more"))
"""The larger sets: `wider`, `pets`, `utkface` and `peers`."""
EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "astronaut.jpg"
DLIB_MODEL = os.environ.get("DLIB_MODEL", "/usr/share/dlib/shape_predictor_68_face_landmarks.dat")

# Started from a small process, so that the peak is the command's own and not the benchmark's.
_MEASURED = """import resource, subprocess, sys, time
begun = time.time()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([time.time() - begun, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024])"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """Of the largest process."""


def python_command(*arguments, **environment):
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"} | environment
    command = [sys.executable, "-c", _MEASURED, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return Cost(*json.loads(done.stdout))


def facefit_command(*arguments, **environment):
    return python_command("-m", "facefit", *arguments, **environment)


def cpu_name():
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {name.strip(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    if "model name" not in fields:
        return platform.processor()
    widest = "AVX-512" if "avx512f" in fields.get("flags", "") else "no AVX-512"
    return f"{fields['model name']}, family {fields.get('cpu family')}, {widest}"


def cpu_ms(function, inputs):
    """The CPU time of each call."""
    times = []
    for each in inputs:
        begun = time.process_time()
        function(each)
        times.append(time.process_time() - begun)
    return 1000 * np.array(times)


def print_markdown(header, rows):
    for cells in chain([header, ["---"] * len(header)], rows):
        print(
            "| " + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells) + " |",
            flush=True,
        )
    print()
