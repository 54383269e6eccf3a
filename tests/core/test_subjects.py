"""The tracker with no detector, on drawn blocks whose places are known, and the rules of zones."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.errors import LimitError, UsageError
from kinesight.settings import Settings
from kinesight.subjects.boxes import pairs_by_cost
from kinesight.subjects.paths import Paths
from kinesight.subjects.tracker import MAX_SUBJECTS, Sighting, Tracked, Tracker
from kinesight.subjects.views import box_at
from kinesight.timeline.scope import Scope, parse_zones
from kinesight.video import open_video

WIDTH, HEIGHT, SIDE = 480, 270, 24


def texture(seed, height, width):
    noise = np.random.default_rng(seed).integers(0, 80, (height // 4, width // 4), np.uint8)
    return np.dstack([cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)] * 3)


def followed(ticks, places, light=lambda tick: 1):
    """Each subject's boxes in pixels. `places` gives each block's corner at a tick, or None."""

    def pictures():
        scene, random = texture(0, HEIGHT, WIDTH + 2 * SIDE) // 2 + 60, np.random.default_rng(0)
        for tick in range(ticks):
            picture = scene.copy()
            for number, place in enumerate(places):
                if corner := place(tick):
                    block = texture(number + 1, SIDE, SIDE) + np.uint8(
                        [170, 140, 20 + number % 2 * 150]
                    )
                    picture[corner[1] :, corner[0] + SIDE :][:SIDE, :SIDE] = block
            shown = (picture[:, SIDE:-SIDE] * light(tick)).astype(np.uint8)
            yield shown + random.integers(0, 4, (HEIGHT, WIDTH, 1), np.uint8)

    tracker, paths = Tracker(None, "blocks.mp4"), Paths((WIDTH, HEIGHT))
    with open_video(pictures(), settings=Settings(frame_rate=15)) as video:
        settled = [each for frame in video.at_ticks(range(ticks)) for each in tracker.add(frame)]
    assert len(settled + tracker.finish()) == ticks
    for tick, tracked in enumerate(settled + tracker.finish()):
        paths.add(tick, tracked)
    return [np.array(rows) * [1, *(WIDTH, HEIGHT) * 2] for rows in paths.finish()[0].values()]


def middle(rows, tick):
    return np.reshape(box_at(rows, tick / 15), (2, 2)).mean(axis=0) - SIDE / 2


def test_one_that_stops_is_kept_through_a_change_of_light_and_one_that_leaves_is_not():
    def stopping(tick):
        return min(-SIDE + 4 * tick, 150), 60

    def leaving(tick):
        return (x, 180) if (x := -SIDE + 8 * (tick - 20)) in range(-SIDE, WIDTH) else None

    stays, goes = followed(300, [stopping, leaving], lambda tick: 1 if tick < 150 else 0.8)
    assert stays[-1, 0] == pytest.approx(299 / 15, abs=0.01)
    assert middle(stays, 290) == pytest.approx((150, 60), abs=5)
    assert middle(goes, 50) == pytest.approx(leaving(50), abs=8)
    assert goes[-1, 0] == pytest.approx(82 / 15, abs=0.4)
    assert np.diff(stays[:, 0]).max() <= 0.5


def test_two_that_pass_each_other_keep_their_numbers():
    def rightwards(tick):
        return -SIDE + 5 * tick, 100

    def leftwards(tick):
        return WIDTH - 5 * tick, 116

    first, second = sorted(followed(90, [rightwards, leftwards]), key=lambda rows: rows[0, 1])
    for tick in (20, 85):
        assert middle(first, tick) == pytest.approx(rightwards(tick), abs=8)
        assert middle(second, tick) == pytest.approx(leftwards(tick), abs=8)


def test_more_subjects_than_the_limit_are_refused_and_not_left_out():
    def block(number):
        return lambda tick: (tick > 1) and (number % 8 * 56 + tick, number // 8 * 50 + 10)

    with pytest.raises(LimitError, match=rf"blocks.mp4 shows 32 .* limit of {MAX_SUBJECTS}"):
        followed(25, list(map(block, range(32))))


def test_a_broken_track_is_mended_and_a_distant_one_is_another_subject():
    paths = Paths((WIDTH, HEIGHT))
    for tick in range(90):
        box = (0.1 + tick / 300, 0.2, 0.15 + tick / 300, 0.5)
        seen = {4: box} if tick < 30 else {} if tick < 40 else {9: box, 7: (0.8, 0.6, 0.85, 0.9)}
        paths.add(tick, Tracked(None, {id: Sighting(each, 80, False) for id, each in seen.items()}))
    boxes, shares = paths.finish()
    assert {id: share[0] for id, share in shares.items()} == {4: 1, 9: 1, 7: 2}
    assert box_at(boxes[1], 35 / 15)[0] == pytest.approx(0.1 + 35 / 300, abs=1e-3)


@given(st.integers(0, 6), st.integers(0, 6), st.integers(0, 1000))
def test_pairs_are_distinct_and_cheap_and_no_cheap_pair_is_left_over(rows, columns, seed):
    costs = np.random.default_rng(seed).random((rows, columns))
    pairs = pairs_by_cost(costs, 0.5)
    assert len(set(pairs.values())) == len(pairs)
    assert all(costs[pair] <= 0.5 for pair in pairs.items())
    assert (np.delete(np.delete(costs, [*pairs], 0), [*pairs.values()], 1) > 0.5).all()


def test_a_subject_is_in_the_zones_of_its_middle_and_of_its_feet():
    typed = ["floor = 0,0.8 1,0.8 1,1 0,1", "bed=0,0.3,0.4,0.3,0.4,0.6,0,0.6"]
    scope = Scope.of(" Dog", parse_zones(typed))
    assert scope.subjects == "dog"
    assert scope.zones_of((0.1, 0.1, 0.2, 0.9)) == ("floor", "bed")
    assert scope.zones_of((0.6, 0.1, 0.7, 0.9)) == ("floor",)
    assert scope.zones_of((0.6, 0.1, 0.7, 0.7)) == ()


@pytest.mark.parametrize(
    ("subjects", "zones", "cause"),
    [
        ("mouse deer", [], "does not know 'mouse deer'.*motion"),
        (False, ["bed=10,40,600,40,600,300"], "fractions.*not pixels"),
        (False, ["bed=0.1,0.4,0.6,0.4"], "3 to 100 corners"),
        (False, ["bed=0.1,0.4,0.6"], "is written bed="),
        (False, ["bed=0,0,0.5,0.5,1,1"], "no area"),
        (False, ["bed=0,0,1,0,nan,1"], "from 0 to 1"),
        (False, ["0,0,1,0,1,1"], "needs a name"),
        (False, ["a=0,0,1,0,1,1"] * 2, "Two zones are named 'a'"),
    ],
)
def test_a_wrong_scope_is_refused_with_its_cause(subjects, zones, cause):
    with pytest.raises(UsageError, match=cause):
        Scope.of(subjects, parse_zones(zones))
