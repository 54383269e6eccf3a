"""How well timelines match the truth, and the threshold for a wanted rate of false alarms."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kinesight.timeline.segments import Segment

_MATCHING_OVERLAP = 0.5


@dataclass(frozen=True)
class Recording:
    """Segments of one video. Time that no true segment covers is quiet."""

    seconds: float
    truth: Sequence[Segment]
    found: Sequence[Segment]


@dataclass(frozen=True)
class TimelineScores:
    hours: float
    events: int
    frame_accuracy: float
    segment_f1: float | None
    event_recall: float | None
    false_alarms: int
    false_alarms_per_hour: float
    false_alarms_per_hour_interval: tuple[float, float]


@dataclass(frozen=True)
class Threshold:
    """A threshold's results on the validation clips. `per_hour_high` is a 95% upper bound."""

    value: float
    recall: float | None
    hours: float
    false_alarms: int
    per_hour_high: float


def score_timelines(recordings: Sequence[Recording]) -> TimelineScores:
    """A false alarm overlaps no true segment of its label. An event is recalled if one does."""
    seconds = sum(recording.seconds for recording in recordings)
    right_seconds = 0.0
    events = found = matched = recalled = alarms = 0
    for recording in recordings:
        truth = _joined(recording.truth)
        overlaps = np.array([[_overlap(t, f) for f in recording.found] for t in truth])
        overlaps = overlaps.reshape(len(truth), len(recording.found))
        right_seconds += _seconds_agreed(recording)
        events, found = events + len(truth), found + len(recording.found)
        # Segments of one label never overlap, so above an IoU of 0.5 each has one match at most.
        matched += int((overlaps >= _MATCHING_OVERLAP).any(axis=1).sum())
        recalled += int(overlaps.any(axis=1).sum())
        alarms += int((~overlaps.any(axis=0)).sum())
    hours = seconds / 3600
    low, high = poisson_interval(alarms)
    return TimelineScores(
        hours=hours,
        events=events,
        frame_accuracy=right_seconds / seconds,
        segment_f1=2 * matched / (events + found) if events + found else None,
        event_recall=recalled / events if events else None,
        false_alarms=alarms,
        false_alarms_per_hour=alarms / hours,
        false_alarms_per_hour_interval=(low / hours, high / hours),
    )


def threshold_for(
    per_hour: float,
    scores: np.ndarray,
    truth: np.ndarray,
    seconds: np.ndarray,
    *,
    window_seconds: float,
    background: int | None,
    multi_label: bool = False,
) -> Threshold:
    """The lowest threshold at which validation clips raise at most `per_hour` false alarms.

    scores and truth: (clips, classes). seconds: (clips,). `background` is the quiet class's index.
    """
    truth = np.asarray(truth, bool)
    is_action = np.arange(scores.shape[1]) != background
    reported = is_action & (multi_label | (scores == scores.max(axis=1, keepdims=True)))
    wrong = np.sort(scores[reported & ~truth])[::-1]
    # A clip was scored once, so however long it is, it stands for one window.
    hours = float(np.minimum(seconds, window_seconds).sum()) / 3600
    allowed = math.floor(per_hour * hours + 1e-9)
    value = float(wrong[allowed]) + 1e-6 if allowed < len(wrong) else 0.0
    alarms = int((wrong >= value).sum())
    caught = (reported & (scores >= value))[truth & is_action]
    recall = float(caught.mean()) if caught.size else None
    return Threshold(value, recall, hours, alarms, poisson_interval(alarms)[1] / hours)


def poisson_interval(count: int) -> tuple[float, float]:
    """Garwood's exact 95% interval for the mean behind a count."""
    return _mean_with(count - 1, 0.975) if count else 0.0, _mean_with(count, 0.025)


def _mean_with(count: int, chance: float) -> float:
    """The Poisson mean at which `count` or fewer has this chance."""
    counts = np.arange(count + 1)
    log_factorials = np.cumsum(np.log(np.maximum(counts, 1)))
    low, high = 0.0, 2.0 * count + 10
    for _ in range(50):
        mean = (low + high) / 2
        at_most = np.exp(counts * math.log(mean) - mean - log_factorials).sum()
        low, high = (mean, high) if at_most > chance else (low, mean)
    return mean


def _overlap(one: Segment, other: Segment) -> float:
    """Intersection over union, for segments of one label."""
    shared = min(one.end, other.end) - max(one.start, other.start)
    if shared <= 0 or one.label != other.label:
        return 0.0
    return shared / (max(one.end, other.end) - min(one.start, other.start))


def _joined(segments: Sequence[Segment]) -> list[Segment]:
    """Ranges of one label that touch are one event: no timeline could tell them apart."""
    joined: list[Segment] = []
    for each in sorted(segments, key=lambda segment: (segment.label, segment.start)):
        if joined and joined[-1].label == each.label and each.start <= joined[-1].end:
            earlier = joined.pop()
            each = Segment(earlier.start, max(earlier.end, each.end), each.label, each.score)
        joined.append(each)
    return joined


def _seconds_agreed(recording: Recording) -> float:
    """For how long the labels found are exactly the true ones."""
    changes = [
        (min(instant, recording.seconds), segment.label, sign * side)
        for side, segments in ((1, _joined(recording.truth)), (-1, _joined(recording.found)))
        for segment in segments
        for instant, sign in ((segment.start, 1), (segment.end, -1))
    ]
    balance: Counter[str] = Counter()
    agreed = previous = 0.0
    for instant, label, change in sorted(changes):
        agreed += 0 if any(balance.values()) else instant - previous
        balance[label] += change
        previous = instant
    return agreed + recording.seconds - previous
