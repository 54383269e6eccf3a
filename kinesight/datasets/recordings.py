"""What follows from ranges in uncut videos: their gaps, and where they overlap.

A video's clips depend on that video's ranges alone, so they stay the same as a data set grows.
"""

import math
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from statistics import median

import numpy as np

from kinesight.clips import Clip, Example
from kinesight.datasets.boxes import overlap, part_of
from kinesight.datasets.dataset import Dataset, grouped_by, subject_of
from kinesight.datasets.labels.text import tidy
from kinesight.datasets.splits import stable_random
from kinesight.errors import DataError
from kinesight.subjects.views import boxes_at

# People mark boundaries loosely, so the edge of a gap may still show the action.
_MARGIN_SECONDS = 0.25
_SHORTEST_SECONDS = 0.5
_PIECE_SECONDS = (1, 2, 4, 8)
_SUBJECT_PIECE_SECONDS = 4
# Intersections over union of two boxes.
_SAME_PLACE, _TOUCHING = 0.5, 0.1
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
        is_complete = actions and clips[0].clip.video_id not in data.partly_labelled
        # A subject's boxes say where it is, so a range of them with no label is that subject's gap.
        idle = {
            e: e.with_labels([label])
            for e in clips
            if is_complete and e.clip.boxes and not e.labels
        }
        trimmed |= {example: [quiet] for example, quiet in idle.items()}
        for example in clips:
            if (quiet := idle.get(example, example)).labels != (label,):
                continue
            if inside := [
                a
                for a in actions
                if a.clip.overlaps(quiet.clip, by_over=_MARGIN_SECONDS)
                and quiet.clip.subject in (None, a.clip.subject)
            ]:
                gaps = _gaps(data, inside, *data.span(quiet))
                trimmed[example] = [_part(quiet, start, end) for _, start, end in gaps]
        if is_complete:
            added += [piece.with_labels([label]) for piece in _unlabelled_pieces(data, clips)]
    kept = [part for example in data.examples for part in trimmed.get(example, [example])]
    return replace(data, examples=kept + added, background=label)


def with_shared_labels(data: Dataset) -> Dataset:
    """With several labels a clip, an action that fills most of a range must not count as absent."""
    shared = {}
    for clips in data.by_subject():
        for example in (example for example in clips if example.labels):
            start, end = data.span(example)
            part = Clip(example.clip.video_id, start, end)
            covering = [e for e in clips if e.clip.overlaps(part, by_over=(end - start) / 2)]
            labels = (label for other in (example, *covering) for label in other.labels)
            merged = example.with_labels(labels)
            shared[example] = replace(merged, shared_labels=merged.labels[len(example.labels) :])
    return replace(data, examples=[shared.get(example, example) for example in data.examples])


def with_short_subject_clips(data: Dataset) -> Dataset:
    """Cuts up subjects' long ranges. A model sees a few seconds at a time, at one scale."""
    examples = [
        replace(example, clip=piece)
        for example in data.examples
        for piece in subject_pieces(example.clip, data.seconds[example.clip.video_id])
    ]
    return replace(data, examples=examples)


def subject_pieces(clip: Clip, video_seconds: float) -> list[Clip]:
    start, end = clip.span[0], min(clip.span[1], video_seconds)
    if not clip.boxes or end - start <= 2 * _SUBJECT_PIECE_SECONDS:
        return [clip]
    cuts = np.linspace(start, end, round((end - start) / _SUBJECT_PIECE_SECONDS) + 1)
    return [part_of(clip, *span) for span in pairwise(cuts.tolist())]


def _unlabelled_pieces(data: Dataset, clips: list[Example]) -> list[Example]:
    """One video's gaps, in pieces about as long as its ranges. Each takes a neighbour's split."""
    usual = median(end - start for start, end in (data.span(e) for e in clips if e.labels))
    # With few lengths to choose from, a further range seldom moves the cuts.
    length = min(_PIECE_SECONDS, key=lambda seconds: abs(math.log(seconds / usual)))
    pieces = []
    for neighbour, start, end in _known_gaps(data, clips):
        count = max(1, round((end - start) / length)) if end - start >= length / 4 else 0
        step = (end - start) / max(1, count)
        pieces += [_part(neighbour, start + i * step, start + (i + 1) * step) for i in range(count)]
    placed = [each for each in clips if each.clip.boxes and each.labels]
    pieces = [piece for piece in pieces if not any(_shows(piece.clip, e.clip) for e in placed)]
    largest = max(Counter(label for clip in clips for label in clip.labels).values())
    pieces.sort(key=lambda piece: stable_random(piece.clip.video_id, piece.clip.start))
    return sorted(pieces[: _MOST_PER_LARGEST_CLASS * largest], key=data.span)


def _known_gaps(data: Dataset, clips: list[Example]) -> Iterator[tuple[Example, float, float]]:
    """A video's gaps. A subject has them only where it stays in place, as in a bed or a cage."""
    seconds = data.seconds[clips[0].clip.video_id]
    whole = [each for each in clips if not each.clip.boxes]
    if any(each.labels for each in whole):
        for neighbour, start, end in _gaps(data, clips, 0, seconds):
            yield replace(neighbour, clip=whole[0].clip), start, end
    for own in grouped_by((each for each in clips if each.clip.boxes), subject_of):
        boxes = tuple(sorted({row[0]: row for each in own for row in each.clip.boxes}.values()))
        is_fixed = len({row[1:] for row in boxes}) == 1 and all(_is_fixed(e.clip) for e in own)
        for neighbour, start, end in _gaps(data, sorted(own + whole, key=data.span), 0, seconds):
            at = bisect(boxes, (end,))
            around = np.array(boxes[max(0, at - 1) : at + 1])[:, 1:]
            if is_fixed or (len(around) == 2 and overlap(*around) >= _SAME_PLACE):
                yield replace(neighbour, clip=replace(own[0].clip, boxes=boxes)), start, end


def _is_fixed(clip: Clip) -> bool:
    """Whether its box was given for a whole range, and not seen at some instants."""
    start, end = clip.span
    return [row[0] for row in clip.boxes] == [round(start, 3)] and end - start > _SHORTEST_SECONDS


def _shows(piece: Clip, other: Clip) -> bool:
    """Whether the other clip's subject is in the piece's box at some time."""
    if not piece.boxes or not piece.overlaps(other):
        return False
    times = np.linspace(max(piece.span[0], other.span[0]), min(piece.span[1], other.span[1]), 16)
    return overlap(boxes_at(piece.boxes, times), boxes_at(other.boxes, times)).max() > _TOUCHING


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
    return replace(example, clip=part_of(example.clip, start, end))
