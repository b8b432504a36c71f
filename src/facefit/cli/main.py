"""The `facefit` command."""

import io
import logging
import os
import re
import sys
import warnings
from functools import cache
from typing import Annotated, Any

import typer
from PIL.Image import DecompressionBombWarning

from facefit.cli import evaluate, export, run, summarize, synthesize, train
from facefit.cli.compile import compile_ahead
from facefit.cli.terminal import inert
from facefit.errors import FacefitError, cause_of
from facefit.version import VERSION

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(run.run)
app.command()(summarize.summarize)
app.command()(export.crop)
app.command()(export.label)
app.command()(train.train)
app.command("eval")(evaluate.evaluate)
app.command()(synthesize.synthesize)
app.command("compile")(compile_ahead)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"facefit {VERSION}")
        raise typer.Exit


@app.callback()
def _about(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Find faces in photos and video: 68 landmarks, head pose, visibility and stable ids."""


@cache
def _flags() -> dict[str, str]:
    group: Any = typer.main.get_command(app)
    return {each.name: each.opts[0] for command in group.commands.values() for each in command.params}


class _Complaints(logging.Handler):
    """Prints each problem on one line, with the library's `option` names as the command spells them."""

    def emit(self, record: logging.LogRecord) -> None:
        message = re.sub(r"`(\w+)`", lambda found: _flags().get(found[1], found[0]), record.getMessage())
        print(f"facefit: {inert(message)}", file=sys.stderr)


def main() -> None:
    warnings.simplefilter("ignore", DecompressionBombWarning)  # facefit has a limit of its own.
    if isinstance(sys.stdout, io.TextIOWrapper):  # Redirected on Windows, it cannot encode every file's name.
        sys.stdout.reconfigure(errors="backslashreplace")
    logger = logging.getLogger("facefit")
    logger.setLevel(logging.INFO)
    logger.addHandler(handler := _Complaints())
    try:
        app(prog_name="facefit")
    except (
        FacefitError,
        OSError,
        MemoryError,
    ) as error:  # An OSError is a full disk, or a folder that may not be written.
        place = f"{os.fsdecode(error.filename)}: " if isinstance(error, OSError) and error.filename else ""
        for problem in error.args if isinstance(error, FacefitError) else [place + cause_of(error)]:
            logger.error("%s", problem)
        sys.exit(1)
    finally:
        logger.removeHandler(handler)
