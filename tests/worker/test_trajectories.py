"""Trajectories of drawn scenes whose motion is known."""

import tracemalloc
from itertools import pairwise

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight_worker.trajectories import PARTS, FlowEstimator, Tracker
from kinesight_worker.trajectories.extract import track

SIZE_WH = (192, 144)


def texture(seed):
    noise = np.random.default_rng(seed).normal(size=(256, 256)).astype(np.float32)
    mixed = sum(sigma * cv2.GaussianBlur(noise, None, sigma) for sigma in (1.5, 3, 6))
    return np.clip(128 + 35 * mixed / mixed.std(), 20, 235)


WALL, FIGURE = texture(0), texture(1)


def moved(image, x, y, border=cv2.BORDER_REFLECT):
    return cv2.warpAffine(image, np.float32([[1, 0, x], [0, 1, y]]), SIZE_WH, borderMode=border)


def scene(time, velocity=(0, 0), pan=(0, 0), side=56, start=(68, 44)):
    """A textured square that moves over a wall, seen by a camera that shifts both."""
    offset = np.multiply(pan, time)
    place = start + np.multiply(velocity, time) + offset
    cover = moved(np.ones((side, side), np.float32), *place, cv2.BORDER_CONSTANT)
    return (moved(WALL, *offset) * (1 - cover) + moved(FIGURE, *place) * cover).round().astype("u1")


def rows_of(frames):
    return track(frames, SIZE_WH).rows()


def steps(rows):
    return rows[:, PARTS["steps"]].reshape(-1, 15, 2)


def swaying(count):
    return [scene(12 * np.sin(time / 5), (1, 0.5)) for time in range(count)]


def advanced(tracker, frames, **options):
    estimate = FlowEstimator(SIZE_WH)
    for before, after in pairwise(frames):
        tracker.advance(before, estimate(before, after), **options)
    return tracker


@given(st.floats(-9, 9), st.floats(-9, 9))
def test_a_pan_is_measured_and_taken_out(x, y):
    motion = FlowEstimator(SIZE_WH)(scene(0), scene(1, pan=(x, y)))
    assert np.median(motion.raw, axis=(1, 2)) == pytest.approx([x, y], abs=0.1)
    assert np.quantile(motion.compensated_magnitude(), 0.75) < 0.25


def test_the_camera_fit_recovers_a_homography():
    truth = np.array([[1.02, 0.015, -2], [-0.015, 1.02, 1], [6e-5, -4e-5, 1]])
    after = cv2.warpPerspective(scene(0), truth, SIZE_WH, borderMode=cv2.BORDER_REFLECT)
    camera = FlowEstimator(SIZE_WH)(scene(0), after).camera
    corners = np.float32([[[10, 10], [180, 10], [10, 134], [180, 134]]])
    expected = cv2.perspectiveTransform(corners, truth)
    assert cv2.perspectiveTransform(corners, camera) == pytest.approx(expected, abs=0.3)


def test_a_person_who_fills_the_frame_is_not_taken_for_the_camera():
    frames = [scene(time, (3, 0), side=140, start=(26, 2)) for time in (0, 1)]
    estimate = FlowEstimator(SIZE_WH)
    assert estimate(*frames).camera[0, 2] == pytest.approx(3, abs=0.5)
    motion = estimate(*frames, np.array([[24 / 192, 0, 170 / 192, 1]]))
    assert motion.compensated[:, 36, 48] == pytest.approx([3, 0], abs=0.3)


@pytest.mark.parametrize(
    ("velocity", "direction_bin"), [((2, 0), 0), ((1.5, 1.5), 1), ((0, 2), 2), ((-2, 0), 4)]
)
@pytest.mark.parametrize("pan", [(0, 0), (-1, 1)])
def test_tracks_follow_the_figure_and_not_the_camera(velocity, direction_bin, pan):
    tracker = track((scene(time, velocity, pan) for time in range(16)), SIZE_WH)
    rows, paths = tracker.rows(), tracker.paths() * SIZE_WH
    assert len(rows) == tracker.count > 100
    inside = (np.abs(paths[:, 0] - (96, 72)).max(axis=1) < 16) & (rows[:, 6] == 1)
    seen = np.add(velocity, pan)
    assert inside.sum() > 30
    drift = np.linalg.norm(paths[inside, 15] - paths[inside, 0] - 15 * seen, axis=1)
    assert np.median(drift) < 1.5
    assert drift.max() < 5
    assert np.abs(steps(rows[inside]).sum(axis=1) - velocity / np.hypot(*velocity)).max() < 0.1
    flow_bins = rows[inside, PARTS["hof"]].reshape(-1, 9).mean(axis=0)
    assert flow_bins.argmax() == direction_bin


def test_the_first_columns_describe_the_path():
    tracker = track(swaying(25), SIZE_WH)
    rows, paths = tracker.rows(), tracker.paths() * SIZE_WH
    assert rows.dtype == np.float32
    assert set(rows[:, 0]) == {15, 18, 21, 24}
    lengths = np.linalg.norm(np.diff(paths, axis=1), axis=2).sum(axis=1)
    np.testing.assert_allclose(rows[:, 1:3], paths.mean(axis=1), atol=1e-3)
    np.testing.assert_allclose(rows[:, 3:5], paths.std(axis=1), atol=1e-3)
    np.testing.assert_allclose(rows[:, 5], lengths, atol=1e-3)
    np.testing.assert_allclose(np.unique(rows[:, 6]), [1, 2**0.5, 2, 8**0.5, 4], atol=1e-3)
    np.testing.assert_allclose(rows[:, 7:9], paths.mean(axis=1) / SIZE_WH, atol=1e-3)
    np.testing.assert_allclose(rows[:, 9], (rows[:, 0] - 7.5) / 25, atol=1e-3)
    np.testing.assert_allclose(np.linalg.norm(steps(rows), axis=2).sum(axis=1), 1, atol=1e-3)


def noisy(time):
    grain = np.random.default_rng(time).normal(0, 3, SIZE_WH[::-1])
    return (scene(0) + grain).clip(0, 255).astype("u1")


@pytest.mark.parametrize(
    "draw",
    [
        pytest.param(lambda time: scene(0), id="still"),
        pytest.param(lambda time: np.zeros(SIZE_WH[::-1], "u1"), id="black"),
        pytest.param(noisy, id="grain"),
        pytest.param(lambda time: scene(0) + np.uint8(time % 2 * 15), id="flicker"),
        pytest.param(lambda time: scene(time, pan=(2, -1)), id="pan"),
        pytest.param(lambda time: scene(time % 2, (1.5, 0)), id="trembling"),
    ],
)
def test_a_scene_with_no_action_has_no_rows(draw):
    assert rows_of(draw(time) for time in range(20)).shape == (0, 436)


def test_fifteen_frames_are_too_few():
    assert rows_of(swaying(15)).shape == (0, 436)


def test_two_steps_a_frame_at_half_the_rate_describe_the_same_motion():
    frames = swaying(49)
    full = advanced(Tracker(SIZE_WH), frames).rows()
    half = advanced(Tracker(SIZE_WH), frames[::2], steps=2, flow_scale=0.5).rows()
    assert len(half) == pytest.approx(len(full), rel=0.25)
    assert half[:, 5].mean() == pytest.approx(full[:, 5].mean(), rel=0.1)
    for part in ("hog", "hof", "mbh_x", "mbh_y"):
        a, b = full[:, PARTS[part]].mean(axis=0), half[:, PARTS[part]].mean(axis=0)
        assert np.linalg.norm(a - b) < 0.1 * np.linalg.norm(a)


@pytest.fixture(scope="module")
def long_run():
    frames = swaying(90)
    return frames, advanced(Tracker(SIZE_WH), frames).rows()


def test_a_sample_is_seeded_and_even_over_time(long_run):
    frames, everything = long_run
    first, again, other = (
        advanced(Tracker(SIZE_WH, sample_limit=400, seed=seed), frames) for seed in (1, 1, 2)
    )
    rows = first.rows()
    assert first.count == len(everything) > 1000
    assert len(rows) == len(first.paths()) == 400
    assert np.array_equal(rows, again.rows())
    assert not np.array_equal(rows, other.rows())
    by_place = {r[:7].tobytes(): r for r in everything}
    np.testing.assert_allclose(rows, [by_place[r[:7].tobytes()] for r in rows], atol=1e-4)
    for time in (30, 50, 70):
        share = np.mean(everything[:, 0] <= time)
        assert np.mean(rows[:, 0] <= time) == pytest.approx(share, abs=0.07)


def test_reading_rows_midway_changes_nothing(long_run):
    frames, everything = long_run
    tracker = advanced(Tracker(SIZE_WH), frames[:40])
    assert len(tracker.rows())
    rows = advanced(tracker, frames[39:]).rows()
    np.testing.assert_allclose(rows, everything, atol=1e-4)


def test_memory_stays_flat_with_a_sample_limit(long_run):
    frames = long_run[0][:63]  # Two whole sways.
    tracemalloc.start()
    try:
        tracker, held = Tracker(SIZE_WH, sample_limit=100), []
        for _ in range(4):
            advanced(tracker, frames)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] < 1.2 * held[0]


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 20), st.integers(0, 99))
def test_any_size_and_any_pixels_give_finite_rows(width, height, steps_per_frame, seed):
    frames = np.random.default_rng(seed).integers(0, 256, (18, height, width), np.uint8)
    estimate, tracker = FlowEstimator((width, height)), Tracker((width, height))
    for before, after in pairwise(frames):
        motion = estimate(before, after)
        assert np.isfinite(motion.compensated_magnitude()).all()
        tracker.advance(before, motion, steps=steps_per_frame, flow_scale=1 / steps_per_frame)
    assert np.isfinite(tracker.rows()).all()
    assert ((tracker.paths() >= 0) & (tracker.paths() <= 1)).all()


def test_a_frame_of_another_size_is_refused():
    with pytest.raises(ValueError, match="144, 192"):
        FlowEstimator(SIZE_WH)(scene(0), scene(0)[:100])
