"""How well timelines match the truth."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import Any, Self

import numpy as np

from kinesight.timeline.segments import Segment

_MATCHING_OVERLAP = 0.5

Figures = dict[str, Any]


@dataclass(frozen=True)
class Recording:
    """Segments of one video. Scored time that no true segment covers is quiet."""

    seconds: float
    truth: Sequence[Segment]
    found: Sequence[Segment]
    name: str = ""
    video_id: str = ""
    unscored: Sequence[tuple[float, float]] = ()

    @property
    def scored_seconds(self) -> float:
        return self.seconds - sum(end - start for start, end in self.unscored)

    def without(self, spans: Sequence[tuple[float, float]]) -> Self:
        """The same with these spans of seconds left unscored, and cut out of the segments."""
        holes = [
            (s.start, s.end) for s in joined_segments([Segment(*span, "", 0) for span in spans])
        ]
        edges = np.array([0, *np.ravel(holes), self.seconds]).reshape(-1, 2)

        def cut(segments: Sequence[Segment]) -> list[Segment]:
            return [
                replace(each, start=max(each.start, start), end=min(each.end, end))
                for each in segments
                for start, end in edges[
                    (edges[:, 0] < each.end) & (edges[:, 1] > each.start)
                ].tolist()
                if start < end
            ]

        return replace(self, truth=cut(self.truth), found=cut(self.found), unscored=holes)


@dataclass(frozen=True)
class _Outcome:
    """Of a true event, or with no `delay` and `is_event` false, of a false alarm.

    `delay` is from the event's start to that of the first segment of its label that overlaps it.
    """

    recording: Recording
    segment: Segment
    is_event: bool
    delay: float | None = None
    is_matched: bool = False
    seconds_found: float = 0


def score_timelines(recordings: Sequence[Recording]) -> Figures:
    """A false alarm overlaps no true segment of its label. An event is recalled if one does."""
    seconds = sum(recording.scored_seconds for recording in recordings)
    outcomes = [outcome for recording in recordings for outcome in _outcomes(recording)]
    by_label = defaultdict(list)
    for outcome in outcomes:
        by_label[outcome.segment.label].append(outcome)
    whole, hours = _rates(outcomes, seconds), seconds / 3600
    segments = whole["events"] + sum(len(recording.found) for recording in recordings)
    mistakes = [_mistake(outcome) for outcome in outcomes if outcome.delay is None]
    low, high = poisson_interval(whole["false_alarms"])
    return {
        "hours": hours,
        "frame_accuracy": sum(map(seconds_agreed, recordings)) / seconds,
        "segment_f1": 2 * sum(o.is_matched for o in outcomes) / segments if segments else None,
        "event_recall": whole.pop("recall"),
        **whole,
        "false_alarms_per_hour_interval": [low / hours, high / hours],
        "classes": {label: _rates(by_label[label], seconds) for label in sorted(by_label)},
        "mistakes": sorted(mistakes, key=lambda each: (each["name"], each["start"])),
    }


def baselines(recordings: Sequence[Recording]) -> Figures:
    """The frame accuracy of the empty timeline, and of the best one that never changes."""
    seconds = sum(recording.scored_seconds for recording in recordings)
    held: Counter[frozenset[str]] = Counter()
    for recording in recordings:
        held.update(_seconds_by_labels(recording.truth, (), recording))
    best = max(time for labels, time in held.items() if len(labels) <= 1)
    return {"empty_accuracy": held[frozenset()] / seconds, "majority_accuracy": best / seconds}


def seconds_agreed(recording: Recording) -> float:
    """For how long the labels found are exactly the true ones."""
    return _seconds_by_labels(recording.truth, recording.found, recording)[frozenset()]


def _outcomes(recording: Recording) -> Iterator[_Outcome]:
    found = recording.found
    starts, ends = (np.array([getattr(each, edge) for each in found]) for edge in ("start", "end"))
    labels, is_real = np.array([each.label for each in found], object), np.zeros(len(found), bool)
    for event in joined_segments(recording.truth):
        shared = np.minimum(ends, event.end) - np.maximum(starts, event.start)
        hits = np.flatnonzero((shared > 0) & (labels == event.label))
        is_real[hits] = True
        unions = np.maximum(ends[hits], event.end) - np.minimum(starts[hits], event.start)
        delay = max(0.0, float(starts[hits].min()) - event.start) if len(hits) else None
        # Segments of one label never overlap, so above an IoU of 0.5 each has one match at most.
        is_matched = bool((shared[hits] / unions >= _MATCHING_OVERLAP).any())
        yield _Outcome(recording, event, True, delay, is_matched, float(shared[hits].sum()))
    yield from (_Outcome(recording, found[at], False) for at in np.flatnonzero(~is_real).tolist())


def _rates(outcomes: Sequence[_Outcome], seconds: float) -> Figures:
    events = [outcome for outcome in outcomes if outcome.is_event]
    delays = [event.delay for event in events if event.delay is not None]
    lasted = sum(event.segment.end - event.segment.start for event in events)
    alarms = len(outcomes) - len(events)
    return {
        "events": len(events),
        "recall": len(delays) / len(events) if events else None,
        "time_recall": sum(event.seconds_found for event in events) / lasted if lasted else None,
        "delay_seconds": median(delays) if delays else None,
        "false_alarms": alarms,
        "false_alarms_per_hour": alarms * 3600 / seconds,
    }


def _mistake(outcome: _Outcome) -> Figures:
    recording, segment = outcome.recording, outcome.segment
    return {
        "kind": "miss" if outcome.is_event else "false_alarm",
        "video_id": recording.video_id,
        "name": recording.name,
        "label": segment.label,
        "start": segment.start,
        "end": segment.end,
    }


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


def joined_segments(segments: Sequence[Segment]) -> list[Segment]:
    """Ranges of one label that touch are one event: no timeline could tell them apart."""
    joined: list[Segment] = []
    for each in sorted(segments, key=lambda segment: (segment.label, segment.start)):
        if joined and joined[-1].label == each.label and each.start <= joined[-1].end:
            earlier = joined.pop()
            each = Segment(earlier.start, max(earlier.end, each.end), each.label, each.score)
        joined.append(each)
    return joined


def _seconds_by_labels(
    truth: Sequence[Segment], found: Sequence[Segment], recording: Recording
) -> dict[frozenset[str], float]:
    """For how much of the scored time each set of labels is in one list and not in the other."""
    changes = [
        (min(instant, recording.seconds), segment.label)
        for segments in (joined_segments(truth), joined_segments(found))
        for segment in segments
        for instant in (segment.start, segment.end)
    ]
    seconds: dict[frozenset[str], float] = defaultdict(float)
    seconds[frozenset()] = recording.scored_seconds - recording.seconds
    differing, previous = frozenset[str](), 0.0
    for instant, label in sorted(changes):
        seconds[differing] += instant - previous
        differing, previous = differing ^ {label}, instant
    seconds[differing] += recording.seconds - previous
    return seconds
