"""The timeline side of `predict` and `evaluate`."""

import re
import signal
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from kinesight.errors import DataError, UsageError, VideoError
from kinesight_cli.output import fraction_bar, print_error, print_json, show

if TYPE_CHECKING:
    from kinesight.datasets.labels import Row
    from kinesight.inference.predictor import Predictor
    from kinesight.timeline import Segment
    from kinesight.timeline.metrics import TimelineScores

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

    from kinesight.timeline import as_csv, as_webvtt

    if table_format and as_json:
        raise UsageError("Choose either --json or --format.")
    if table_format == "vtt" and len(videos) > 1:
        raise UsageError("A WebVTT file belongs to one video, so name only one.")
    timelines = {}
    for video, segments in _timelines(predictor, videos, as_json):
        timelines[video] = segments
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


def evaluate_timelines(predictor: "Predictor", rows: Sequence["Row"], *, as_json: bool) -> bool:
    """Scores each labelled video whole. Returns whether every one could be read."""
    from dataclasses import asdict

    from kinesight.timeline import Segment
    from kinesight.timeline.metrics import Recording, score_timelines
    from kinesight.video import open_video

    labelled = defaultdict(list)
    for row in rows:
        if row.labels:
            labelled[str(row.path)].append(row)
    recordings = []
    for path, found in _timelines(predictor, list(labelled), as_json):
        with open_video(path, settings=predictor.settings) as video:
            truth = [
                Segment(row.start or 0.0, min(row.end or video.seconds, video.seconds), label, 1.0)
                for row in labelled[path]
                for label in row.labels
                if label != predictor.card.background and (row.start or 0.0) < video.seconds
            ]
            recordings.append(Recording(video.seconds, truth, found))
    if not recordings:
        raise DataError("There is no readable, labelled video to score timelines on.")
    scores = score_timelines(recordings)
    if as_json:
        print_json({"timeline": {"videos": len(recordings)} | asdict(scores)})
    else:
        _show_scores(scores)
    return len(recordings) == len(labelled)


def _timelines(
    predictor: "Predictor", videos: list[str], as_json: bool
) -> Iterator[tuple[str, list["Segment"]]]:
    for video in videos:
        try:
            yield video, _timeline_with_progress(predictor, video)
        except VideoError as error:
            print_error(error, as_json=as_json, video=video)


def _timeline_with_progress(predictor: "Predictor", video: str) -> list["Segment"]:
    from kinesight.timeline import timeline

    if not sys.stderr.isatty():
        return timeline(predictor, video)
    with fraction_bar("Watching") as on_progress:
        return timeline(predictor, video, on_progress=on_progress)


def _show_scores(scores: "TimelineScores") -> None:
    def percent(fraction: float | None) -> str:
        return "undefined" if fraction is None else f"{fraction:.1%}"

    low, high = scores.false_alarms_per_hour_interval
    show(f"{scores.events} events in {60 * scores.hours:.1f} minutes")
    show(f"frame accuracy  {percent(scores.frame_accuracy)}")
    show(f"segment F1      {percent(scores.segment_f1)}")
    show(f"event recall    {percent(scores.event_recall)}")
    show(
        f"false alarms    {scores.false_alarms}, or {scores.false_alarms_per_hour:.1f} an hour "
        f"(95% interval {low:.1f} to {high:.1f})"
    )
