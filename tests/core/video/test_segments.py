import csv
import io
import itertools

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from kinesight.timeline import Segment, as_csv, as_webvtt
from kinesight.timeline.metrics import Recording, baselines, poisson_interval, score_timelines
from kinesight.timeline.segments import Merger
from kinesight_trainer.evaluation.false_alarms import threshold_for


def events_of(ticks, overlapping=False):
    """One character for each tick: its label, `.` for none, or `*` for both a and b."""
    merger = Merger(overlapping=overlapping)
    held = [{".": "", "*": "ab"}.get(mark, mark) for mark in ticks]
    events = [e for at, labels in enumerate(held) for e in merger.add(at, dict.fromkeys(labels, 1))]
    return [*events, *merger.finish()]


def merged(ticks, overlapping=False):
    ended = [event.segment for event in events_of(ticks, overlapping) if event.kind == "end"]
    return [(each.label, round(each.start * 15), round(each.end * 15)) for each in ended]


@pytest.mark.parametrize(
    ("ticks", "segments"),
    [
        ("." * 30, []),
        ("...aaa....", []),
        ("aaaaaaaaaa...aaaaa", [("a", 0, 18)]),
        ("aaaaaaaaaabbbaaaaa", [("a", 0, 18)]),
        ("aaaaaaaaaa..........aaaaaaaaaa", [("a", 0, 10), ("a", 20, 30)]),
        ("aaaaaaaaaabbbbbbbbbb", [("a", 0, 10), ("b", 10, 20)]),
    ],
)
def test_flickers_go_and_pauses_are_bridged(ticks, segments):
    assert merged(ticks) == segments


def test_labels_of_a_multi_label_model_overlap():
    assert merged("aaaaa**********bbbbb", overlapping=True) == [("a", 0, 15), ("b", 5, 20)]


@given(st.lists(st.tuples(st.sampled_from("abc."), st.integers(1, 12)), max_size=30))
def test_single_labels_take_turns(runs):
    ticks = "".join(mark * count for mark, count in runs)
    segments = merged(ticks)
    assert [event.kind for event in events_of(ticks)] == ["start", "end"] * len(segments)
    assert all(ticks[start] == label and start < end for label, start, end in segments)
    assert all(one[2] <= other[1] for one, other in itertools.pairwise(segments))


def spans(*rows):
    return [Segment(start, end, label, 1.0) for label, start, end in rows]


def test_scores_worked_by_hand():
    truth = spans(("a", 10, 15), ("a", 15, 20), ("b", 30, 40), ("a", 60, 70))
    found = spans(("a", 12, 20), ("b", 30, 33), ("b", 60, 70), ("a", 90, 95))
    scores = score_timelines([Recording(100, truth, found), Recording(1700, [], [])])
    assert scores["events"] == 3
    assert scores["frame_accuracy"] == pytest.approx(1 - (2 + 7 + 10 + 5) / 1800)
    assert scores["segment_f1"] == pytest.approx(2 * 1 / (3 + 4))
    assert scores["event_recall"] == pytest.approx(2 / 3)
    assert scores["false_alarms_per_hour"] == 4
    assert scores["false_alarms_per_hour_interval"] == pytest.approx((0.484, 14.449), abs=1e-3)
    assert scores["classes"]["a"] == {
        "events": 2,
        "recall": 0.5,
        "time_recall": 8 / 20,
        "delay_seconds": 2,
        "false_alarms": 1,
        "false_alarms_per_hour": 2,
    }
    mistakes = [(each["kind"], each["label"], each["start"]) for each in scores["mistakes"]]
    assert mistakes == [("miss", "a", 60), ("false_alarm", "b", 60), ("false_alarm", "a", 90)]


def test_unscored_time_counts_for_nothing():
    truth, found = spans(("a", 10, 40), ("b", 70, 80)), spans(("a", 20, 40), ("b", 50, 75))
    recording = Recording(100, truth, found).without([(45, 60), (55, 100)])
    scores = score_timelines([recording])
    assert (scores["events"], scores["false_alarms"]) == (1, 0)
    assert scores["frame_accuracy"] == pytest.approx(35 / 45)
    assert baselines([recording]) == pytest.approx(
        {"empty_accuracy": 15 / 45, "majority_accuracy": 30 / 45}
    )


@given(st.integers(0, 5000))
def test_the_interval_is_the_chi_squared_one(count):
    low = stats.chi2.ppf(0.025, 2 * count) / 2 if count else 0
    assert poisson_interval(count) == pytest.approx((low, stats.chi2.isf(0.025, 2 * count + 2) / 2))


@pytest.mark.parametrize(
    ("per_hour", "value", "alarms", "recall"), [(0, 0.9, 0, 0.5), (1, 0.7, 1, 1), (2, 0, 2, 1)]
)
def test_the_threshold_is_the_lowest_that_keeps_the_rate(per_hour, value, alarms, recall):
    fall = np.array([0.9, 0.7, 0.4, 0.95, 0.8], np.float32)
    fell = np.array([False, False, False, True, True])
    chosen = threshold_for(
        per_hour,
        np.stack([1 - fall, fall], axis=1),
        np.stack([~fell, fell], axis=1),
        np.array([720, 720, 9999, 720, 720]),
        window_seconds=720,
        background=0,
    )
    assert (chosen.hours, chosen.false_alarms, chosen.recall) == (1, alarms, recall)
    assert chosen.value == pytest.approx(value, abs=1e-5)
    assert chosen.per_hour_high > alarms + 3


def test_csv_holds_no_formula():
    text = as_csv({"-a,b.mp4": spans(("=1+1", 0, 1.5), ('say "hi"', 2, 3))})
    assert list(csv.reader(io.StringIO(text))) == [
        ["path", "start", "end", "label", "score"],
        ["'-a,b.mp4", "0", "1.5", "'=1+1", "1.0"],
        ["'-a,b.mp4", "2", "3", 'say "hi"', "1.0"],
    ]


def test_webvtt_holds_no_markup_as_a_player_reads_it():
    text = as_webvtt(spans(("<script>&", 59.9996, 61), ("a\n\n1 --> 2", 3661.25, 3662)))
    with av.open(io.BytesIO(text.encode()), format="webvtt") as file:
        cues = [(p.pts, p.duration, bytes(p)) for p in file.demux() if p.size]
    assert cues == [(60_000, 1000, b"&lt;script&gt;&amp;"), (3_661_250, 750, b"a 1 --&gt; 2")]
