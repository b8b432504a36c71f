"""The `facefit` command."""

import io
import os
import sys
import warnings
from typing import Annotated

import typer
from PIL.Image import DecompressionBombWarning

from facefit.cli import evaluate, export, run, synthesize, train
from facefit.cli.terminal import complain
from facefit.errors import FacefitError
from facefit.version import VERSION

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(run.run)
app.command()(export.crop)
app.command()(export.label)
app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(synthesize.synthesize)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"facefit {VERSION}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find faces in photos and video: 68 landmarks, head pose, visibility and stable ids."""


def main() -> None:
    warnings.simplefilter("ignore", DecompressionBombWarning)  # facefit has a limit of its own.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it cannot encode every file's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="facefit")
    except FacefitError as error:
        for problem in error.args:
            complain(problem)
        sys.exit(1)
    except MemoryError:
        complain("out of memory")
        sys.exit(1)
    except OSError as error:  # A full disk, or a folder that may not be written.
        complain(f"{os.fsdecode(error.filename)}: {error.strerror}" if error.filename else str(error.strerror or error))
        sys.exit(1)
