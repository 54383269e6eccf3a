"""Turns a subject's boxes, each with its labels of the moment, into one row for each action."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from kinesight.datasets.boxes import during, in_order, thinned
from kinesight.datasets.labels.rows import Row
from kinesight.video.regions import Box


@dataclass(frozen=True)
class Sighting:
    """The subject is at `box` at `seconds`, and the labels hold from `start` to `end`."""

    seconds: float
    box: Box | None
    labels: tuple[str, ...]
    start: float
    end: float
    origin: str


def track_rows(subject: Row, sightings: Iterable[Sighting]) -> Iterator[Row]:
    """A row lasts for as long as the labels stay the same and the subject stays in sight."""
    runs: list[list[Sighting]] = []
    for each in sorted(sightings, key=lambda sighting: sighting.seconds):
        last = runs[-1][-1] if runs else None
        if last and each.seconds == last.seconds:
            raise ValueError(f"One subject has two boxes at {each.seconds:g} s.")
        if last and each.start <= last.end and set(each.labels) == set(last.labels):
            runs[-1].append(each)
        else:
            runs.append([each])
    for run in runs:
        start, end = round(run[0].start, 6), round(run[-1].end, 6)
        row = replace(subject, labels=run[0].labels, start=start, end=end, origin=run[0].origin)
        if boxes := in_order((each.seconds, *each.box) for each in run if each.box):
            yield replace(row, boxes=during(thinned(boxes), start, end))
        else:
            yield replace(row, subject=None)
