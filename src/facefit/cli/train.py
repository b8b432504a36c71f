"""`facefit train`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import facefit
from facefit.cli import options
from facefit.models.registry import METHODS


def train(
    dataset: options.DatasetPath,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.", show_default=False)],
    method: Annotated[
        str | None,
        Option(help=f"{', '.join(METHODS)}, detector. By default ccr, deep-ccr with --from, or detector for boxes."),
    ] = None,
    form: Annotated[str | None, Option(help="For aam: parts (the default) or holistic.")] = None,
    fitting: Annotated[
        str | None, Option(help="For aam: alternating (the default), simultaneous or project-out.")
    ] = None,
    start_from: Annotated[str | None, Option("--from", help="Fine-tune this model, such as default.")] = None,
    effort: Annotated[float, Option(help="Scales how long training takes.")] = 1.0,
    synthesized: Annotated[float | None, Option(help="The share of faces to turn to new poses, 0 to 1.")] = None,
    extra: Annotated[Path | None, Option(help="A second dataset, in another scheme.")] = None,
    teacher: Annotated[
        str | None, Option(help="A model to distil, such as accurate, or a PyTorch module's package.module:name.")
    ] = None,
    unlabelled: Annotated[Path | None, Option(help="Photos for the teacher to label.")] = None,
    clips: Annotated[Path | None, Option(help="With --from: unlabelled video, to learn steadiness from.")] = None,
    backgrounds: Annotated[
        Path | None, Option(help="Photos with no face, to teach low confidence and occlusion.")
    ] = None,
    backbone: Annotated[Path | None, Option(help="MobileNetV2's weights, in place of a download.")] = None,
    device: Annotated[str, Option(help="Where a network trains, such as cuda or mps.")] = "cpu",
    terms: Annotated[str, Option(help="The terms to record in the model.")] = "Those of its training data.",
    images: options.Images = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a landmark model or a detector. A stopped network resumes when the command is repeated."""
    card = facefit.train(**locals(), progress=True)
    print(f"Trained {card['method']} on {card['faces']} faces: {output}")
    print(f"Its settings were chosen on {card['validation']}.")
