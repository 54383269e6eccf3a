"""The timeline side of `predict`."""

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

TableFormat = Literal["csv", "vtt", "summary"]
FormatOption = Annotated[
    TableFormat | None,
    typer.Option(
        "--format", help="Print the timeline as CSV, as WebVTT subtitles, or as a CSV of totals."
    ),
]
ThresholdOption = Annotated[
    list[str] | None,
    typer.Option(
        "--threshold",
        metavar="[LABEL=]SCORE",
        help="The score from which a timeline reports actions, or one action. Repeatable.",
    ),
]


def parsed(threshold: list[str] | None) -> dict[str, float]:
    from kinesight.timeline.decoder import parse_threshold

    return parse_threshold(threshold or [])


def follow(predictor: "Predictor", source: str, threshold: dict[str, float]) -> None:
    from kinesight.timeline import live

    # A service manager stops us with SIGTERM, and the open actions still need their ends.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        for record in live.follow(predictor, source, threshold):
            print_json(record)


def print_timelines(
    predictor: "Predictor",
    videos: list[str],
    threshold: dict[str, float],
    *,
    as_json: bool,
    table_format: TableFormat | None = None,
) -> bool:
    """Returns whether every video could be read."""
    from dataclasses import asdict

    from kinesight.timeline import as_csv, as_summary, as_webvtt, timeline

    if table_format and as_json:
        raise UsageError("Choose either --json or --format.")
    if table_format == "vtt" and len(videos) > 1:
        raise UsageError("A WebVTT file belongs to one video, so name only one.")
    timelines = {}
    for video in videos:
        on_progress = partial(show_fraction, "Watching") if sys.stderr.isatty() else None
        try:
            segments = timeline(predictor, video, threshold=threshold, on_progress=on_progress)
        except VideoError as error:
            print_error(error, as_json=as_json, video=video)
            continue
        timelines[video], unknown = segments, segments.unknown_seconds
        if as_json:
            listed = [asdict(each) for each in segments]
            print_json({"video": video, "segments": listed, "unknown_seconds": unknown})
        elif not table_format:
            show(
                video
                if segments
                else f"{video}: {'no action is found' if unknown else 'nothing happens'}"
            )
            for each in segments:
                show(f"  {each.start:8.1f} to {each.end:8.1f} s  {each.score:4.0%}  {each.label}")
            if unknown >= 0.05:
                show(f"  For {unknown:.1f} s it shows nothing that the model knows.")
    if table_format and timelines:
        if table_format == "summary":
            text = as_summary(timelines, predictor.card.actions)
        else:
            text = as_csv(timelines) if table_format == "csv" else as_webvtt(*timelines.values())
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    return set(timelines) == set(videos)
