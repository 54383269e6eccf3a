"""What follows from ranges in uncut videos: their gaps, and where they overlap.

A video's clips depend on that video's ranges alone, so they stay the same as a data set grows.
"""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from kinesight.clips import Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.labels.text import tidy
from kinesight.datasets.splits import stable_random
from kinesight.errors import DataError

# People mark boundaries loosely, so the edge of a gap may still show the action.
_MARGIN_SECONDS = 0.25
_SHORTEST_SECONDS = 0.5
_PIECE_SECONDS = (1, 2, 4, 8)
_MOST_PER_LARGEST_CLASS = 3
_LOST_RANGES = ("bad_row", "empty_range", "conflicting_labels")


def with_background(data: Dataset, label: str) -> Dataset:
    """Names the background class, and gives it the stretches that no range covers.

    A stretch that is marked as that class loses any action that lies in it.
    """
    spellings = {name.casefold(): name for example in data.examples for name in example.labels}
    label = spellings.get(tidy(label).casefold(), tidy(label))
    has_ranges = any(example.labels and example.clip.end for example in data.examples)
    if has_ranges and (unread := [p for p in data.problems if p.code in _LOST_RANGES]):
        raise DataError(
            f'{unread[0].origin} must be mended, or its action would be learned as "{label}": '
            f"{unread[0].message}"
        )
    trimmed: dict[Example, list[Example]] = {}
    added: list[Example] = []
    for clips in data.by_video():
        actions = [clip for clip in clips if clip.labels not in ((), (label,))]
        marked = [clip for clip in clips if clip.labels == (label,)]
        for quiet in marked:
            if inside := [
                a for a in actions if a.clip.overlaps(quiet.clip, by_over=_MARGIN_SECONDS)
            ]:
                gaps = _gaps(data, inside, *data.span(quiet))
                trimmed[quiet] = [_part(quiet, start, end) for _, start, end in gaps]
        if actions and clips[0].clip.video_id not in data.partly_labelled:
            added += [piece.with_labels([label]) for piece in _unlabelled_pieces(data, clips)]
    kept = [part for example in data.examples for part in trimmed.get(example, [example])]
    return replace(data, examples=kept + added, background=label)


def with_shared_labels(data: Dataset) -> Dataset:
    """With several labels a clip, an action that fills most of a range must not count as absent."""
    shared = {}
    for clips in data.by_video():
        for example in (example for example in clips if example.labels):
            start, end = data.span(example)
            part = Clip(example.clip.video_id, start, end)
            covering = [e for e in clips if e.clip.overlaps(part, by_over=(end - start) / 2)]
            labels = (label for other in (example, *covering) for label in other.labels)
            merged = example.with_labels(labels)
            shared[example] = replace(merged, shared_labels=merged.labels[len(example.labels) :])
    return replace(data, examples=[shared.get(example, example) for example in data.examples])


def _unlabelled_pieces(data: Dataset, clips: list[Example]) -> list[Example]:
    """One video's gaps, in pieces about as long as its ranges. Each takes a neighbour's split."""
    usual = median(end - start for start, end in (data.span(e) for e in clips if e.labels))
    # With few lengths to choose from, a further range seldom moves the cuts.
    length = min(_PIECE_SECONDS, key=lambda seconds: abs(math.log(seconds / usual)))
    pieces = []
    for neighbour, start, end in _gaps(data, clips, 0, data.seconds[clips[0].clip.video_id]):
        count = max(1, round((end - start) / length)) if end - start >= length / 4 else 0
        step = (end - start) / max(1, count)
        pieces += [_part(neighbour, start + i * step, start + (i + 1) * step) for i in range(count)]
    largest = max(Counter(label for clip in clips for label in clip.labels).values())
    pieces.sort(key=lambda piece: stable_random(piece.clip.video_id, piece.clip.start))
    return sorted(pieces[: _MOST_PER_LARGEST_CLASS * largest], key=data.span)


def _gaps(
    data: Dataset, clips: list[Example], start: float, end: float
) -> Iterator[tuple[Example, float, float]]:
    """The stretches that no clip covers, each with the clip that follows it, or else the last."""
    for clip in clips:
        first, last = data.span(clip)
        if first - _MARGIN_SECONDS - start >= _SHORTEST_SECONDS:
            yield clip, start, first - _MARGIN_SECONDS
        start = max(start, last + _MARGIN_SECONDS)
    if end - start >= _SHORTEST_SECONDS:
        yield clips[-1], start, end


def _part(example: Example, start: float, end: float) -> Example:
    return replace(example, clip=Clip(example.clip.video_id, round(start, 3), round(end, 3)))
