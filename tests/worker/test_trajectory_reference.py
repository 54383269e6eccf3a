"""Trajectories against the reference program's output, and histograms against plain numpy."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight_worker.trajectories import PARTS, Motion, Tracker, extract_trajectories

BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "trajectories.py")


def test_mean_descriptors_correlate_with_the_reference(data):
    found = BENCHMARK["correlations"](*BENCHMARK["reference_clips"](data, 30))
    least = {"steps": 0.65, "hog": 0.95, "hof": 0.91, "mbh_x": 0.76, "mbh_y": 0.68}
    assert all(found[part] >= least[part] for part in least), found


def test_a_wave_gives_tracks_like_the_reference(data):
    reference = np.load(data / "idt-reference" / "daria_wave2.npy")
    rows = extract_trajectories(next((data / "weizmann").rglob("daria_wave2.*")))
    assert len(rows) == pytest.approx(len(reference), rel=0.4)
    assert rows[:, 1:3].mean(axis=0) == pytest.approx(reference[:, 1:3].mean(axis=0), abs=5)
    assert rows[:, 7:10].mean(axis=0) == pytest.approx(reference[:, 7:10].mean(axis=0), abs=0.06)
    assert rows[:, 5].mean() == pytest.approx(reference[:, 5].mean(), rel=0.2)
    for part in ("hog", "hof", "mbh_x", "mbh_y"):
        ours, theirs = rows[:, PARTS[part]].mean(axis=0), reference[:, PARTS[part]].mean(axis=0)
        assert np.linalg.norm(ours - theirs) < 0.2 * np.linalg.norm(theirs)


def gradients(image):
    padded = np.pad(image.astype(float), 1, mode="reflect")
    return padded[1:-1, 2:] - padded[1:-1, :-2], padded[2:, 1:-1] - padded[:-2, 1:-1]


def votes(x, y, *, still=None):
    length, eighths = np.hypot(x, y)[..., None], np.arctan2(y, x)[..., None] / (np.pi / 4)
    bins = length * np.maximum(0, 1 - np.abs((eighths - np.arange(8) + 4) % 8 - 4))
    return bins if still is None else np.dstack([bins * (length > still), length <= still])


def patch_histogram(bins, x, y):
    """Of the 32 x 32 patch round a point, snapped to 4 pixels and moved inside the frame."""
    left = np.clip(4 * round(x / 4) - 16, 0, bins.shape[1] // 4 * 4 - 32)
    top = np.clip(4 * round(y / 4) - 16, 0, bins.shape[0] // 4 * 4 - 32)
    cells = bins[top : top + 32, left : left + 32].reshape(2, 16, 2, 16, -1).sum(axis=(1, 3))
    cells = cells.transpose(1, 0, 2).ravel() + 0.05
    return np.sqrt(cells / cells.sum())


@given(st.integers(20, 45), st.integers(20, 45), st.integers(0, 99))
def test_histograms_match_the_definition(half_width, half_height, seed):
    random, size_wh = np.random.default_rng(seed), (2 * half_width, 2 * half_height)
    tracker, frames = Tracker(size_wh), []
    for _ in range(15):
        grey = random.integers(0, 256, size_wh[::-1], np.uint8)
        flow = random.normal(0.4, 0.6, (2, half_height, half_width)).astype(np.float32)
        tracker.advance(grey, Motion(flow, flow, np.eye(3, dtype=np.float32)))
        at_half_size = {
            "hof": votes(*flow, still=0.4),
            "mbh_x": votes(*gradients(flow[0] / 2)),
            "mbh_y": votes(*gradients(flow[1] / 2)),
        }
        enlarged = {part: bins.repeat(2, 0).repeat(2, 1) for part, bins in at_half_size.items()}
        frames.append(enlarged | {"hog": votes(*gradients(grey))})
    rows, paths = tracker.rows(), tracker.paths() * size_wh
    full_size = np.flatnonzero(rows[:, 6] == 1)
    for index in full_size[[0, len(full_size) // 2, -1]]:
        points = paths[index, :15] + 1e-3  # Seeds can lie on a tie, which goes up.
        for part in frames[0]:
            each = [patch_histogram(f[part], *p) for f, p in zip(frames, points, strict=True)]
            expected = np.reshape(each, (3, 5, -1)).mean(axis=1).ravel()
            np.testing.assert_allclose(rows[index, PARTS[part]], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("steps", "camera_step", "survives"),
    [
        pytest.param([2] * 15, 0, True, id="steady"),
        pytest.param([1.2, -1.2] * 7 + [0], 0, False, id="static"),
        pytest.param([10] * 15, 0, True, id="fast"),
        pytest.param([12] * 15, 0, False, id="wild"),
        pytest.param([0.5] * 14 + [19], 0, True, id="lunge"),
        pytest.param([0.5] * 14 + [21], 0, False, id="jump"),
        pytest.param([0.9] * 15, 3, False, id="camera"),
        pytest.param([1.1] * 15, 3, True, id="own motion under a pan"),
    ],
)
def test_the_rejection_rules(steps, camera_step, survives):
    grey = np.random.default_rng(0).integers(0, 256, (40, 300), np.uint8)
    camera = np.float32([[1, 0, camera_step], [0, 1, 0], [0, 0, 1]])
    tracker = Tracker((300, 40))
    for step in steps:
        own = np.zeros((2, 20, 150), np.float32)
        own[0] = step
        tracker.advance(grey, Motion(own + camera[:2, 2, None, None], own, camera))
    assert bool(tracker.count) == survives
