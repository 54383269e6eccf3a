"""The timeline side of `predict`."""

import re
import signal
import sys
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kinesight.errors import UsageError, VideoError
from kinesight_cli.output import print_error, print_json, show, show_fraction

if TYPE_CHECKING:
    from kinesight.inference.predictor import Predictor

TableFormat = Literal["csv", "vtt"]
FormatOption = Annotated[
    TableFormat | None,
    typer.Option("--format", help="Print the timeline as CSV or as WebVTT subtitles."),
]


def is_live(video: str) -> bool:
    return bool(re.match(r"[a-zA-Z][a-zA-Z0-9+]+://|camera:|/dev/(video\d|v4l/)", video))


def follow(predictor: "Predictor", source: str) -> None:
    from kinesight.timeline import live

    # A service manager stops us with SIGTERM, and the open actions still need their ends.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        for record in live.follow(predictor, source):
            print_json(record)


def print_timelines(
    predictor: "Predictor",
    videos: list[str],
    *,
    as_json: bool,
    table_format: TableFormat | None = None,
) -> bool:
    """Returns whether every video could be read."""
    from dataclasses import asdict

    from kinesight.timeline import as_csv, as_webvtt, timeline

    if table_format and as_json:
        raise UsageError("Choose either --json or --format.")
    if table_format == "vtt" and len(videos) > 1:
        raise UsageError("A WebVTT file belongs to one video, so name only one.")
    timelines = {}
    for video in videos:
        on_progress = partial(show_fraction, "Watching") if sys.stderr.isatty() else None
        try:
            timelines[video] = segments = timeline(predictor, video, on_progress=on_progress)
        except VideoError as error:
            print_error(error, as_json=as_json, video=video)
            continue
        if as_json:
            print_json({"video": video, "segments": [asdict(each) for each in segments]})
        elif not table_format:
            show(video if segments else f"{video}: nothing happens")
            for each in segments:
                show(f"  {each.start:8.1f} to {each.end:8.1f} s  {each.score:4.0%}  {each.label}")
    if table_format and timelines:
        text = as_csv(timelines) if table_format == "csv" else as_webvtt(*timelines.values())
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    return set(timelines) == set(videos)
