"""Every method and bundled model, and dlib, on the same faces.

Trains each method on 300-W through the command, with its defaults and on one core. Finished models
are kept in the work folder, so a stopped run goes on where it was.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from common import DATA, DLIB_MODEL, cpu_name, facefit_command, print_markdown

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


def write_dlib_predictions(dataset, path):
    import dlib

    from facefit.io.images import read_colours

    predictor = dlib.shape_predictor(DLIB_MODEL)
    lines = ["image," + ",".join(f"x_{index},y_{index}" for index in range(68))]
    for face in dataset.faces:
        box = np.rint(face.tight_box if face.box is None else face.box).astype(int).tolist()
        found = predictor(read_colours(face.image), dlib.rectangle(*box))
        lines.append(f"{face.image}," + ",".join(f"{point.x},{point.y}" for point in found.parts()))
    path.write_text("\n".join(lines))
    return path


def compare(work):
    from facefit.evaluation.answers import Boxes, read_answers, run_model
    from facefit.evaluation.metrics import known_mean, mean_of
    from facefit.evaluation.scores import compare
    from facefit.evaluation.summaries import summaries
    from facefit.io.datasets import read_dataset

    models = {name: name for name in ("default", "accurate", "ccr")} | {name: work / f"{name}.facefit" for name in RUNS}
    w300, wflw, aflw = (read_dataset(DATA / name, training=False) for name in ("300w", "wflw", "aflw2000"))

    def scores_on(dataset):
        answers = [run_model(str(model), dataset, Boxes.DATASET) for model in models.values()]
        if dataset.scheme.points:
            answers.append(read_answers(write_dlib_predictions(dataset, work / "dlib.csv"), dataset))
        return compare(answers, dataset)

    is_common, rows, on_300w = np.array([face.split == "common" for face in w300.faces]), [], scores_on(w300)
    overview = [row for row in next(summaries(on_300w, w300)).rows if row["split"] == "all"]
    poses = [f"{known_mean(each.main_errors):.2f}" for each in scores_on(aflw)]
    for name, scores, row, pose in zip([*models, "dlib"], on_300w, overview, [*poses, "-"], strict=True):
        errors, record = scores.errors["pupils"], work / f"{name}.json"
        full, minutes = mean_of(errors), json.loads(record.read_text())["cpu_seconds"] / 60 if record.exists() else "-"
        parts = known_mean(errors[is_common]), known_mean(errors[~is_common])
        figures = *map(float, parts), f"{full.value:.2f} ±{full.high - full.value:.2f}", row["area"], row["failed"]
        rows.append([name, *figures, pose, row["ms"], row["MB"], minutes])
    print(cpu_name())
    print_markdown(["", "Common", "Challenging", "Full", "Area", "Failed", "Pose", "ms", "MB", "Minutes"], rows)
    for title, table in list(summaries(scores_on(wflw), wflw))[-2:]:
        print(f"WFLW. {title}")
        print_markdown(list(table[0]), (row.values() for row in table))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("out/methods"))
    work = parser.parse_args().work
    train(work)
    compare(work)


if __name__ == "__main__":
    main()
