"""`facefit synthesize`."""

from typing import Annotated

from typer import Option

import facefit
from facefit.cli import options


def synthesize(
    dataset: options.DatasetPath,
    output: options.Folder,
    per_face: Annotated[int, Option(help="New poses of each face.")] = 4,
    yaw: Annotated[float, Option(help="The largest yaw, up to 90 degrees.")] = 90,
    pitch: Annotated[float, Option(help="The largest pitch, up to 40 degrees.")] = 40,
    size: Annotated[int, Option(help="The largest width of a face, in pixels.")] = 128,
    images: options.Images = None,
    seed: options.Seed = 0,
) -> None:
    """Turn labelled faces to new head poses, and write them as a dataset with a contact sheet."""
    summary = facefit.synthesize(**locals(), progress=True)
    print(f"Wrote {summary.written} faces and a contact sheet to {output}.")
    print(f"Skipped {summary.skipped} that the 3D model cannot fit.")
