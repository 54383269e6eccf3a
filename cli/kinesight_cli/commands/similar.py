"""`kinesight similar`: stored clips that look or move like a video, or that fit a phrase."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from kinesight.errors import UsageError
from kinesight_cli import options, output
from kinesight_workflows.terminal import show_progress

app = typer.Typer()


@app.command()
def similar(
    video: Annotated[Path | None, typer.Argument(help="It need not be in the store.")] = None,
    text: Annotated[str | None, typer.Option(help="A phrase to search for instead.")] = None,
    by: Annotated[Literal["look", "motion"], typer.Option(help="What to compare.")] = "look",
    start: Annotated[float | None, typer.Option(min=0, help="Of the video, in seconds.")] = None,
    end: Annotated[float | None, typer.Option(help="Of the video, in seconds.")] = None,
    top: Annotated[int, typer.Option(min=1, help="How many clips to list.")] = 10,
    preset: options.Preset = None,
    frame_rate: options.FrameRate = None,
    as_json: options.Json = False,
) -> None:
    """Find extracted clips that look or move like a video, or that fit a phrase."""
    text = (text or "").strip()
    if bool(video) == bool(text):
        raise UsageError("Give either a video or --text.")
    if text and (by == "motion" or start or end):
        raise UsageError("--text takes no --start, --end or --by motion.")
    from kinesight.settings import DEFAULT_PRESET, Settings
    from kinesight_workflows.search import find_similar

    settings, preset = Settings().with_frame_rate(frame_rate), preset or DEFAULT_PRESET
    found = find_similar(
        video or text, preset, settings, show_progress, by=by, start=start, end=end, top=top
    )
    if as_json:
        output.print_json(({"video": str(video)} if video else {"text": text}) | {"similar": found})
        return
    for each in found:
        span = "" if each["end"] is None else f"  {each['start']:.1f} to {each['end']:.1f} s"
        output.show(f"{each['score']:.3f}  {each['video']}{span}")
    if not found:
        output.note("The store holds no other clip.")
