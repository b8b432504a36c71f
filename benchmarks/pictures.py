"""Draws the README's picture and that of the conventions."""

from pathlib import Path

import numpy as np
from common import EXAMPLE
from matplotlib.figure import Figure
from PIL import Image

import facefit
from facefit.geometry.rotations import rotation_from_angles
from facefit.geometry.schemes import IBUG_68
from facefit.models.loading import bundled_head

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def outline(axes, points):
    for contour in IBUG_68.contours:
        axes.plot(*points[list(contour), :2].T, color="#0072b2", linewidth=1, marker=".", markersize=4)
    axes.set(aspect="equal", xlim=(-100, 100), ylim=(95, -80))
    axes.axis("off")


def main():
    photo = Image.open(EXAMPLE).crop((60, 10, 400, 240)).resize((680, 460), Image.LANCZOS)
    facefit.draw(photo, facefit.Analyzer()(photo)).save(IMAGES / "astronaut.jpg", quality=90, subsampling=0)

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
    main()
