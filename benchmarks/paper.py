"""Gou and Ji's experiments: Tables 2, 3 and 4, and Figures 6 and 7.

Trains the four methods on LFPW, on Helen and on all of 300-W. Finished models are kept in the
work folder, so a stopped run goes on where it was.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
import pose
from common import DATA, EXAMPLE, print_markdown
from matplotlib.figure import Figure

from facefit.datasets.dataset import read_dataset
from facefit.evaluation.metrics import angle_errors, geodesic_error, inter_pupil_nme
from facefit.geometry.similarity import Similarity
from facefit.imaging.picture import Picture
from facefit.io.images import read_pyramid
from facefit.models.loading import bundled_detector, load_aligner, save_aligner
from facefit.morphable.fitting import fit_parameters
from facefit.morphable.model import rotation_of
from facefit.training.runs import Training

METHODS = {
    "CR-landmark": Training("sdm", synthesized=0),
    "CR-3DMP": Training("cr-3dmp", synthesized=0),
    "CCR": Training("ccr", synthesized=0),
    "CCR with synthesis": Training("ccr"),
}
EFFORT = {"lfpw": 0.5, "helen": 1 / 3, "300w": 1 / 3}


def part(dataset, name):
    return replace(dataset, faces=[face for face in dataset.faces if name in face.image.parts])


def trained(folder, method, name, dataset):
    path = folder / f"{name}-{method.replace(' ', '-')}.facefit"
    if not path.exists():
        training, faces = replace(METHODS[method], effort=EFFORT[name]), part(dataset, name)
        save_aligner(path, training.run(faces), training.card(faces, "Non-commercial research only."))
    return path


def errors(model, faces):
    fits = [model.fit_box(read_pyramid(face.image), Similarity.of_box(face.box)) for face in faces]
    return inter_pupil_nme(np.array([fit.points for fit in fits]), np.array([face.points for face in faces]))


def draw_coupling(model, path):
    """Figure 6: the first stage's answers before its coupling step, and after."""
    image = read_pyramid(EXAMPLE)
    box = bundled_detector().detect(Picture.of_gray(image), 24)[0].box
    start, stage = model.start(image, box), model.stages[0]
    apart = replace(model, stages=(replace(stage, parameter_rate=0.0, point_rate=0.0),)).run(image, start)
    figure = Figure(figsize=(8, 4.4), layout="constrained")
    steps = {"Steps 1 and 2": apart, "After coupling": model.run(image, start, count=1)}
    for axes, (title, step) in zip(figure.subplots(1, 2), steps.items(), strict=True):
        projected = model.shape.face_model.project(step.parameters)
        axes.imshow(image.luma, cmap="gray")
        axes.plot(step.points.real, step.points.imag, ".", color="red", markersize=5, label="x")
        axes.plot(projected.real, projected.imag, ".", color="lime", markersize=5, label="g(p)")
        x, y, reach = box.centre.real, box.centre.imag, 0.7 * box.size
        gap = np.sqrt(np.mean(np.abs(projected - step.points) ** 2))
        axes.set(xlim=(x - reach, x + reach), ylim=(y + reach, y - reach), xticks=[], yticks=[])
        axes.set_title(f"{title}: {gap:.2f} px apart")
        axes.legend(loc="lower left")
    figure.savefig(path, dpi=90)


def draw_stages(models, faces, path):
    """Figure 7. 300-W has no angles, so the true rotation is that of the 3D model fitted to the labels."""
    figure = Figure(figsize=(8, 3.4), layout="constrained")
    panels = figure.subplots(1, 2)
    for name, model in models.items():
        face_model, rows = model.shape.face_model, []
        for face in faces:
            truth = rotation_of(fit_parameters(face_model, face.points))
            for step in model.trace(read_pyramid(face.image), Similarity.of_box(face.box)):
                parameters = step.parameters if len(step.parameters) else fit_parameters(face_model, step.points)
                rows.append([inter_pupil_nme(step.points, face.points), geodesic_error(rotation_of(parameters), truth)])
        for axes, values in zip(panels, np.reshape(rows, (len(faces), -1, 2)).mean(0).T, strict=True):
            axes.plot(values, marker="o", markersize=3, label=name)
    for axes, label in zip(panels, ("Inter-pupil NME, %", "Rotation error, degrees"), strict=True):
        axes.set(xlabel="Stage", ylabel=label, ylim=(0, None))
        axes.grid(alpha=0.3)
    panels[0].legend()
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("out/paper"))
    parser.add_argument("--pictures", type=Path, default=Path("docs/images"))
    arguments = parser.parse_args()
    training, test = (read_dataset(DATA / "300w", training=each) for each in (True, False))
    is_common, rows, models = np.array([face.split == "common" for face in test.faces]), [], {}
    for method in METHODS:
        paths = {name: trained(arguments.work, method, name, training) for name in EFFORT}
        own = [errors(load_aligner(paths[name]), part(test, name).faces).mean() for name in ("lfpw", "helen")]
        models[method] = load_aligner(paths["300w"])
        full, clip = errors(models[method], test.faces), pose.bu(paths["300w"], tracked=False)
        on_300w = full[is_common].mean(), full[~is_common].mean(), full.mean()
        rows.append([method, *own, *on_300w, *clip, clip.mean(), angle_errors(*pose.aflw2000(paths["300w"])).mean()])
    header = ["LFPW", "Helen", "Common", "Challenging", "Full", "BU pitch", "yaw", "roll", "mean", "AFLW2000"]
    print_markdown(["Method", *header], rows)
    arguments.pictures.mkdir(parents=True, exist_ok=True)
    draw_coupling(models["CCR with synthesis"], arguments.pictures / "coupling.png")
    draw_stages(models, test.faces, arguments.pictures / "stages.png")


if __name__ == "__main__":
    main()
