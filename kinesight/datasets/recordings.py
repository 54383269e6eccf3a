"""What follows from ranges in uncut videos: their gaps, and where they overlap."""

from collections import Counter, defaultdict
from dataclasses import replace
from statistics import median

from kinesight.clips import Clip
from kinesight.datasets.labels.rows import CheckedClip, CheckedData
from kinesight.datasets.labels.text import tidy
from kinesight.errors import DataError, UsageError

# People mark boundaries loosely, so the edge of a gap may still show the action.
_MARGIN_SECONDS = 0.25
_SHORTEST_SECONDS = 0.5
_LONGEST_SECONDS = 10.0
_MOST_PER_LARGEST_CLASS = 3
_LOST_RANGES = ("bad_row", "empty_range", "conflicting_labels")


def add_background(data: CheckedData, label: str) -> None:
    """Names the quiet class, and gives it stretches that no range covers.

    A video in which the user marked that class is taken as it is marked.
    """
    counts = Counter(name for clip in data.clips for name in clip.example.labels)
    spellings = {name.casefold(): name for name in counts}
    label = data.background = spellings.get(tidy(label).casefold(), tidy(label))
    ranges = [c for c in data.clips if c.example.labels and c.example.clip.end is not None]
    usual = median([clip.span[1] - clip.span[0] for clip in ranges] or [0])
    length = min(max(usual, 2 * _SHORTEST_SECONDS), _LONGEST_SECONDS)
    if ranges and (unread := [p for p in data.problems if p.code in _LOST_RANGES]):
        raise DataError(
            f'{unread[0].origin} must be mended, or its action would be learned as "{label}": '
            f"{unread[0].message}"
        )
    quiet = []
    for clips in _by_video(data.clips):
        labels = {name for clip in clips for name in clip.example.labels}
        if labels and label not in labels:
            quiet += [piece.with_labels([label]) for piece in _cut_gaps(clips, length)]
    if not quiet and label not in counts:
        raise UsageError(
            f'--background: no clip is labelled "{label}", and no video has unlabelled stretches.'
        )
    most = min(len(quiet), _MOST_PER_LARGEST_CLASS * max(counts.values()))
    data.clips += [quiet[i * len(quiet) // most] for i in range(most)]


def share_overlapping_labels(data: CheckedData) -> None:
    """With several labels a clip, an action that fills most of a range must not count as absent."""
    shared = {}
    for clips in _by_video(data.clips):
        for clip in (clip for clip in clips if clip.example.labels):
            start, end = clip.span
            covering = [
                other
                for other in clips
                if min(end, other.span[1]) - max(start, other.span[0]) > (end - start) / 2
            ]
            labels = (label for other in (clip, *covering) for label in other.example.labels)
            shared[clip] = clip.with_labels(labels)
    data.clips = [shared.get(clip, clip) for clip in data.clips]


def _by_video(clips: list[CheckedClip]) -> list[list[CheckedClip]]:
    videos = defaultdict(list)
    for clip in clips:
        videos[clip.example.clip.video_id].append(clip)
    return [sorted(ranges, key=lambda clip: clip.span) for ranges in videos.values()]


def _cut_gaps(clips: list[CheckedClip], length: float) -> list[CheckedClip]:
    """Each piece takes its split and group from the range that follows it, or else the last."""
    pieces = []
    free_from = 0.0
    for clip in clips:
        pieces += _cut(clip, free_from, clip.span[0] - _MARGIN_SECONDS, length)
        free_from = max(free_from, clip.span[1] + _MARGIN_SECONDS)
    return pieces + _cut(clips[-1], free_from, clips[-1].video_seconds, length)


def _cut(neighbour: CheckedClip, start: float, end: float, length: float) -> list[CheckedClip]:
    if end - start < max(_SHORTEST_SECONDS, length / 4):
        return []
    count = max(1, round((end - start) / length))
    edges = [min(end, round(start + (end - start) * i / count, 3)) for i in range(count + 1)]
    clips = [Clip(neighbour.example.clip.video_id, *edges[i : i + 2]) for i in range(count)]
    return [replace(neighbour, example=replace(neighbour.example, clip=clip)) for clip in clips]
