"""What the benchmarks share."""

import platform
import time
from itertools import chain
from pathlib import Path

import numpy as np

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
EXAMPLE = Path(__file__).resolve().parents[1] / "examples" / "astronaut.jpg"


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
