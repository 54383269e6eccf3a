"""How well the timelines of a tracker's subjects match the labels of boxes."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from kinesight.clips import TICKS_PER_SECOND, Example, ticks_between
from kinesight.datasets.boxes import overlap
from kinesight.subjects.views import TimedBoxes, boxes_at
from kinesight.timeline.metrics import Recording, joined_segments, seconds_agreed
from kinesight.timeline.segments import PlacedSegment, Segment

# Intersection over union. People draw boxes more loosely than a detector does.
_LEAST_OVERLAP = 0.25
# A box may also be drawn round a place, such as a bed, and hold this share of a tracked box.
_LEAST_INSIDE = 0.8
# A track has a box at least twice a second, so it counts for this long on each side of one.
_TRACK_REACH_SECONDS = 0.3
_NOBODY = -1


@dataclass(frozen=True)
class PersonTime:
    """A recording for each labelled subject, with the segments of the tracks that it was given."""

    recordings: list[Recording]
    tracked_seconds: float

    @property
    def seconds(self) -> float:
        return sum(recording.scored_seconds for recording in self.recordings)

    @property
    def right_seconds(self) -> float:
        return sum(map(seconds_agreed, self.recordings))


def person_time(
    labelled: Sequence[Example],
    segments: Sequence[Segment],
    tracks: Mapping[int, TimedBoxes],
    video_seconds: float,
    quiet: Container[str | None] = (),
) -> PersonTime:
    """Scores one video, for as long as a label's boxes say where a subject is.

    At each tick, a track stands for one labelled subject at most, so a track that breaks or swaps
    costs only the time that it gets wrong. A subject with no track has no action found. The labels
    in `quiet`, and a clip with none, mean that nothing happens.
    """
    by_subject = defaultdict(list)
    for example in labelled:
        by_subject[example.clip.subject].append(example)
    by_track = defaultdict(list)
    for segment in segments:
        assert isinstance(segment, PlacedSegment)
        by_track[segment.subject].append(segment)
    places = [_places(own, video_seconds) for own in by_subject.values()]
    recordings, tracked = [], 0.0
    for own, (ticks, _), ids in zip(
        by_subject.values(), places, _matches(places, tracks), strict=True
    ):
        clip, spans = own[0].clip, [_span(each, video_seconds) for each in own]
        truth = [
            Segment(*span, label, 1.0)
            for each, span in zip(own, spans, strict=True)
            for label in each.labels
            if label not in quiet
        ]
        found = _stitched(ticks, ids, by_track)
        name = f"{own[0].name}, subject {clip.subject}"
        recording = Recording(video_seconds, truth, found, name, clip.video_id)
        recordings.append(recording.without(list(_outside(spans, video_seconds))))
        tracked += recordings[-1].scored_seconds * float(np.mean(ids != _NOBODY))
    return PersonTime(recordings, tracked)


def _span(example: Example, video_seconds: float) -> tuple[float, float]:
    return example.clip.span[0], min(example.clip.span[1], video_seconds)


def _outside(spans: list[tuple[float, float]], seconds: float) -> Iterator[tuple[float, float]]:
    reached = 0.0
    for start, end in [*sorted(spans), (seconds, seconds)]:
        if start > reached:
            yield reached, start
        reached = max(reached, end)


def _places(own: list[Example], video_seconds: float) -> tuple[np.ndarray, np.ndarray]:
    """The ticks at which a subject is labelled, and its box at each."""
    ticks = [np.array(ticks_between(e.clip.start, e.clip.end, video_seconds)) for e in own]
    boxes = [boxes_at(e.clip.boxes, t / TICKS_PER_SECOND) for e, t in zip(own, ticks, strict=True)]
    distinct, first = np.unique(np.concatenate(ticks), return_index=True)
    return distinct, np.concatenate(boxes)[first]


def _matches(
    places: list[tuple[np.ndarray, np.ndarray]], tracks: Mapping[int, TimedBoxes]
) -> list[np.ndarray]:
    """For each subject, the track at each of its ticks. The pairs that overlap most go first."""
    pairs = []
    for id, rows in ((id, np.array(rows)) for id, rows in tracks.items()):
        for subject, (ticks, boxes) in enumerate(places):
            seconds = ticks / TICKS_PER_SECOND
            first, stop = (
                np.searchsorted(rows[:, 0], seconds + side * _TRACK_REACH_SECONDS)
                for side in (-1, 1)
            )
            at = np.flatnonzero(stop > first)
            tracked, drawn = boxes_at(rows, seconds[at]), boxes[at]
            overlaps = overlap(tracked, drawn)
            inside = overlap(tracked, tracked.clip(drawn[:, [0, 1, 0, 1]], drawn[:, [2, 3, 2, 3]]))
            fits = (overlaps >= _LEAST_OVERLAP) | (inside >= _LEAST_INSIDE)
            pairs += [(-o, subject, n, id) for o, n in zip(overlaps[fits], at[fits], strict=True)]
    matches, taken = [np.full(len(ticks), _NOBODY) for ticks, _ in places], set()
    for _, subject, number, id in sorted(pairs):
        use = id, places[subject][0][number]
        if matches[subject][number] == _NOBODY and use not in taken:
            matches[subject][number] = id
            taken.add(use)
    return matches


def _stitched(
    ticks: np.ndarray, ids: np.ndarray, by_track: Mapping[int | None, list[PlacedSegment]]
) -> list[Segment]:
    """The segments of whichever track a subject had. Those that meet at a handover become one."""
    parts = []
    # Consecutive ticks have the same difference from their place in the list.
    runs = groupby(enumerate(ticks.tolist()), lambda each: (int(ids[each[0]]), each[1] - each[0]))
    for (id, _), run in runs:
        own = [tick for _, tick in run]
        # A label's edge falls between ticks, so a run that follows no other starts a tick early.
        lead = own[0] - 1 not in ticks
        start, end = (own[0] - lead) / TICKS_PER_SECOND, (own[-1] + 1) / TICKS_PER_SECOND
        parts += [
            Segment(max(start, each.start), min(end, each.end), each.label, each.score)
            for each in by_track.get(id, [])
            if each.start < end and each.end > start
        ]
    return joined_segments(parts)
