"""`kinesight trajectories`: improved dense trajectories as .npy files."""

from pathlib import Path
from typing import Annotated

import typer

from kinesight_cli import options
from kinesight_cli.output import print_error, print_json, show
from kinesight_workflows.extras import require_extras

app = typer.Typer()


@app.command()
def trajectories(
    videos: options.Videos,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write <stem>.npy files.")],
    frame_rate: options.FrameRate = None,
    as_json: options.Json = False,
) -> None:
    """Write each video's dense trajectories, one row of 436 values each.

    Videos are read at their own size and rate. No file is overwritten: a second video with the
    same stem gets <stem>-2.npy.
    """
    require_extras("worker")
    from kinesight.settings import Settings
    from kinesight_workflows.trajectory_files import write_trajectories

    failed = False
    for video, result in write_trajectories(videos, out, Settings().with_frame_rate(frame_rate)):
        if not isinstance(result, tuple):
            print_error(result, as_json=as_json, video=video)
            failed = True
        elif as_json:
            print_json({"video": video, "path": str(result[1]), "trajectories": result[0]})
        else:
            show(f"{video}: {result[0]} trajectories in {result[1]}")
    raise typer.Exit(int(failed))
