import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from kinesight_worker.trajectories import extract_trajectories


@pytest.fixture
def clips(data):
    return [next((data / "weizmann").rglob(f"daria_{name}.*")) for name in ("wave2", "jack", "run")]


def copy(source, target):
    target.parent.mkdir(exist_ok=True)
    return shutil.copy(source, target)


def test_equal_stems_never_overwrite_each_other(kinesight, clips, tmp_path):
    out = tmp_path / "out"
    names = ("a/clip.mp4", "b/clip.mp4", "b/clip-2.mp4")
    videos = [copy(clip, tmp_path / name) for clip, name in zip(clips, names, strict=True)]
    lines = kinesight("trajectories", *videos, "--out", out, "--json", threads=2).lines
    assert [Path(line["path"]).name for line in lines] == ["clip.npy", "clip-3.npy", "clip-2.npy"]
    for clip, line in zip(clips, lines, strict=True):
        rows = np.load(line["path"])
        assert rows.dtype == np.float32
        assert rows.shape == (line["trajectories"], 436)
        np.testing.assert_allclose(rows, extract_trajectories(clip), atol=1e-4)

    # A later run neither replaces another video's file nor writes the same rows twice.
    before = {path.name: path.read_bytes() for path in out.iterdir()}
    assert "clip-3.npy" in kinesight("trajectories", videos[1], "--out", out).stdout
    assert {path.name: path.read_bytes() for path in out.iterdir()} == before


def test_a_bad_video_is_named_and_the_rest_are_written(kinesight, tmp_path):
    bad, still, out = tmp_path / "notes.mp4", tmp_path / "still.v2", tmp_path / "out"
    bad.write_text("not a video")
    still.mkdir()
    for index in range(20):
        cv2.imwrite(still / f"{index:03}.png", np.eye(48, dtype=np.uint8) * 255)
    failed, written = kinesight("trajectories", bad, still, "--out", out, "--json", status=1).lines
    assert failed["error"]["code"] == "bad_video"
    assert "notes.mp4" in failed["error"]["message"]
    assert [path.name for path in out.iterdir()] == ["still.v2.npy"]
    assert np.load(written["path"]).shape == (0, 436)


def test_an_output_folder_that_is_a_file_is_wrong_usage(kinesight, tmp_path):
    taken = tmp_path / "taken"
    taken.write_text("mine")
    assert "output folder" in kinesight("trajectories", "a.mp4", "--out", taken, status=2).stderr
    assert taken.read_text() == "mine"
