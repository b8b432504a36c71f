"""Draws the README's animation, and the picture of the conventions."""

from pathlib import Path

import numpy as np
from common import EXAMPLE
from matplotlib.figure import Figure
from PIL import Image, ImageDraw

import facefit
from facefit.geometry.rotations import rotation_from_angles
from facefit.geometry.schemes import IBUG_68
from facefit.geometry.similarity import Similarity
from facefit.imaging.pyramid import Pyramid, sample
from facefit.io.images import read_pyramid
from facefit.models.loading import bundled_head, load_aligner
from facefit.morphable.model import PITCH, YAW
from facefit.synthesis.eyes import shut_eyes
from facefit.synthesis.subjects import Subject

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
FACE_BOX, CORNER, ZOOM, SIDE = np.array([175.0, 75, 275, 175]), 135 + 30j, 1.9, 340
FRAMES, RATE = 40, 15


def outline(axes, points):
    for contour in IBUG_68.contours:
        axes.plot(*points[list(contour), :2].T, color="#0072b2", linewidth=1, marker=".", markersize=4)
    axes.set(aspect="equal", xlim=(-100, 100), ylim=(95, -80))
    axes.axis("off")


def animated(photo):
    """The portrait's head turns, nods and blinks."""
    image = read_pyramid(photo)
    subject = Subject.of_fit(image, load_aligner("default").fit_box(image, Similarity.of_box(FACE_BOX)))
    bands = [Pyramid.of(np.asarray(band)) for band in photo.split()]
    canvas = Similarity(CORNER, complex(1 / ZOOM))
    for index in range(FRAMES):
        phase = 2 * np.pi * index / FRAMES
        pitch, yaw = subject.parameters[[PITCH, YAW]] + (0.12 * np.sin(2 * phase), 0.35 * np.sin(phase))
        turned = subject.meshed.turned(pitch, yaw)
        sources = turned.sources(canvas, SIDE, SIDE)
        views = [sample(band, sources, canvas.size) for band in bands]
        if (shut := min(1.5 - abs(index - FRAMES // 2) / 2, 1)) > 0:
            for view in views:
                shut_eyes(view, canvas.to_face(turned.points), shut)
        yield np.rint(np.dstack(views)).clip(0, 255).astype(np.uint8)


def panels(frame, face):
    """The landmarks and the mesh, over some of the numbers."""
    picture = Image.new("RGB", (2 * SIDE, SIDE + 30))
    for column in range(2):
        picture.paste(facefit.draw(frame, [face], mesh=bool(column)), (column * SIDE, 0))
    gaze = f"gaze {face.gaze.yaw:+z.0f}°" if face.gaze else "blink" * bool(face.blink)
    words = f"id {face.id}", f"yaw {face.pose.yaw:+z.0f}°", f"pitch {face.pose.pitch:+z.0f}°", gaze
    for column, text in enumerate([*words, f"AU12 {face.action_units['AU12']:.2f}"]):
        ImageDraw.Draw(picture).text((12 + column * 0.4 * SIDE, SIDE + 5), text, font_size=17)
    return picture


def animation():
    tracker = facefit.Tracker(estimate=["gaze", "expression"])
    frames = list(animated(Image.open(EXAMPLE)))
    faces = [tracker.update(frame, time=index / RATE)[0] for index, frame in enumerate(2 * frames)]
    first, *others = map(panels, frames, faces[FRAMES:], strict=True)  # The second round joins up with itself.
    first.save(IMAGES / "astronaut.webp", append_images=others, duration=1000 // RATE, loop=0, quality=50, method=6)


def conventions():
    model, figure = bundled_head().model, Figure(figsize=(10, 7), layout="constrained")
    panels = figure.subplot_mosaic([["points", name] for name in ("pitch", "yaw", "roll")], width_ratios=(3, 1))
    points = model.mean[:68] + np.isin(np.arange(68), [*range(5, 12), *range(55, 60), 65, 66, 67])[:, None] * (0, 7, 0)
    outline(panels["points"], points)
    for index, (x, y, _) in enumerate(points):
        panels["points"].text(x, y - 1, index, fontsize=8, ha="center", va="bottom")
    for name, angles in zip(("pitch", "yaw", "roll"), 30 * np.eye(3), strict=True):
        rotation = rotation_from_angles(*angles)
        turned = model.on_outline(model.mean, np.radians(angles[1])) @ rotation.T
        outline(panels[name], turned)
        panels[name].arrow(*turned[30, :2], *(-70 * rotation[:2, 2]), color="#d55e00", head_width=5 * (name != "roll"))
        panels[name].set_title(f"{name} +30°")
    figure.savefig(IMAGES / "conventions.png", dpi=90)


if __name__ == "__main__":
    animation()
    conventions()
