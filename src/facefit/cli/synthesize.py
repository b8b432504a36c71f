"""`facefit synthesize`."""

from typing import Annotated

from typer import Option

from facefit.cli import options
from facefit.errors import DatasetError, FacefitError
from facefit.io.outputs import owning
from facefit.training.progress import with_progress


def synthesize(
    dataset: options.DatasetPath,
    output: options.Folder,
    per_face: Annotated[int, Option(min=1, max=99, help="New poses of each face.")] = 4,
    yaw: Annotated[float, Option(min=0, max=90, help="The largest turn to the side, in degrees.")] = 90,
    pitch: Annotated[float, Option(min=0, max=40, help="The largest turn up or down, in degrees.")] = 40,
    size: Annotated[int, Option(min=32, max=1024, help="The largest width of a face, in pixels.")] = 128,
    images: options.Images = None,
    seed: options.Seed = 0,
) -> None:
    """Turn labelled faces to new head poses, and write them as a dataset with a contact sheet."""
    from facefit.io.datasets import read_dataset
    from facefit.synthesis.export import SHEET, Synthesis
    from facefit.synthesis.subjects import PoseRange
    from facefit.training.faces import face_model_for

    labelled = read_dataset(dataset, training=True, images=images)
    if not labelled.scheme.is_ibug or (face_model := face_model_for(labelled)) is None:
        raise DatasetError(f"{dataset}: synthesis needs iBUG's 68 points, not {labelled.scheme.points}")
    synthesis = Synthesis(per_face, PoseRange(yaw, pitch), size, seed)
    with owning(output, is_folder=True):
        if any(not path.name.startswith(".") for path in output.iterdir()):
            raise FacefitError(f"{output}: is not empty; name a new folder")
        tally = synthesis.write(with_progress(labelled.faces, "Turning faces"), face_model, output)
    print(f"Wrote {tally.written} faces; see {output / SHEET}. Skipped {tally.skipped} that the 3D model cannot fit.")
