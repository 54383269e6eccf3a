from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from kinesight.clips import Clip, Example
from kinesight.datasets.dataset import Dataset
from kinesight.datasets.recordings import with_background
from kinesight.datasets.splits import assign_splits, grouped_folds, unrelated_to
from kinesight.errors import DataError


def clips(label, count, group=lambda number: None, split=None):
    return [
        Example(Clip(f"{label}{split}{n}"), "", (label,), split, group(n)) for n in range(count)
    ]


def tally(examples):
    return Counter((*example.labels, example.split) for example in examples)


def held_out(examples, **options):
    return {e.clip for e in assign_splits(examples, **options) if e.split == "test"}


@pytest.mark.parametrize("seed", range(10))
def test_every_class_is_tested_and_tiny_ones_keep_training_clips(seed):
    counts = tally(assign_splits(clips("a", 400) + clips("b", 5) + clips("c", 3), seed=seed))
    assert 60 <= counts["a", "test"] <= 100
    assert counts["b", "test"] in (1, 2)
    assert (counts["c", "test"], counts["c", "train"]) == (1, 2)


def test_a_class_in_one_group_stays_in_training():
    counts = tally(assign_splits(clips("a", 10) + clips("b", 10, lambda n: "one"), seed=0))
    assert counts["a", "test"] > 0
    assert counts["b", "train"] == 10


def test_unlabelled_clips_all_train():
    unlabelled = [Example(Clip(str(n)), "") for n in range(50)]
    assert tally(assign_splits(clips("a", 10) + unlabelled, seed=0))["train",] == 50


@pytest.mark.parametrize("seed", range(10))
def test_more_data_moves_no_clip_across_the_split(seed):
    before = held_out(clips("a", 100) + clips("b", 100), seed=seed)
    after = held_out(clips("a", 105) + clips("b", 105), seed=seed)
    assert before == after & {e.clip for e in clips("a", 100) + clips("b", 100)}


@given(st.integers(0, 999), st.integers(2, 8), st.integers(1, 8))
def test_remembered_sides_hold_however_small_the_classes(seed, count, more):
    first = assign_splits(clips("a", count) + clips("b", count), seed=seed)
    sides = {example.clip.video_id: example.split for example in first}
    later = held_out(clips("a", count + more) + clips("b", count), seed=seed, sides=sides)
    assert {example.clip for example in first if example.split == "test"} <= later


@pytest.mark.parametrize("seed", range(20))
def test_a_group_that_joins_both_sides_goes_to_training(seed):
    first = assign_splits(clips("a", 40), seed=seed)
    sides = {example.clip.video_id: example.split for example in first}
    pair = [next(e.clip for e in first if e.split == side) for side in ("train", "test")]
    joined = clips("a", 40, lambda n: "both" if first[n].clip in pair else None)
    before = {example.clip for example in first if example.split == "test"}
    assert held_out(joined, seed=seed, sides=sides) == before - {*pair}


def test_more_ranges_in_other_videos_leave_a_videos_background_alone():
    def background(videos):
        random, examples = np.random.default_rng(0), []
        for video in range(videos):
            for start in (10, 50):
                clip = Clip(str(video), start, start + random.uniform(1, 2 + video))
                examples.append(Example(clip, "", ("ab"[start > 10],)))
        data = Dataset(examples=examples, seconds={str(video): 99 for video in range(videos)})
        return {e.clip for e in with_background(data, "idle").examples if e.labels == ("idle",)}

    assert len(background(5)) == 15
    assert background(5) == {clip for clip in background(9) if clip.video_id < "5"}


def test_one_recording_cannot_be_split():
    ranges = [Example(Clip("v", n, n + 1), "", ("ab"[n % 2],)) for n in range(20)]
    with pytest.raises(DataError, match="one video or group"):
        assign_splits(ranges, seed=0)


def test_groups_that_each_have_a_rare_class_still_give_a_test_set():
    common = clips("a", 12, lambda n: f"p{n % 3}")
    rare = [Example(Clip(f"r{n}"), "", (f"rare{n}",), group=f"p{n}") for n in range(3)]
    assert tally(assign_splits(common + rare, seed=0))["a", "test"] == 4


def test_the_users_split_stays_and_only_validation_is_added():
    person = lambda n: f"p{n}"  # noqa: E731
    given = clips("a", 20, person, "train") + clips("a", 4, lambda n: f"p{18 + n}", "test")
    result = assign_splits(given, seed=0, validation=True)
    assert result[20:] == given[20:]
    assert {example.split for example in result[:20]} == {"train", "val"}
    assert tally(result)["a", "val"] <= 6
    assert unrelated_to(result[:20], result[20:]) == given[22:]


def test_the_seed_decides_and_the_order_of_rows_does_not():
    examples = clips("a", 20) + clips("b", 20)
    assert assign_splits(examples, seed=1) == assign_splits(examples[::-1], seed=1)[::-1]
    assert assign_splits(examples, seed=1) != assign_splits(examples, seed=2)


def test_folds_share_each_class_evenly():
    examples = clips("a", 30, lambda n: f"g{n // 2}") + clips("b", 6)
    folds = grouped_folds(examples, 3, seed=0)
    assert sorted(Counter(folds[:30]).values()) == [10, 10, 10]
    assert sorted(Counter(folds[30:]).values()) == [2, 2, 2]


@given(
    st.lists(
        st.builds(
            Example,
            clip=st.builds(Clip, st.integers(0, 60).map(str)),
            name=st.just(""),
            labels=st.sets(st.sampled_from("abc"), max_size=2).map(sorted).map(tuple),
            group=st.none() | st.integers(0, 20).map(str),
        ),
        min_size=20,
        max_size=60,
    ),
    st.integers(0, 99),
)
def test_no_group_or_video_is_ever_on_two_sides(examples, seed):
    try:
        splits = [example.split for example in assign_splits(examples, seed=seed)]
    except DataError:
        assume(False)
    assert {"train", "test"} <= set(splits) <= {"train", "val", "test"}
    sides = defaultdict(set)
    for example, *side in zip(examples, splits, grouped_folds(examples, 3, seed=seed), strict=True):
        sides["video", example.clip.video_id].add(tuple(side))
        if example.group:
            sides["group", example.group].add(tuple(side))
    assert all(len(found) == 1 for found in sides.values())
