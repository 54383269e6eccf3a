"""`kinesight inspect`: what a video really holds."""

import typer

from kinesight.errors import KinesightError
from kinesight_cli import options
from kinesight_cli.output import print_error, print_json, show

app = typer.Typer()


@app.command()
def inspect(
    videos: options.Videos,
    frame_rate: options.FrameRate = None,
    as_json: options.Json = False,
) -> None:
    """Decode every frame of each video, and print its true size and length."""
    from dataclasses import asdict

    from kinesight.settings import Settings
    from kinesight.video import inspect_video

    settings, failed = Settings().with_frame_rate(frame_rate), False
    for video in videos:
        try:
            facts = inspect_video(video, settings=settings)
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
