"""`kinesight serve` on a folder, killed, stopped and out of space."""

import os
import re
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from kinesight.store import Store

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
