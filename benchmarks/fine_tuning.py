"""Fine-tuning against training from nothing, on 300 WFLW faces with 98 points. Errors are on WFLW's test faces."""

import tempfile
import time
from dataclasses import replace
from pathlib import Path

from common import DATA, print_markdown

import facefit
from facefit.datasets.dataset import read_dataset
from facefit.models.loading import save_aligner
from facefit.training.runs import Training

RUNS = {
    "`--from default`": Training("deep-ccr", start_from="default"),
    "`--method deep-ccr`, as many steps": Training("deep-ccr", effort=1 / 3),
    "`--method ccr`": Training("ccr"),
}


def rows(path):
    training = read_dataset(DATA / "wflw", training=True)
    for name, run in RUNS.items():
        begun = time.time()
        save_aligner(path, run.run(replace(training, faces=training.faces[:1800:6])), {})
        yield (
            name,
            (time.time() - begun) / 60,
            facefit.evaluate(DATA / "wflw", path, boxes="tight")[path.name].error.value,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print_markdown(["Training", "Minutes", "Error"], rows(Path(folder) / "model.facefit"))
