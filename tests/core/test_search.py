import os
import shutil

import numpy as np
import pytest

from kinesight.clips import Clip
from kinesight.features import Facts, Features, feature_key
from kinesight.presets import Preset
from kinesight.search import SearchIndex, matches, stored_vector
from kinesight.search.uncertainty import margin
from kinesight.search.vectors import motion_vector
from kinesight.storage.maintenance import prune
from kinesight.store import Store


def moving_square(velocity, *, left=10):
    steps = np.zeros((1, 6, 48, 64, 3), np.float16)
    steps[:, :, 10:30, left : left + 10, :2] = velocity
    return steps


def test_motion_ignores_place_and_mirroring():
    walking = motion_vector(moving_square((0.2, 0)))
    assert walking @ motion_vector(moving_square((-0.2, 0), left=40)) > 0.999
    assert walking @ motion_vector(moving_square((0, 0.2))) < 0.1
    assert not motion_vector(moving_square((0, 0))).any()


def test_margins():
    assert margin(np.array([0.1, 0.5, 0.4]), None) == pytest.approx(0.1)
    assert margin(np.array([0.9, 0.9, 0.25]), (0.5, 0.5, 0.3)) == pytest.approx(0.05)


@pytest.fixture
def features(tmp_path):
    return Features(Store(tmp_path / "store"), Preset())


def store_clip(features, letter, look, ticks=range(30)):
    id, preset = letter * 64, features.preset
    features.put_facts(id, Facts(64, 48, 2.0))
    features.store.put_arrays(
        feature_key(id, preset.backbone, ticks), {"frames": np.float32([look])}
    )
    steps = {"steps": moving_square((0.2, 0))}
    features.store.put_arrays(feature_key(id, preset.motion, ticks), steps)
    # As if long ago, so that the index has only the changed time to go by.
    os.utime(features.store.folder / "features" / id, (1, 1 + len(ticks)))


def found(index, **options):
    ranked = matches(index, np.array([2.0, 0]), "look", **options)
    return [(m.clip.video_id[0], m.clip.start, m.clip.end, round(m.score, 2)) for m in ranked]


def test_the_index_follows_the_store_across_restarts(features, tmp_path):
    def after_restart():
        index = SearchIndex(features, tmp_path / "index")
        index.resynchronise()
        return found(index)

    assert after_restart() == []
    store_clip(features, "a", [3, 4])
    store_clip(features, "b", [0, 1])
    assert after_restart() == [("a", None, None, 0.6), ("b", None, None, 0)]
    store_clip(features, "b", [4, 3], range(15, 30))
    features.store.delete_below(f"features/{'a' * 64}")
    expected = [("b", 1, 2, 0.8), ("b", None, None, 0)]
    assert after_restart() == expected
    [file] = (tmp_path / "index").iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert after_restart() == expected
    shutil.rmtree(tmp_path / "index")
    assert after_restart() == expected


def test_a_clip_of_the_first_release_is_found_and_kept_until_it_is_extracted_again(
    features, tmp_path
):
    def state():
        pruned = prune(features.store, keep_models=1, dry_run=False).stale_features.objects
        (index := SearchIndex(features, tmp_path)).resynchronise()
        return pruned, found(index), stored_vector(features, Clip("a" * 64), "look").tolist()

    store_clip(features.earlier, "a", [0, 1])
    assert state() == (0, [("a", None, None, 0)], [0, 1])
    store_clip(features, "a", [1, 0])
    os.utime(features.store.folder / "features" / ("a" * 64), (1, 1000))
    assert state() == (2, [("a", None, None, 1)], [1, 0])


def test_an_unchanged_store_is_not_read_again(features, tmp_path):
    store_clip(features, "a", [1, 0])
    backlogs = []
    for _ in range(2):
        SearchIndex(features, tmp_path).resynchronise(backlogs.append)
    assert backlogs == [1]


def test_a_touched_video_is_found_at_once_and_a_clip_is_not_its_own_match(features, tmp_path):
    index = SearchIndex(features, tmp_path)
    for ticks in (range(30), range(15), range(15, 30)):
        store_clip(features, "a", [1, 0], ticks)
    index.touch("a" * 64)
    assert found(index, apart_from=Clip("a" * 64, 0, 1.01)) == [("a", 1, 2, 1)]
