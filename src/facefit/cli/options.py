"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Inputs = Annotated[list[Path], Argument(help="Photos, videos, and folders of them.", show_default=False)]
DatasetPath = Annotated[
    Path,
    Argument(
        help="A folder of images with .pts files; dlib XML, COCO JSON or a WFLW list; or a table of boxes.",
        show_default=False,
    ),
]
Images = Annotated[Path | None, Option(help="The folder that a label file's image names start from, if not its own.")]
Folder = Annotated[Path, Option("--output", "-o", help="The folder to write into.", show_default=False)]
Model = Annotated[str, Option(help="default, accurate, ccr, or a model file.")]
Detector = Annotated[str, Option(help="default, or the file of a detector that you trained.")]
MaxFaces = Annotated[int | None, Option(help="Keep only this many faces, the largest.")]
MinFace = Annotated[float | None, Option(help="The width in pixels of the smallest face to look for.")]
Start = Annotated[float | None, Option(help="Begin each video at this many seconds.")]
End = Annotated[float | None, Option(help="Stop each video before this many seconds.")]
Workers = Annotated[int | None, Option(help="How many cores to use; by default, all.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace outputs that are in the way.")]
Seed = Annotated[int, Option(min=0, help="The same seed gives the same result.")]
