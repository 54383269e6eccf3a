"""`kinesight trajectories`: improved dense trajectories as .npy files."""

from pathlib import Path
from typing import Annotated

import typer

from kinesight_cli.output import JsonFlag
from kinesight_workflows.extras import require_extras

app = typer.Typer()


@app.command()
def trajectories(
    videos: Annotated[
        list[str], typer.Argument(metavar="VIDEO...", help="Files, or folders of numbered frames.")
    ],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write <stem>.npy files.")],
    as_json: JsonFlag = False,
) -> None:
    """Write each video's dense trajectories, one row of 436 values each.

    Videos are read at their own size and rate. No file is overwritten: a second video with the
    same stem gets <stem>-2.npy.
    """
    require_extras("worker")
    from kinesight_cli.trajectory_files import write_all

    raise typer.Exit(0 if write_all(videos, out, as_json=as_json) else 1)
