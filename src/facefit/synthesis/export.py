"""Writing turned faces as an ordinary dataset, with a contact sheet to check them by."""

import csv
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from facefit.geometry import morphable
from facefit.geometry.fitting import LARGEST_MISFIT, fit_parameters, misfit
from facefit.geometry.morphable import MorphableModel
from facefit.geometry.placement import Placement, Points, as_xy
from facefit.geometry.rotations import angles_from_rotation
from facefit.imaging.pyramid import Pyramid, sample
from facefit.io.images import read_picture
from facefit.io.labels import LabelledFace, pts_text
from facefit.io.outputs import writing
from facefit.io.pictures import save_picture
from facefit.loading import bundled_head
from facefit.posing import ZERO_POSE
from facefit.synthesis.profiling import MeshedPhoto, Turned
from facefit.synthesis.subjects import PoseRange

SHEET = "contact-sheet.jpg"

_SPAN = 1.7  # The side of a picture, in faces.
_SHEET_COLUMNS, _SHEET_ROWS, _SHEET_CELL = 10, 6, 180


@dataclass
class Tally:
    written: int = 0
    skipped: int = 0
    """Source faces that have unlabelled points, or that the 3D model cannot fit."""


@dataclass(frozen=True)
class Synthesis:
    per_face: int = 4
    poses: PoseRange = PoseRange()
    face_size: int = 128
    """Pixels. A smaller face is not enlarged."""
    seed: int = 0

    def write(self, faces: Iterable[LabelledFace], face_model: MorphableModel, folder: Path) -> Tally:
        rng, tally = np.random.default_rng(self.seed), Tally()
        sheet = Image.new("RGB", (_SHEET_COLUMNS * _SHEET_CELL, _SHEET_ROWS * _SHEET_CELL))
        per_point = [f"{name}_{index}" for name in ("X", "Y", "Z", "visibility") for index in range(68)]
        folder.mkdir(parents=True, exist_ok=True)
        with writing(folder), (folder / "faces.csv").open("w", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["image", "split", "pitch", "yaw", "roll", *per_point])
            for number, face in enumerate(faces):
                parameters = fit_parameters(face_model, face.points)
                if np.isnan(face.points).any() or not misfit(face_model, parameters, face.points) < LARGEST_MISFIT:
                    tally.skipped += 1
                    continue
                channels = [Pyramid.of(np.asarray(band)) for band in read_picture(face.image).split()]
                meshed = MeshedPhoto(bundled_head(), face.points, parameters)
                for copy in range(self.per_face):
                    turned = meshed.turned(*self.poses.draw(rng, parameters))
                    picture, points = self._render(channels, turned)
                    # Copies of one face share a stem, so that validation holds out all of them or none.
                    path = folder / f"face{number:06d}_{copy}.jpg"
                    save_picture(picture, path)
                    path.with_suffix(".pts").write_text(pts_text(points))
                    angles = angles_from_rotation(morphable.rotation_of(turned.parameters) @ ZERO_POSE)
                    numbers = np.concatenate([angles, turned.points_3d.T.ravel(), turned.visibility])
                    table.writerow([path.name, "train", *numbers.round(2).tolist()])
                    _add_to_sheet(sheet, tally.written, picture, points, turned)
                    tally.written += 1
        rows = min(max(-(-tally.written // _SHEET_COLUMNS), 1), _SHEET_ROWS)
        save_picture(sheet.crop((0, 0, sheet.width, rows * _SHEET_CELL)), folder / SHEET)
        return tally

    def _render(self, channels: list[Pyramid], turned: Turned) -> tuple[Image.Image, Points]:
        tight = Placement.around(turned.points, 0)
        step = max(tight.size / self.face_size, 1.0)
        side = round(_SPAN * tight.size / step)
        canvas = Placement(tight.centre - step * (side - 1) / 2 * (1 + 1j), complex(step))
        sources = turned.sources(canvas, side, side)
        bands = [Image.fromarray(np.rint(sample(channel, sources, step)).astype(np.uint8)) for channel in channels]
        return Image.merge("RGB", bands), canvas.to_face(turned.points)


def _add_to_sheet(sheet: Image.Image, place: int, picture: Image.Image, points: Points, turned: Turned) -> None:
    row, column = divmod(place, _SHEET_COLUMNS)
    if row < _SHEET_ROWS:
        cell = picture.resize((_SHEET_CELL, _SHEET_CELL))
        pen, placed = ImageDraw.Draw(cell), (as_xy(points) + 0.5) * _SHEET_CELL / picture.width
        for (x, y), visibility in zip(placed, turned.visibility, strict=True):
            pen.ellipse((x - 1, y - 1, x + 1, y + 1), "lime" if visibility > 0.5 else "orange")
        sheet.paste(cell, (column * _SHEET_CELL, row * _SHEET_CELL))
