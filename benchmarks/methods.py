"""Every method and bundled model on the same faces.

Trains each method on 300-W through the command, with its defaults and on one core. Finished models
are kept in the work folder, so a stopped run goes on where it was.
"""

import argparse
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import DATA, cpu_name, facefit_command, print_markdown

from facefit.datasets.dataset import read_dataset
from facefit.evaluation.figures import evaluations
from facefit.evaluation.metrics import known_mean, mean_of
from facefit.evaluation.predicting import Boxes, run_model
from facefit.evaluation.scores import compare
from facefit.evaluation.summaries import summaries

RUNS = {name: name for name in ("lbf", "ert", "aam", "clm", "asm", "sdm", "cr-3dmp")} | {
    f"aam-{form}-{fitting}": f"aam --form {form} --fitting {fitting}"
    for form in ("parts", "holistic")
    for fitting in ("alternating", "simultaneous", "project-out")
    if (form, fitting) != ("parts", "alternating")
}


def train(work):
    for name, options in RUNS.items():
        if not (work / f"{name}.json").exists():
            cost = facefit_command("train", DATA / "300w", "-o", work / f"{name}.facefit", "--method", *options.split())
            (work / f"{name}.json").write_text(json.dumps(cost._asdict()))


def report(work):
    models = {name: name for name in ("default", "accurate", "ccr")} | {name: work / f"{name}.facefit" for name in RUNS}
    w300, wflw, aflw = (read_dataset(DATA / name, training=False) for name in ("300w", "wflw", "aflw2000"))

    def scores_on(dataset, names):
        return compare(
            [replace(run_model(str(models[each]), dataset, Boxes.DATASET), name=each) for each in names], dataset
        )

    is_common, rows, on_300w = np.array([face.split == "common" for face in w300.faces]), [], scores_on(w300, models)
    overview = [row for row in next(summaries(evaluations(on_300w, w300))).rows if row["split"] == "all"]
    for name, scores, row, pose in zip(models, on_300w, overview, scores_on(aflw, models), strict=True):
        errors, record = scores.errors["inter-pupil"], work / f"{name}.json"
        full, minutes = mean_of(errors), json.loads(record.read_text())["cpu_seconds"] / 60 if record.exists() else "-"
        parts = known_mean(errors[is_common]), known_mean(errors[~is_common])
        figures = *map(float, parts), f"{full.value:.2f} ±{full.high - full.value:.2f}", row["AUC"], row["failed"]
        rows.append([name, *figures, float(known_mean(pose.main_errors)), row["ms"], row["MB"], minutes])
    print(cpu_name())
    print_markdown(["", "Common", "Challenging", "Full", "AUC", "Failed", "Pose", "ms", "MB", "Minutes"], rows)
    on_wflw = scores_on(wflw, [name for name in models if not name.startswith("aam-")])
    for title, table in list(summaries(evaluations(on_wflw, wflw)))[-2:]:
        print(f"WFLW. {title}")
        print_markdown(list(table[0]), (row.values() for row in table))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("out/methods"))
    work = parser.parse_args().work
    train(work)
    report(work)


if __name__ == "__main__":
    main()
