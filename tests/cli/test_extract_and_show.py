import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from kinesight.settings import Settings
from kinesight.video import inspect_video


@pytest.fixture(scope="module")
def walk(data):
    return data / "weizmann" / "walk" / "daria_walk.avi"


def test_videos_become_npz_files_and_bad_ones_are_named(kinesight, data, walk, tmp_path):
    namesake = tmp_path / walk.name
    shutil.copy(data / "videos" / "rot90_phone.mov", namesake)
    bad = [tmp_path / "absent.mp4", data / "videos" / "audio_only.mp4"]
    out = tmp_path / "out"
    lines = kinesight("extract", walk, *bad, namesake, "--out", out, "--json", status=1).lines
    assert [line["video"] for line in lines if "error" in line] == list(map(str, bad))
    files = {line["video"]: Path(line["file"]) for line in lines if "file" in line}
    assert sorted(out.iterdir()) == sorted(files.values())
    walking, still = np.load(files[str(walk)]), np.load(files[str(namesake)])
    assert all(key.startswith(("odf", "sdf", "idt")) for key in walking)
    assert walking["odf_detr-resnet-50"].shape == (8498,)
    assert walking["sdf_attention"].shape == walking["sdf_motion"].shape == (3892,)
    assert walking["idt_count"] >= len(walking["idt"]) > 100
    assert still["idt"].shape == (0, 426)


def test_a_second_run_needs_no_model_even_after_renaming(kinesight, walk, tmp_path):
    kinesight("extract", walk)
    shutil.copy(walk, tmp_path / "renamed.avi")
    done = kinesight("extract", tmp_path / "renamed.avi", cache_dir=tmp_path / "cache")
    assert ": 1. Left out: 0." in done.stdout
    assert not (tmp_path / "cache").exists()


def test_ranges_of_a_label_file(kinesight, walk, tmp_path):
    table = tmp_path / "labels.csv"
    table.write_text(f"path,label,start,end\n{walk},walk,0,2\n{walk},walk,2,2.05\n")
    lines = kinesight("extract", table, "--out", tmp_path, "--json").lines
    longer, instant = (np.load(line["file"]) for line in lines)
    assert 0 < longer["idt_seconds"].max() < 2
    assert instant["idt_count"] == 0
    assert instant["odf_detr-resnet-50"].any()


def test_a_model_out_of_reach_is_one_sentence(kinesight, walk, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    (tmp_path / "kernels").symlink_to(Settings().cache_dir / "kernels")  # Saves compiling them.
    done = kinesight("extract", walk, "--json", status=1, store_url=tmp_path, cache_dir=tmp_path)
    [line] = done.lines
    assert "could not be downloaded" in line["error"]["message"]


def test_show_writes_a_video_or_a_sheet(kinesight, walk, tmp_path):
    kinesight("show", walk, "--start", 1, "--end", 2, cwd=tmp_path)
    facts = inspect_video(tmp_path / "daria_walk-teachers.mp4")
    assert (facts.frames, facts.width, facts.height) == (15, 2 * 480, 2 * 384)

    kinesight("show", walk, "--out", tmp_path / "sheet.png")
    sheet = cv2.imread(tmp_path / "sheet.png")
    assert sheet.shape == (3 * 384, 4 * 480, 3)
    person_green = (sheet == (120, 230, 70)).all(axis=2)
    assert all(row.sum() > 500 for row in np.split(person_green[:, :480], 3))


def test_show_refuses_what_cannot_work(kinesight, data, tmp_path):
    video = Path(shutil.copy(data / "videos" / "h264_10bit.mp4", tmp_path))
    content = video.read_bytes()
    assert "overwrite" in kinesight("show", video, "--out", video, status=2).stderr
    assert "lasts 1.00 s" in kinesight("show", video, "--start", 5, status=2).stderr
    assert ".png" in kinesight("show", video, "--out", "a.gif", status=2).stderr
    assert video.read_bytes() == content
