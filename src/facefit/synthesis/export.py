"""`facefit.synthesize`: turned faces as an ordinary dataset, with a contact sheet to check them by."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from facefit.datasets.dataset import read_dataset
from facefit.datasets.formats.pts import pts_text
from facefit.datasets.labels import LabelledFace
from facefit.errors import DatasetError, FacefitError
from facefit.geometry.rotations import angles_from_rotation
from facefit.geometry.similarity import Points, Similarity, as_xy
from facefit.imaging.pyramid import Pyramid, sample
from facefit.io.images import read_pillow
from facefit.io.outputs import PathLike, optional_path, owning, writing
from facefit.io.pictures import save_picture
from facefit.models.loading import bundled_head
from facefit.morphable.fitting import MAX_REPROJECTION_ERROR, fit_parameters, reprojection_error
from facefit.morphable.model import ZERO_POSE, MorphableModel, rotation_of
from facefit.runtime.progress import progress, showing_progress
from facefit.synthesis.profiling import MeshedPhoto, Turned
from facefit.synthesis.subjects import PoseRange, face_model_for

SHEET = "contact-sheet.jpg"

_SPAN = 1.7  # The side of a picture, in faces.
_SHEET_COLUMNS, _SHEET_ROWS, _SHEET_CELL = 10, 6, 180


@dataclass
class SynthesisSummary:
    """What `synthesize` did."""

    written: int = 0
    """New faces."""
    skipped: int = 0
    """Source faces that have unlabelled points, or that the 3D model cannot fit."""


def synthesize(
    dataset: PathLike,
    output: PathLike,
    *,
    per_face: int = 4,
    yaw: float = 90,
    pitch: float = 40,
    size: int = 128,
    images: PathLike | None = None,
    seed: int = 0,
    progress: bool = False,
) -> SynthesisSummary:
    """Turn labelled faces to new head poses, and write them as a dataset with a contact sheet.

    Parameters
    ----------
    dataset, images
        As for `evaluate`, with iBUG's 68 points.
    output
        A new or empty folder.
    per_face
        New poses of each face, 1 to 99.
    yaw, pitch
        The largest angles in degrees, up to 90 and 40.
    size
        The largest width of a face, 32 to 1024 pixels. A smaller face is not enlarged.
    seed
        The same seed gives the same faces.
    progress
        Whether to show a progress bar.

    Returns
    -------
    SynthesisSummary
        How many faces were written, and how many skipped.
    """
    if not (1 <= per_face <= 99 and 0 <= yaw <= 90 and 0 <= pitch <= 40 and 32 <= size <= 1024 and seed >= 0):
        raise FacefitError(
            "`per_face` must be 1 to 99, `yaw` 0 to 90, `pitch` 0 to 40, `size` 32 to 1024, `seed` 0 or more"
        )
    folder, labelled = Path(output), read_dataset(Path(dataset), training=True, images=optional_path(images))
    if not labelled.scheme.is_ibug or (face_model := face_model_for(labelled)) is None:
        raise DatasetError(f"{dataset}: synthesis needs iBUG's 68 points, not {labelled.scheme.points}")
    with owning(folder, is_folder=True), showing_progress(progress):
        if any(not path.name.startswith(".") for path in folder.iterdir()):
            raise FacefitError(f"{folder}: is not empty; name a new folder")
        return _Synthesis(per_face, PoseRange(yaw, pitch), size, seed).write(labelled.faces, face_model, folder)


@dataclass(frozen=True)
class _Synthesis:
    per_face: int
    poses: PoseRange
    face_size: int
    seed: int

    def write(self, faces: Sequence[LabelledFace], face_model: MorphableModel, folder: Path) -> SynthesisSummary:
        rng, summary = np.random.default_rng(self.seed), SynthesisSummary()
        sheet = Image.new("RGB", (_SHEET_COLUMNS * _SHEET_CELL, _SHEET_ROWS * _SHEET_CELL))
        per_point = [f"{name}_{index}" for name in ("X", "Y", "Z", "visibility") for index in range(68)]
        with writing(folder), (folder / "faces.csv").open("w", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["image", "split", "pitch", "yaw", "roll", *per_point])
            for number, face in enumerate(progress(faces, "Turning faces")):
                parameters = fit_parameters(face_model, face.points)
                if (
                    np.isnan(face.points).any()
                    or not reprojection_error(face_model.table, parameters, face.points) < MAX_REPROJECTION_ERROR
                ):
                    summary.skipped += 1
                    continue
                channels = [Pyramid.of(np.asarray(band)) for band in read_pillow(face.image).split()]
                meshed = MeshedPhoto(bundled_head(), face.points, parameters)
                for copy in range(self.per_face):
                    turned = meshed.turned(*self.poses.draw(rng, parameters))
                    picture, points = self._render(channels, turned)
                    # Copies of one face share a stem, so that validation holds out all of them or none.
                    path = folder / f"face{number:06d}_{copy}.jpg"
                    save_picture(picture, path)
                    path.with_suffix(".pts").write_text(pts_text(points))
                    angles = angles_from_rotation(rotation_of(turned.parameters) @ ZERO_POSE)
                    numbers = np.concatenate([angles, turned.points_3d.T.ravel(), turned.visibility])
                    table.writerow([path.name, "train", *numbers.round(2).tolist()])
                    _add_to_sheet(sheet, summary.written, picture, points, turned)
                    summary.written += 1
        rows = min(max(-(-summary.written // _SHEET_COLUMNS), 1), _SHEET_ROWS)
        save_picture(sheet.crop((0, 0, sheet.width, rows * _SHEET_CELL)), folder / SHEET)
        return summary

    def _render(self, channels: list[Pyramid], turned: Turned) -> tuple[Image.Image, Points]:
        tight = Similarity.around(turned.points, 0)
        step = max(tight.size / self.face_size, 1.0)
        side = round(_SPAN * tight.size / step)
        canvas = Similarity(tight.centre - step * (side - 1) / 2 * (1 + 1j), complex(step))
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
