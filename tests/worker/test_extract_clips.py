"""Extraction in local processes, of files and of uploads, in good times and under faults."""

import errno
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import PosixPath

import av
import psutil
import pytest

from kinesight.clips import Clip
from kinesight.errors import UnavailableError, UsageError
from kinesight.features import Features
from kinesight.jobs.crashes import CrashError
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.specs.teachers import OnnxSaliency
from kinesight.storage.catalogue import Catalogue, StoredVideo
from kinesight.store import Store
from kinesight.video import video_id
from kinesight_workflows.executors import local
from kinesight_workflows.extract import extract_clips
from kinesight_workflows.extraction import in_processes
from kinesight_workflows.loaded_models import machine_faults

from .test_pipeline import PRESET, SETTINGS, extracted, stored, write_square

TWO = Settings(threads=2)


@pytest.fixture
def features(tmp_path):
    return Features(Store(tmp_path / "store"), PRESET)


def children():
    return [each for each in psutil.Process().children() if "-P" in each.cmdline()]


def upload(features, path):
    size = {"bytes": path.stat().st_size, "width": 1, "height": 1, "seconds": 1}
    video = StoredVideo(id=video_id(path), name=path.name, uploaded=datetime.now(UTC), **size)
    with path.open("rb") as content:
        Catalogue(features.store).add(video, content)
    return Clip(video.id)


class FatalPath(PosixPath):
    """Kills the process that receives it, as the kernel does when memory runs out."""

    def __reduce__(self):
        return signal.raise_signal, (signal.SIGKILL,)


def test_what_fails_is_named_with_its_true_cause_and_the_rest_goes_on(features, tmp_path):
    good, text = write_square(tmp_path / "good.avi", 1), tmp_path / "text.mp4"
    text.write_text("no video")
    damaged = write_square(tmp_path / "damaged.avi", 22)
    content = bytearray(damaged.read_bytes())
    with av.open(damaged) as container:
        packet = list(container.demux())[100]
    content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    damaged.write_bytes(content)
    sources = {
        Clip("fatal"): FatalPath("fatal.mp4"),
        Clip(video_id(text)): text,
        Clip(video_id(damaged), 3, 4): damaged,
        Clip(video_id(damaged), 21, 22): damaged,
        Clip(video_id(good)): good,
    }
    steps = []
    failures = extract_clips(sources, features, TWO, steps.append).failures
    codes = [failures[clip].code if clip in failures else None for clip in sources]
    assert codes == ["crashed", "bad_video", "bad_video", None, None]
    assert "lack of memory" in str(failures[Clip("fatal")])
    assert all(sources[clip].name in str(error) for clip, error in failures.items())
    assert [features.has(clip) for clip in sources] == [False] * 3 + [True] * 2
    fractions = [step.fraction for step in steps]
    assert (fractions, fractions[0], fractions[-1]) == (sorted(fractions), 0, 1)
    assert not children()

    # Had it started a process for this stored clip, the path would have killed it.
    assert not extract_clips({Clip(video_id(good)): FatalPath("a")}, features, TWO).failures


def test_a_machine_on_which_every_video_crashes_ends_the_run(features):
    sources = {Clip(name): FatalPath(name) for name in "abcdefgh"}
    with pytest.raises(CrashError, match="lack of memory"):
        extract_clips(sources, features, SETTINGS)


def test_a_killed_extractor_is_tried_again(features, tmp_path):
    video, killed = write_square(tmp_path / "a.avi", 22, rate=15), []

    def kill_once(progress):
        if progress.fraction and not killed:
            killed.extend(children())
            killed[0].kill()

    assert not extract_clips({Clip(video_id(video)): video}, features, SETTINGS, kill_once).failures
    assert killed
    assert features.has(Clip(video_id(video)))


def test_processes_share_a_long_upload_and_store_the_same(features, tmp_path, monkeypatch):
    video = write_square(tmp_path / "a.avi", 35, rate=15)
    _, *clips = extracted(video, tmp_path / "alone", (), (19, 21), (29.5, 31))
    upload(features, video)
    monkeypatch.setattr(in_processes, "_SECONDS_ALONE", 0)
    seen = set()
    done = extract_clips(dict.fromkeys(clips), features, TWO, lambda _: seen.update(children()))
    assert (done.failures, len(seen)) == ({}, 2)
    assert stored(tmp_path / "store") == stored(tmp_path / "alone")
    assert done.cost > 0


def test_a_video_deleted_meanwhile_is_that_clips_failure(features, tmp_path):
    in_hand, waiting, kept = (
        upload(features, write_square(tmp_path / f"{seconds}.avi", seconds, rate=15))
        for seconds in (12, 2, 1)
    )

    def delete(progress):
        if 0 < progress.fraction < 1 / 3:
            for clip in (in_hand, waiting):
                Catalogue(features.store).delete(clip.video_id)

    done = extract_clips(dict.fromkeys([in_hand, waiting, kept]), features, SETTINGS, delete)
    assert {clip: error.code for clip, error in done.failures.items()} == {
        in_hand: "not_found",
        waiting: "not_found",
    }
    assert {key.split("/")[1] for key in features.store.keys("features")} == {kept.video_id}


def test_a_script_with_no_main_guard_runs_once_and_its_settings_are_used(tmp_path):
    write_square(tmp_path / "a.avi", 1)
    (tmp_path / "preset.json").write_text(PRESET.model_dump_json())
    script = """
from pathlib import Path
from kinesight.clips import Clip
from kinesight.features import Features
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.store import Store
from kinesight_workflows.extract import extract_clips
print("began")
features = Features(Store("store"), Preset.model_validate_json(Path("preset.json").read_text()))
done = extract_clips({Clip("a"): Path("a.avi")}, features, Settings(max_video_seconds=0.5))
print(done.failures[Clip("a")].code, done.cost)
"""
    (tmp_path / "script.py").write_text(script)
    for argument in ("script.py", "-"):
        command = [sys.executable, argument]
        done = subprocess.run(command, input=script, cwd=tmp_path, capture_output=True, text=True)
        assert (done.stdout, done.stderr) == ("began\nover_limit None\n", "")


def test_a_fault_that_is_not_the_videos_ends_the_run(features, tmp_path):
    video = write_square(tmp_path / "a.avi", 1)
    sources = {Clip(video_id(video)): video}
    preset = Preset(teachers=(OnnxSaliency(path=tmp_path / "gone.onnx", sha256="0"),))
    with pytest.raises(UsageError, match=r"gone\.onnx"):
        extract_clips(sources, Features(features.store, preset), SETTINGS)
    assert not children()


def test_a_full_disk_is_a_fault_to_wait_out():
    with pytest.raises(UnavailableError, match=r"disk is full.*/cache/a"), machine_faults():
        raise OSError(errno.ENOSPC, "No space left on device", "/cache/a")


def test_many_threads_start_no_more_processes_than_memory_holds(monkeypatch):
    many = Settings(threads=10_000, device="cpu")
    monkeypatch.setattr(local, "memory_limit_bytes", lambda: float("inf"))
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    assert gigabytes / 3 < local.process_count(many) < gigabytes
    monkeypatch.setattr(local, "memory_limit_bytes", lambda: 2 * 2**30)
    assert local.process_count(many) == 1
