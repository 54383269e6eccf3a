"""The timeline side of `predict`."""

import signal
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kinesight.errors import UsageError, VideoError
from kinesight_cli.output import print_error, print_json, show, show_fraction

if TYPE_CHECKING:
    from kinesight.inference.predictor import Predictor
    from kinesight.timeline.scope import Scope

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
SubjectsOption = Annotated[
    bool, typer.Option("--subjects", help="Give each person a timeline of their own.")
]
SubjectKindOption = Annotated[
    str | None,
    typer.Option(
        metavar="KIND", help='Subjects other than people, such as "dog", or "motion" for anything.'
    ),
]
ZoneOption = Annotated[
    list[str] | None,
    typer.Option(
        "--zone",
        metavar="NAME=X,Y,X,Y,...",
        help="Look only inside this polygon, in fractions of the picture. Repeatable.",
    ),
]


def scope_of(subjects: bool, kind: str | None, zones: list[str] | None) -> "Scope":
    from kinesight.timeline.scope import Scope, parse_zones

    return Scope.of(subjects if kind is None else kind, parse_zones(zones or []))


def refuse_kind_as_video(videos: list[str]) -> None:
    from kinesight.timeline.scope import SUBJECT_KINDS

    if kinds := [word for word in videos if word in SUBJECT_KINDS and not Path(word).exists()]:
        raise UsageError(f"--subjects takes no value: write --subject-kind {kinds[0]}.")


def parsed(threshold: list[str] | None) -> dict[str, float]:
    from kinesight.timeline.decoder import parse_threshold

    return parse_threshold(threshold or [])


def follow(
    predictor: "Predictor", source: str, threshold: dict[str, float], scope: "Scope"
) -> None:
    from kinesight.timeline import live

    # A service manager stops us with SIGTERM, and the open actions still need their ends.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        for record in live.follow(predictor, source, threshold, scope):
            print_json(record)


def print_timelines(
    predictor: "Predictor",
    videos: list[str],
    threshold: dict[str, float],
    scope: "Scope",
    *,
    as_json: bool,
    table_format: TableFormat | None = None,
) -> bool:
    """Returns whether every video could be read."""
    from kinesight.timeline import as_csv, as_summary, as_webvtt, timeline
    from kinesight.timeline.formats import title

    if table_format and as_json:
        raise UsageError("Choose either --json or --format.")
    if table_format == "vtt" and len(videos) > 1:
        raise UsageError("A WebVTT file belongs to one video, so name only one.")
    timelines = {}
    for video in videos:
        on_progress = partial(show_fraction, "Watching") if sys.stderr.isatty() else None
        try:
            segments = timeline(
                predictor, video, threshold=threshold, scope=scope, on_progress=on_progress
            )
        except VideoError as error:
            print_error(error, as_json=as_json, video=video)
            continue
        timelines[video], unknown = segments, segments.unknown_seconds
        if as_json:
            print_json({"video": video} | segments.as_json())
        elif not table_format:
            nothing = "no action is found" if unknown or scope.subjects else "nothing happens"
            who = "" if segments.subjects is None else f" (subjects: {len(segments.subjects)})"
            show(f"{video}{who}" if segments else f"{video}{who}: {nothing}")
            for each in segments:
                show(f"  {each.start:8.1f} to {each.end:8.1f} s  {each.score:4.0%}  {title(each)}")
            if unknown >= 0.05:
                what = f"a {'subject' if scope.subjects else 'zone'} shows" if scope else "it shows"
                show(f"  For {unknown:.1f} s {what} nothing that the model knows.")
    if table_format and timelines:
        if table_format == "summary":
            text = as_summary(timelines, predictor.card.actions, scope)
        else:
            text = (
                as_csv(timelines, scope)
                if table_format == "csv"
                else as_webvtt(*timelines.values())
            )
        sys.stdout.buffer.write(text.encode(errors="surrogateescape"))
    return set(timelines) == set(videos)
