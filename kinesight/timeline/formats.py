"""Timelines for spreadsheets and video players. Names and labels stay text in both."""

import csv
import html
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence

from kinesight.datasets.spreadsheets import spreadsheet_safe
from kinesight.timeline.segments import Segment


def as_csv(timelines: Mapping[str, Sequence[Segment]]) -> str:
    """A row per segment of each named video. It is a label file too, to correct and train on."""
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["path", "start", "end", "label", "score"])
    for video, segments in timelines.items():
        for each in segments:
            path, label = map(spreadsheet_safe, (video, each.label))
            table.writerow([path, each.start, each.end, label, each.score])
    return text.getvalue()


def as_summary(timelines: Mapping[str, Sequence[Segment]], classes: Sequence[str]) -> str:
    """A row for each video and class, also where the class was never found.

    `subject` is empty, as a timeline is of the whole picture.
    """
    text = io.StringIO()
    table = csv.writer(text)
    table.writerow(["path", "label", "subject", "count", "total_seconds", "first_start"])
    for video, segments in timelines.items():
        by_label = defaultdict(list)
        for each in segments:
            by_label[each.label].append(each)
        for label in classes:
            own = by_label[label]
            seconds = round(sum(each.end - each.start for each in own), 3)
            first = min((each.start for each in own), default="")
            table.writerow([*map(spreadsheet_safe, (video, label)), "", len(own), seconds, first])
    return text.getvalue()


def as_webvtt(segments: Sequence[Segment]) -> str:
    cues = [
        f"{_clock(each.start)} --> {_clock(each.end)}\n"
        f"{html.escape(' '.join(each.label.split()), quote=False)}\n"
        for each in segments
    ]
    return "\n".join(["WEBVTT\n", *cues])


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
