"""A data set seen along time: what is known of every second of each recording."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from kinesight.clips import Example, Split
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.splits import TEST_SHARE

# With more of the labelled time than this under two labels at once, the task is multi-label.
_LOOSE_OVERLAP_SHARE = 0.05
# People mark boundaries loosely, so a shorter overlap means nothing.
_LOOSE_SECONDS = 0.5


@dataclass(frozen=True)
class Interval:
    """A listed range, or a gap between ranges. An open gap may hold actions not yet labelled."""

    start: float
    end: float
    kind: Literal["range", "gap", "open_gap"]
    labels: tuple[str, ...]
    split: Split | None


def intervals(data: Dataset, clips: list[Example]) -> Iterator[Interval]:
    """Of one video's clips in order of time. A gap takes the split of the range after it."""
    video_id, reached = clips[0].clip.video_id, 0.0
    gap: Literal["gap", "open_gap"] = "open_gap" if video_id in data.partly_labelled else "gap"
    for clip in clips:
        start, end = data.span(clip)
        if start > reached:
            yield Interval(reached, start, gap, (), clip.split)
        own = tuple(label for label in clip.labels if label not in clip.shared_labels)
        yield Interval(start, end, "range", own, clip.split)
        reached = max(reached, end)
    if reached < data.seconds[video_id]:
        yield Interval(reached, data.seconds[video_id], gap, (), clips[-1].split)


def are_recordings(data: Dataset) -> bool:
    """Whether most labelled actions are ranges of videos that have further labelled ranges.

    Ranges of subjects are not: no timeline of the whole picture could show them.
    """
    actions = in_recordings = 0
    for clips in data.by_video():
        count = len(data.actions(clips))
        actions += count
        in_recordings += count * (sum(bool(clip.labels) for clip in clips) > 1)
    return in_recordings > actions / 2 and not data.has_subjects


def labels_overlap(data: Dataset) -> bool:
    """Whether one subject's different actions share more time than loose marking explains."""
    labelled = shared = 0.0
    for clips in data.by_subject():
        going_on: list[Example] = []
        for clip in data.actions(clips):
            start, end = data.span(clip)
            going_on = [each for each in going_on if data.span(each)[1] > start]
            ends = (data.span(each)[1] for each in going_on if each.labels != clip.labels)
            overlap = min(end, max(ends, default=start)) - start
            labelled, shared = labelled + end - start, shared + overlap * (overlap > _LOOSE_SECONDS)
            going_on.append(clip)
    return shared > _LOOSE_OVERLAP_SHARE * labelled


def split_by_time(data: Dataset) -> list[Example]:
    """For recordings too few to hold one out: the last ranges of each are tested.

    A subject's range that reaches into the tested time is left out: it may show those tested.
    """
    tested, astride = set(), set()
    for clips in data.by_video():
        actions = data.actions(clips)
        if len(actions) > 1:
            start = data.span(actions[-max(1, round(TEST_SHARE * len(actions)))])[0]
            tested |= {clip for clip in clips if data.span(clip)[0] >= start}
            astride |= {e for e in clips if e.clip.boxes and data.span(e)[1] > start}
    kept = (e for e in data.examples if e in tested or e not in astride)
    return [replace(e, split="test" if e in tested else "train") for e in kept]
