import pytest

from kinesight.clips import Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.intervals import are_recordings, intervals, labels_overlap, split_by_time
from kinesight.datasets.recordings import with_shared_labels


def dataset(*rows, **fields):
    examples = [Example(Clip(id, start, end), id, (label,)) for id, label, start, end in rows]
    return Dataset(examples=examples, seconds={row[0]: 60.0 for row in rows}, **fields)


def test_intervals_cover_a_recording_with_the_labels_as_listed():
    data = with_shared_labels(dataset(("a", "talk", 5, 30), ("a", "wave", 10, 12)))
    assert data.examples[1].labels == ("wave", "talk")
    found = [(i.start, i.end, i.kind, i.labels) for i in intervals(data, data.by_video()[0])]
    assert found == [
        (0, 5, "gap", ()),
        (5, 30, "range", ("talk",)),
        (10, 12, "range", ("wave",)),
        (30, 60, "gap", ()),
    ]


def test_one_range_cut_from_each_video_is_no_recording():
    assert not are_recordings(dataset(("a", "run", 10, 20), ("b", "sit", 10, 20)))
    assert are_recordings(dataset(("a", "run", 10, 20), ("a", "idle", 21, 30), background="idle"))


@pytest.mark.parametrize(("start", "overlap"), [(10, False), (9.7, False), (5, True)])
def test_loose_boundaries_are_no_overlap(start, overlap):
    assert labels_overlap(dataset(("a", "run", 0, 10), ("a", "sit", start, 20))) == overlap


def test_a_lone_recording_is_tested_on_its_last_ranges():
    data = dataset(*(("a", "xy"[n % 2], 5 * n, 5 * n + 4) for n in range(10)))
    assert [each.split for each in split_by_time(data)] == ["train"] * 8 + ["test"] * 2
