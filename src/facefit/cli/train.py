"""`facefit train`."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from facefit.cli import options
from facefit.errors import FacefitError, ModelError
from facefit.io.outputs import owning
from facefit.loading import model_card, save_aligner
from facefit.methods import METHODS
from facefit.training.progress import with_progress


def train(
    dataset: options.DatasetPath,
    output: Annotated[Path, Option("--output", "-o", help="The model file to write.", show_default=False)],
    method: Annotated[
        str | None, Option(help=f"{', '.join(METHODS)}. By default ccr, or deep-ccr with --from.")
    ] = None,
    form: Annotated[str | None, Option(help="For aam: parts (the default) or holistic.")] = None,
    fitting: Annotated[
        str | None, Option(help="For aam: alternating (the default), simultaneous or project-out.")
    ] = None,
    start_from: Annotated[str | None, Option("--from", help="Fine-tune this model, such as default.")] = None,
    effort: Annotated[float, Option(help="Scales how long training takes.")] = 1.0,
    synthesized: Annotated[float | None, Option(help="The share of faces to turn to new poses, 0 to 1.")] = None,
    extra: Annotated[Path | None, Option(help="A second dataset, in another scheme.")] = None,
    teacher: Annotated[str | None, Option(help="A model that labels more faces, such as accurate.")] = None,
    unlabelled: Annotated[Path | None, Option(help="Photos for the teacher to label.")] = None,
    backgrounds: Annotated[
        Path | None, Option(help="Photos with no face, to teach low confidence and occlusion.")
    ] = None,
    backbone: Annotated[Path | None, Option(help="MobileNetV2's weights, in place of a download.")] = None,
    terms: Annotated[str, Option(help="The terms to record in the model.")] = "Those of its training data.",
    images: options.Images = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a landmark model on labelled faces. A stopped network resumes when the command is repeated."""
    from facefit.io.datasets import read_dataset
    from facefit.training.runs import Training

    method = method or ("deep-ccr" if start_from else "ccr")
    training = Training(
        method, seed, effort, synthesized, start_from, extra, teacher, unlabelled, backgrounds, backbone, form, fitting
    )
    with owning(output):  # Which also fails now, not in an hour, if nothing can be written there.
        _check_output(output, [start_from, teacher], overwrite)
        labelled = read_dataset(dataset, training=True, images=images)
        card = training.card(labelled, terms)
        # Only the same labels and options may go on from a checkpoint.
        digest = hashlib.sha256(ascii(replace(training, progress=None)).encode())  # type: ignore[arg-type]
        for face in labelled.faces:
            digest.update(face.points.tobytes())
        checkpoint = output.with_name(f".{output.name[:40]}.{digest.hexdigest()[:12]}.checkpoint")
        save_aligner(output, replace(training, checkpoint=checkpoint, progress=with_progress).run(labelled), card)
        for path in [each for each in output.parent.iterdir() if each.name.startswith(checkpoint.name)]:
            path.unlink()
    print(f"Trained {method} on {len(labelled.faces)} faces: {output}")
    print(f"Its settings and confidence were chosen on {card['validation']}.")


def _check_output(output: Path, inputs: list[str | None], overwrite: bool) -> None:
    if output.is_dir() or any(each and Path(each).resolve() == output.resolve() for each in inputs):
        raise FacefitError(f"{output}: is a folder or an input; name another file")
    if output.exists() and output.stat().st_size and not overwrite:
        try:
            model_card(output)
        except ModelError as error:
            raise FacefitError(f"{output}: exists, and is not a model; pass --overwrite to replace it") from error
