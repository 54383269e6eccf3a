"""Scoring a tracker's timelines against labelled boxes, by examples worked by hand."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.clips import Clip, Example
from kinesight.timeline.metrics import score_timelines
from kinesight.timeline.person_time import person_time
from kinesight.timeline.segments import PlacedSegment

LEFT, RIGHT = (0.1, 0.2, 0.3, 0.8), (0.6, 0.2, 0.8, 0.8)


def labelled(subject, label, start, end, box):
    return Example(Clip("v", start, end, subject, ((start, *box),)), "v.mp4", (label,))


def track(box, start=0, end=10):
    return [(half / 2, *box) for half in range(2 * start, 2 * end + 1)]


def segment(subject, label, start, end):
    return PlacedSegment(start, end, label, 1.0, subject, ())


TWO = [labelled("a", "wave", 0, 10, LEFT), labelled("b", "bend", 2, 6, RIGHT)]


def test_an_action_counts_only_for_the_subject_who_does_it():
    tracks = {1: track(RIGHT), 2: track(LEFT)}
    right = person_time(TWO, [segment(1, "bend", 0, 10), segment(2, "wave", 0, 7)], tracks, 10)
    assert (right.seconds, right.tracked_seconds, right.right_seconds) == (14, 14, 11)
    swapped = person_time(TWO, [segment(2, "bend", 0, 10), segment(1, "wave", 0, 10)], tracks, 10)
    assert swapped.right_seconds == 0


def test_a_broken_track_costs_nothing_and_a_missed_subject_all_its_time():
    tracks = {1: track(LEFT, 0, 5), 2: track(LEFT, 5, 10)}
    found = person_time(TWO, [segment(1, "wave", 0, 6), segment(2, "wave", 4, 10)], tracks, 10)
    assert (found.tracked_seconds, found.right_seconds) == (10, 10)
    figures = score_timelines(found.recordings)
    assert (figures["events"], figures["segment_f1"]) == (2, pytest.approx(2 / 3))


def test_one_track_stands_for_one_subject_and_may_lie_inside_a_roomy_box():
    twins = [labelled("a", "wave", 0, 10, LEFT), labelled("b", "wave", 0, 10, (0, 0, 0.9, 1))]
    answer = [segment(1, "wave", 0, 10)], {1: track(LEFT)}, 10
    assert person_time(twins, *answer).right_seconds == 10
    assert person_time(twins[1:], *answer).right_seconds == 10


@given(st.lists(st.floats(0, 9.5).map(lambda s: round(s, 1)), min_size=2, max_size=6, unique=True))
def test_the_truth_itself_is_always_right(cuts):
    cuts = [cut * 1.03 for cut in sorted(cuts)]
    parts = [(f"action {n}", *cuts[n : n + 2]) for n in range(0, len(cuts) - 1, 2)]
    truth, segments = [labelled("a", *p, LEFT) for p in parts], [segment(3, *p) for p in parts]
    found = person_time(truth, segments, {3: track(LEFT), 4: track(RIGHT)}, 10)
    assert found.right_seconds == pytest.approx(sum(end - start for _, start, end in parts))
