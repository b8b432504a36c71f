"""`facefit summarize`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import facefit
from facefit.cli import options
from facefit.cli.terminal import MOST_LISTED, inert, print_table


def summarize(
    tables: Annotated[list[Path], Argument(help="Tables that run wrote, or a folder of them.", show_default=False)],
    output: options.Folder,
    window: Annotated[float | None, Option(help="Also measure each window of this many seconds.")] = None,
    intervals: Annotated[
        Path | None, Option(help="Also measure the intervals in this CSV: name, start, end, and optionally source.")
    ] = None,
    thumbnails: Annotated[bool, Option("--thumbnails", help="Show each person's face in the report.")] = False,
    overwrite: options.Overwrite = False,
) -> None:
    """Write each person's measures, their events, and a report on the recordings' quality."""
    given: Any = locals()
    summary = facefit.summarize(**given, progress=True)
    if flagged := list(summary.flagged.items()):
        print_table([{"needs attention": name, "why": ", ".join(why)} for name, why in flagged[:MOST_LISTED]])
        print()
    for note in summary.notes:
        print(inert(note))
    counts = f"Recordings: {summary.recordings}, of which {len(flagged)} need attention. People: {summary.people}."
    print(counts, f"See {inert(str(output / 'report.html'))}")
