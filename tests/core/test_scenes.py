import hashlib
from dataclasses import replace

import cv2
import numpy as np
import pytest

from kinesight.clips import Clip, Example
from kinesight.datasets.labels import read_labels
from kinesight.datasets.scenes import group_by_scene
from kinesight.datasets.similarity import similar_pairs
from kinesight.datasets.splits import assign_splits
from kinesight.video import open_video


class Collection:
    """Real clips with their true groups hidden."""

    def __init__(self, rows):
        self.truth = [row.group for row in rows]
        self.named, self.jpegs = [], {}
        for row in rows:
            clip = Clip(hashlib.sha256(row.path.name.encode()).hexdigest())
            with open_video(row.path) as video:
                [frame] = video.at_ticks([2])
                self.jpegs[clip] = cv2.imencode(".jpg", frame.rgb((192, 144))[..., ::-1])[
                    1
                ].tobytes()
            self.named.append(Example(clip, f"{row.labels[0]}/{row.path.name}", row.labels))
        self.nameless = [replace(example, name="") for example in self.named]

    def grouped(self, examples):
        return group_by_scene(examples, self.jpegs.__getitem__)

    def leak(self, examples):
        """The share of test clips with a true sibling in training."""
        leaked = []
        for seed in range(10):
            sides = list(zip(assign_splits(examples, seed=seed), self.truth, strict=True))
            trained = {group for example, group in sides if example.split != "test"}
            leaked += [group in trained for example, group in sides if example.split == "test"]
        return np.mean(leaked)


@pytest.fixture(scope="module")
def weizmann(data):
    return Collection(read_labels(data / "weizmann" / "split.csv").rows)


def test_siblings_stay_together_on_real_clips(data):
    rows = read_labels(data / "hmdb10" / "split1.csv").rows
    clips = Collection([row for row in rows if row.labels[0] in ("catch", "dribble")])
    assert clips.leak(clips.nameless) > 0.9
    assert clips.leak(clips.grouped(clips.nameless).examples) < 0.45
    assert clips.leak(clips.grouped(clips.named).examples) < 0.05


def test_one_fixed_camera_still_gets_a_split_and_is_told_so(weizmann):
    groups = weizmann.grouped(weizmann.nameless)
    tested = [e.labels for e in assign_splits(groups.examples, seed=0) if e.split == "test"]
    assert len(set(tested)) == 10
    assert len(tested) <= 36
    assert "All clips share a scene" in groups.summary


def test_a_reencoded_copy_joins_its_original_even_under_one_camera(weizmann):
    few = weizmann.nameless[6:]
    picture = cv2.imdecode(np.frombuffer(weizmann.jpegs[few[0].clip], np.uint8), cv2.IMREAD_COLOR)
    copy = replace(few[0], clip=Clip("copy"))
    weizmann.jpegs[copy.clip] = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 60])[1]
    groups = [example.group for example in weizmann.grouped([*few, copy]).examples]
    assert groups[-1] == groups[0] != groups[1]


def test_people_who_each_appear_in_every_room_still_get_a_split():
    rooms = (
        np.random.default_rng(0)
        .integers(0, 255, (3, 6, 8, 3), np.uint8)
        .repeat(20, 1)
        .repeat(20, 2)
    )
    examples, jpegs = [], {}
    for person in range(9):
        for action, label in enumerate(["sit", "run", "eat"]):
            picture = rooms[(person + action) % 3].copy()
            picture[40:80, 15 * person : 15 * person + 15] = 255
            examples.append(Example(Clip(f"{person}{label}"), f"p{person}_{label}.mp4", (label,)))
            jpegs[examples[-1].clip] = cv2.imencode(".jpg", picture)[1].tobytes()
    result = assign_splits(group_by_scene(examples, jpegs.__getitem__).examples, seed=0)
    assert len({(example.name[:2], example.split) for example in result}) == 9
    assert sum(example.split == "test" for example in result) in (3, 6, 9)


@pytest.mark.parametrize("seed", range(5))
def test_new_clips_under_one_camera_leave_the_test_set_whole(weizmann, seed):
    first = [e for n, e in enumerate(weizmann.nameless) if n % 18 != seed]
    divided = assign_splits(weizmann.grouped(first).examples, seed=seed)
    sides = {example.clip.video_id: example.split for example in divided}
    regrouped = group_by_scene(weizmann.nameless, weizmann.jpegs.__getitem__, sides).examples
    later = {e.clip for e in assign_splits(regrouped, seed=seed, sides=sides) if e.split == "test"}
    assert {example.clip for example in divided if example.split == "test"} <= later


def test_the_same_empty_room_does_not_join_a_test_recording_to_a_trained_one(weizmann):
    ranges = [Example(Clip(id, n, n + 1), "", ("idle",)) for id in "abcdefghijkl" for n in (0, 5)]
    sides = dict.fromkeys("abcdefghijkl", "train") | {"b": "test"}
    empty_room = next(iter(weizmann.jpegs.values()))
    grouped = group_by_scene(ranges, lambda clip: empty_room, sides).examples
    assert [e.clip.video_id for e in grouped if e.group == grouped[2].group] == ["b", "b"]


def test_given_groups_and_test_clips_are_left_alone(weizmann):
    given = [replace(weizmann.named[0], group="scene-1"), replace(weizmann.named[1], split="test")]
    result = weizmann.grouped([*given, weizmann.named[2]]).examples
    assert (result[:2], result[2].group) == (given, "scene-2")


def test_twins_are_found_among_more_clips_than_are_compared_at_once():
    random = np.random.default_rng(0)
    vectors = np.tile(random.normal(size=(2500, 64)), (2, 1)) + random.normal(0, 0.2, (5000, 64))
    pairs, similarity = similar_pairs(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))
    assert np.sum(np.ptp(pairs[similarity > 0.85], axis=1) == 2500) > 2480
