"""`kinesight inspect`: what a video really holds."""

from typing import Annotated

import typer

from kinesight.errors import KinesightError
from kinesight_cli.output import JsonFlag, print_error, print_json, show

app = typer.Typer()


@app.command()
def inspect(
    videos: Annotated[
        list[str], typer.Argument(metavar="VIDEO...", help="Files, or folders of numbered frames.")
    ],
    as_json: JsonFlag = False,
) -> None:
    """Decode every frame of each video, and print its true size and length."""
    from dataclasses import asdict

    from kinesight.video import inspect_video

    failed = False
    for video in videos:
        try:
            facts = inspect_video(video)
        except KinesightError as error:
            print_error(error, as_json=as_json, video=video)
            failed = True
            continue
        if as_json:
            print_json({"video": video} | asdict(facts) | {"seconds": round(facts.seconds, 3)})
        else:
            size = f"{facts.width}x{facts.height}"
            show(f"{video}: {facts.frames} frames, {size}, {facts.seconds:.2f} s")
    raise typer.Exit(int(failed))
