"""Timelines for spreadsheets and video players. Names and labels stay text in both."""

import csv
import html
import io
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from kinesight.datasets.spreadsheets import spreadsheet_safe
from kinesight.subjects.views import box_at
from kinesight.timeline.scope import Scope
from kinesight.timeline.segments import PlacedSegment, Segment, Subject, Timeline


def as_csv(timelines: Mapping[str, Sequence[Segment]], scope: Scope | None = None) -> str:
    """A row per segment of each named video. It is a label file too, to correct and train on.

    A subject's row has the box round all the places where it was in the segment.
    """
    text, scope = io.StringIO(), scope or Scope()
    table = csv.writer(text)
    header = ["path", "start", "end", "label", "score"] + ["zones"] * bool(scope.zones)
    table.writerow(header + ["subject", "x0", "y0", "x1", "y1"] * bool(scope.subjects))
    for video, segments in timelines.items():
        paths = {subject.id: np.array(subject.boxes) for subject in _subjects(segments)}
        for each in segments:
            path, label = map(spreadsheet_safe, (video, each.label))
            row = [path, each.start, each.end, label, each.score]
            if isinstance(each, PlacedSegment):
                row += [spreadsheet_safe(";".join(each.zones))] * bool(scope.zones)
                row += [each.subject, *_ground(paths[each.subject], each)] if each.subject else []
            table.writerow(row)
    return text.getvalue()


def as_summary(
    timelines: Mapping[str, Sequence[Segment]], classes: Sequence[str], scope: Scope | None = None
) -> str:
    """A row for each video, class and subject, also where the class was never found.

    With zones and no subjects, there is a row for each zone instead.
    """
    text = io.StringIO()
    table = csv.writer(text)
    zones: list[tuple[str, ...]] = (
        [(zone,) for zone in scope.zones] if scope and not scope.subjects else []
    )
    header = ["path", "label", "subject", "count", "total_seconds", "first_start"]
    table.writerow(header + ["zone"] * bool(zones))
    for video, segments in timelines.items():
        found = defaultdict(list)
        for each in segments:
            subject, zone = (
                (each.subject, each.zones) if isinstance(each, PlacedSegment) else (None, ())
            )
            found[subject, zone if zones else (), each.label].append(each)
        subjects: list[int | None] = [subject.id for subject in _subjects(segments)]
        for subject, zone, label in product(subjects or [None], zones or [()], classes):
            own = found[subject, zone, label]
            seconds = round(sum(each.end - each.start for each in own), 3)
            first = min((each.start for each in own), default="")
            path, name, *place = map(spreadsheet_safe, (video, label, *zone))
            table.writerow([path, name, subject, len(own), seconds, first, *place])
    return text.getvalue()


def as_webvtt(segments: Sequence[Segment]) -> str:
    cues = [
        f"{_clock(each.start)} --> {_clock(each.end)}\n"
        f"{html.escape(' '.join(title(each).split()), quote=False)}\n"
        for each in segments
    ]
    return "\n".join(["WEBVTT\n", *cues])


def title(segment: Segment) -> str:
    """Such as "walk", or "subject 2: walk (hall, door)"."""
    if not isinstance(segment, PlacedSegment):
        return segment.label
    who = f"subject {segment.subject}: " if segment.subject else ""
    return who + segment.label + (f" ({', '.join(segment.zones)})" if segment.zones else "")


def _subjects(segments: Sequence[Segment]) -> list[Subject]:
    return (segments.subjects or []) if isinstance(segments, Timeline) else []


def _ground(path: np.ndarray, segment: Segment) -> list[float]:
    during = path[(path[:, 0] > segment.start) & (path[:, 0] < segment.end), 1:]
    boxes = np.vstack([during, box_at(path, segment.start), box_at(path, segment.end)]).round(4)
    return [*boxes[:, :2].min(axis=0).tolist(), *boxes[:, 2:].max(axis=0).tolist()]


def _clock(seconds: float) -> str:
    minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{milliseconds / 1000:06.3f}"
