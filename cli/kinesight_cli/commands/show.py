"""`kinesight show`: what the teachers see in a video."""

from pathlib import Path
from typing import Annotated

import typer

from kinesight_cli import options, output
from kinesight_workflows.extras import require_extras
from kinesight_workflows.terminal import show_progress

app = typer.Typer()


@app.command()
def show(
    video: Annotated[Path, typer.Argument(help="A file, or a folder of numbered frames.")],
    out: Annotated[
        Path | None,
        typer.Option(help="An .mp4, or a .png or .jpg contact sheet. Default: NAME-teachers.mp4."),
    ] = None,
    start: Annotated[float, typer.Option(min=0, help="Where to start, in seconds.")] = 0,
    end: Annotated[float | None, typer.Option(help="Where to end, in seconds.")] = None,
    preset: options.Preset = None,
    recipe_file: options.Recipe = None,
    frame_rate: options.FrameRate = None,
    as_json: options.Json = False,
) -> None:
    """Draw the boxes, saliency and trajectories that the teachers see in a video."""
    require_extras("worker")
    from kinesight.features import Features
    from kinesight.settings import Settings
    from kinesight.store import Store
    from kinesight_trainer.recipe_files import read_recipe
    from kinesight_workflows.render import render_teachers

    out = out or Path(f"{video.absolute().stem}-teachers.mp4")
    settings = Settings().with_frame_rate(frame_rate)
    features = Features(Store(settings.store_url), read_recipe(preset, recipe_file).preset)
    render_teachers(video, start, end, out, features, settings, show_progress)
    if as_json:
        output.print_json({"video": str(video), "file": str(out)})
    else:
        output.show(f"Wrote {out}")
