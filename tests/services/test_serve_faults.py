"""`kinesight serve` on a folder, killed, stopped and out of space."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from kinesight.clips import Clip
from kinesight.errors import UnavailableError
from kinesight.features import Features
from kinesight.jobs.records import Jobs
from kinesight.presets import Preset
from kinesight.settings import Settings
from kinesight.specs.backbones import RESNET18
from kinesight.store import Store
from kinesight.video import video_id
from kinesight_workflows.extract import extract_clips

from .stack import until


def worker_that_began(server, id):
    return int(until(lambda: re.search(rf"pid=(\d+) video={id} job=\w+ began", server.log))[1])


def is_running(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return "zombie" not in Path(f"/proc/{pid}/status").read_text()
    return False


def test_a_killed_server_finishes_its_jobs_when_started_again(
    start_server, new_video, assert_undisturbed, tmp_path
):
    server = start_server(task_seconds=0.01)
    ids = [server.upload(new_video(length)) for length in ("long", "short", "short")]
    worker = worker_that_began(server, ids[0])
    server.popen.kill()
    until(lambda: not is_running(worker))
    for index in (tmp_path / "index").glob("*.sqlite*"):
        index.write_bytes(b"The index is disposable." * 100)

    server.start()
    for id in ids:
        assert_undisturbed(server.ready(), id)
    assert re.search(rf"video={ids[0]} job=\w+ paused", server.log)
    listed = server.http.get("/v1/videos?status=done").json()["items"]
    assert [video["id"] for video in listed] == ids[::-1]

    # A stop on purpose gives the job back, and costs it no try.
    id = server.upload(new_video("long"))
    worker = worker_that_began(server, id)
    server.popen.terminate()
    assert server.popen.wait(60) == 0
    assert not is_running(worker)
    assert Store(tmp_path / "store").keys("claims") == []
    assert len(Store(tmp_path / "store").keys("pending")) == 1


def test_a_worker_that_hangs_is_ended_and_its_job_given_up(start_server, new_video):
    server = start_server(stall_seconds=0.01, stale_seconds=1)
    video = server.ended(server.upload(new_video("long")))
    assert (video["status"], video["error"]["code"]) == ("failed", "crashed")


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    mount = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m", "tmpfs", disk], check=False)
    if mount.returncode:
        pytest.skip("a small disk can be mounted only by root")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk_loses_no_job(small_disk, start_server, new_video, assert_undisturbed):
    server = start_server(folder=small_disk.parent, store_url=small_disk / "store")
    ids = [server.upload(new_video(length)) for length in ("long", "short")]
    worker_that_began(server, ids[0])
    with (small_disk / "ballast").open("wb", buffering=0) as ballast:

        def stays_full():
            with suppress(OSError):
                while True:
                    ballast.write(os.urandom(4096))
            return "has to wait" in server.log

        until(stays_full)
    # What little is freed as claims are given up is less than this video needs.
    refused = server.post(new_video("long"))
    assert refused.status_code == 503
    assert "No space left" in refused.json()["error"]["message"]
    assert server.status(ids[0]) in ("queued", "running")

    (small_disk / "ballast").unlink()
    for id in ids:
        assert_undisturbed(server, id)
    assert len(server.http.get("/v1/videos").json()["items"]) == 2


def test_a_full_cache_is_not_blamed_on_the_video(small_disk, new_video, tmp_path):
    video, preset = new_video(), Preset(backbone=RESNET18, teachers=())
    features = Features(Store(tmp_path / "store"), preset)
    with pytest.raises(UnavailableError, match=r"to the cache.*No space left"):
        extract_clips({Clip(video_id(video)): video}, features, Settings(cache_dir=small_disk))


def test_a_worker_killed_for_memory_is_not_blamed_on_the_video(start_server, new_video):
    server = start_server(stale_seconds=1000)
    id, killed = server.upload(new_video("long")), set()
    while len(killed) < 3:
        began = rf"pid=(\d+) video={id} job=\w+ began"
        [pid] = until(lambda began=began: set(re.findall(began, server.log)) - killed, every=0.01)
        os.kill(int(pid), signal.SIGKILL)
        killed.add(pid)
    error = server.ended(id)["error"]
    assert (error["code"], "lack of memory" in error["message"]) == ("crashed", True)


def test_a_cancelled_job_stops_and_starts_again_when_asked_for(
    start_server, new_video, assert_undisturbed, tmp_path
):
    server, store = start_server(), Store(tmp_path / "store")
    running, queued = (server.upload(new_video(length)) for length in ("long", "short"))
    worker_that_began(server, running)
    paths = {id: f"/v1/jobs/{Jobs(store).of_video(id)[0].id}" for id in (queued, running)}
    for id, path in paths.items():
        assert server.http.delete(path).json()["status"] == server.status(id) == "cancelled"
    until(lambda: re.search(rf"video={running} job=\w+ stopped", server.log))
    until(lambda: not store.keys("claims"))
    assert (store.keys("pending"), store.keys(f"features/{queued}")) == ([], [])
    assert len(server.http.get("/v1/videos?status=cancelled").json()["items"]) == 2

    # Reports that a power cut has damaged are cleared away.
    for number, content in enumerate((b"", b'{"kind": "ext')):
        store.put(f"reports/{paths[queued].rpartition('/')[2]}.{number}", content)
    until(lambda: not store.keys("reports"))

    assert server.http.get(f"/v1/videos/{running}/descriptors").status_code == 202
    assert_undisturbed(server, running)
    assert server.http.delete(paths[running]).json()["status"] == "done"
    assert server.http.delete(f"/v1/jobs/{queued}-{'0' * 12}").status_code == 404
