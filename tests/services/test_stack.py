"""The services of docker-compose.yml as real processes, in good times and under faults."""

import csv
import hashlib
import json
import os
import re
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
import redis
from playwright.sync_api import expect

from kinesight import Client
from kinesight.clips import Clip
from kinesight.errors import UnavailableError
from kinesight.features import Features
from kinesight.presets import preset_named
from kinesight.settings import Settings
from kinesight.storage.verification import verify
from kinesight.store import Store
from kinesight.video import inspect_video
from kinesight_workflows.extract import extract_clips

from .browsing import PHONE, chromium, fits_the_screen, press, signed_in, tab_to
from .stack import until


def workers_log(stack):
    return "".join(worker.log for worker in stack.workers)


def pids_that_began(stack, id):
    log = workers_log(stack)
    return [int(pid) for pid in re.findall(rf"pid=(\d+) video={id} job=\w+ began", log)]


def holder(stack, id):
    return until(
        lambda: next((w for w in stack.workers if f"video={id}" in w.log), None), every=0.01
    )


def keys_about(stack, id):
    return [key for key in stack.objects.keys("") if id in key]


def metric(stack, name):
    line = re.search(rf"^{re.escape(name)} (.+)$", stack.api.http.get("/metrics").text, re.M)
    return float(line[1]) if line else 0.0


def test_each_service_passes_its_health_check_and_the_predictor_needs_no_torch(stack, new_video):
    predictor = stack.front_end("predictor").ready()
    answer = predictor.post(new_video(), "/v1/predictions").json()
    assert answer["model"].startswith("kinetics400")
    id = stack.api.upload(new_video())
    stored = predictor.http.get(f"/v1/videos/{id}/predictions").json()
    assert stored["predictions"] == answer["predictions"]
    assert predictor.http.get("/v1/videos").status_code == 404
    assert "torch" not in Path(f"/proc/{predictor.popen.pid}/maps").read_text()
    for service in ("storage", "redis", "api", "predictor", "worker"):
        until(lambda service=service: stack.is_healthy(service))
    predictor.kill()
    assert not stack.is_healthy("predictor")


def test_the_watcher_leaves_its_cameras_events_and_clips_in_the_bucket(stack, new_video):
    until(lambda: stack.objects.exists("default-model.json"))
    (stack.folder / "cameras.toml").write_text(f'[[camera]]\nname = "hall"\nurl = "{new_video()}"')
    watcher = stack.watcher()
    assert watcher.popen.wait(300) == 0, watcher.log
    events = stack.api.http.get("/v1/events?camera=hall&kind=health").json()["items"]
    assert [each["event"] for each in events] == ["disconnected", "connected"]
    assert stack.api.http.get(f"/v1/events/{events[0]['id']}/clip").content[4:8] == b"ftyp"
    assert stack.api.http.get("/v1/cameras").json()["items"][0]["name"] == "hall"


def test_storage_and_redis_refuse_strangers(stack):
    assert httpx.get(f"http://127.0.0.1:{stack.ports['8333']}/kinesight/ready").status_code == 403
    with pytest.raises(redis.AuthenticationError):
        redis.Redis("127.0.0.1", stack.ports["6379"]).ping()


def test_every_awkward_file_gives_its_facts_through_upload(stack, data):
    with (data / "videos" / "facts.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    accepted = {}
    for row in rows:
        path = data / "videos" / row["file"]
        response = stack.api.post(path)
        if row["expected"] == "ok":
            assert response.status_code == 202, response.text
            accepted[response.json()["id"]] = row
        else:
            assert response.status_code == 422, row["file"]
            assert row["file"] in response.json()["error"]["message"]
            assert not keys_about(stack, hashlib.sha256(path.read_bytes()).hexdigest())
    assert len(accepted) == 29
    for id, row in accepted.items():
        video = stack.api.ended(id)
        assert video["status"] == "done", video
        assert (video["width"], video["height"]) == (int(row["width"]), int(row["height"])), video
        assert video["seconds"] == pytest.approx(float(row["seconds"]), abs=0.05), video


def test_the_whole_loop_by_keyboard_on_a_phone(stack, new_recording):
    def activate(role, name, key="Enter"):
        tab_to(page, page.get_by_role(role, name=name).first)
        assert fits_the_screen(page)
        press(page, key)

    def type_in(label, text):
        tab_to(page, page.get_by_label(label, exact=True))
        page.keyboard.type(f"{text}\n")

    def open_recording(video):
        activate("link", video.name)
        expect(page.get_by_role("heading", level=1)).to_have_text(video.name)

    def leave_recording():
        expect(page.get_by_text("Saved", exact=True)).to_be_visible()
        activate("checkbox", "Fully labelled", "Space")
        expect(page.get_by_text("Saved", exact=True)).to_be_hidden()
        activate("link", "Open loop")

    script = [("still", 4), ("slide", 2), ("hop", 2)] * 2
    videos, trainer = [new_recording(script, seed=seed) for seed in range(3)], stack.trainer()
    with chromium() as browser, signed_in(browser, stack.api, viewport=PHONE) as page:
        page.goto("/")
        activate("link", "Data sets")
        type_in("Name of a new data set", "loop")
        with page.expect_file_chooser() as chooser:
            activate("button", "Drop videos", "Space")
        chooser.value.set_files(videos)
        expect(page.locator(".card")).to_have_count(3)
        for video in videos:
            open_recording(video)
            for name in ("slide", "hop") if video is videos[0] else ():
                type_in("New class", name)
            press(page, "Escape")
            # The second class's key ends the first range and begins the next.
            for key, seconds in zip("122122", [4, 2, 2] * 2, strict=True):
                press(page, *["ArrowRight"] * seconds, key)
            leave_recording()
        expect(page.locator(".card").filter(has_text="4 ranges · fully labelled")).to_have_count(3)

        activate("checkbox", f"Select {videos[0].name}", "Space")
        tab_to(page, page.get_by_label("Setting of the selected videos"))
        press(page, "ArrowDown", "ArrowDown", "Tab", "Enter")
        expect(page.get_by_role("list", name="Notices")).to_contain_text("For testing")
        activate("button", "Train")
        training = page.get_by_role("region", name="Training")
        expect(training).to_contain_text(re.compile("is (ready|live)"))
        first = stack.api.http.get("/v1/datasets/loop/summary").json()["model"]

        # A fourth recording is labelled by the model, for the second round.
        with page.expect_file_chooser() as chooser:
            activate("button", "Drop videos", "Space")
        chooser.value.set_files(fourth := new_recording(script, seed=3))
        expect(page.locator(".card")).to_have_count(4)
        activate("link", "Least sure")
        expect(page.locator(".card:visible").first).to_contain_text(re.compile(r"0:\d\d\.0 . "))
        open_recording(fourth)
        activate("button", "Accept all in the gaps")
        leave_recording()
        activate("button", "Train")
        activate("link", "Compare")
        expect(page.get_by_role("row", name="hop")).to_contain_text(["100%"])
        activate("button", "Make live")
        expect(page.get_by_role("list", name="Notices")).to_contain_text("is live")
        activate("link", "Models")
        sizes = page.get_by_text(
            re.compile(r"Trained on \d+ ranges and gaps, tested on 16 s of 1 ")
        )
        expect(sizes).to_have_count(2)

    assert stack.is_healthy("trainer")
    trainer.kill()
    assert "training" not in workers_log(stack)
    live = json.loads(stack.run_trainer("models", "--json"))["live"]
    with Client(stack.api.url, stack.secrets["api_key"]) as client:
        assert client.train("loop")["version"] == live != first
        answer = client.predict(new_recording([("hop", 2)], seed=4))
        assert (answer["model"], answer["predictions"][0]["label"]) == (live, "hop")
        assert answer["unknown"] is False
    assert stack.api.http.get(f"/v1/models/{live}/report").is_success


def test_training_hands_missing_features_to_the_workers(stack, new_video):
    kept, doomed = (stack.api.upload(new_video()) for _ in range(2))
    for id in (kept, doomed):
        stack.api.ended(id)
    features = Features(stack.objects, preset_named("fast"))
    settings = Settings(broker_url=stack.environment("trainer")["KINESIGHT_BROKER_URL"])
    clips, remarks = [Clip(id, 0.2, 0.8) for id in (kept, doomed)], []

    def signal_workers(number):
        for worker in stack.workers:
            os.killpg(worker.popen.pid, number)

    def on_progress(progress):
        if progress.fraction is None:
            remarks.append(progress.text)
            stack.api.http.delete(f"/v1/videos/{doomed}")
            signal_workers(signal.SIGCONT)

    until(lambda: not stack.objects.keys("claims"))
    signal_workers(signal.SIGSTOP)
    try:
        done = extract_clips(dict.fromkeys(clips), features, settings, on_progress)
    finally:
        signal_workers(signal.SIGCONT)
    assert [remark.partition(" at ")[0] for remark in remarks] == ["No worker answers"]
    assert {clip: error.code for clip, error in done.failures.items()} == {clips[1]: "not_found"}
    assert features.has(clips[0])
    assert len(pids_that_began(stack, kept)) == 2


def test_workers_spawn_their_processes_as_on_macos(stack, new_video):
    id = stack.api.upload(new_video())
    assert stack.api.ended(id)["status"] == "done"
    [pid] = pids_that_began(stack, id)
    assert b"spawn_main" in Path(f"/proc/{pid}/cmdline").read_bytes()


def test_the_same_video_twenty_times_at_once_is_one_job(stack, new_video, assert_undisturbed):
    video = new_video()
    with ThreadPoolExecutor(20) as pool:
        ids = set(pool.map(lambda _: stack.api.upload(video, label="a", dataset="x20"), range(20)))
    [id] = ids
    assert_undisturbed(stack.api, id)
    assert len(pids_that_began(stack, id)) == 1
    assert stack.api.post(video).json() == {"id": id, "status": "done"}
    assert len(stack.api.http.get("/v1/datasets/x20").json()["items"]) == 1


def test_a_killed_workers_job_is_finished_by_another(stack, new_video, assert_undisturbed):
    lost = metric(stack, "kinesight_lost_workers_total")
    id = stack.api.upload(new_video("long"))
    victim = holder(stack, id)
    # Only the main process: its children must not outlive it.
    victim.popen.kill()
    assert_undisturbed(stack.api, id)
    assert f"video={id}" in next(worker for worker in stack.workers if worker is not victim).log
    assert not re.search(rf"video={id} .* done", victim.log)
    assert metric(stack, "kinesight_lost_workers_total") > lost
    victim.kill()
    victim.start()


def test_an_api_killed_in_an_upload_keeps_what_it_accepted(stack, new_video, assert_undisturbed):
    accepted, video = stack.api.upload(new_video()), new_video("long")
    request = stack.api.http.build_request("POST", "/v1/videos", files={"file": video.read_bytes()})
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    with socket.create_connection(("127.0.0.1", stack.api.port)) as connection:
        connection.sendall(
            f"POST /v1/videos HTTP/1.1\r\n{head}\r\n".encode() + request.read()[:-99]
        )
        stack.api.http.get("/healthz")
        stack.api.kill()
    stack.api.start()
    assert_undisturbed(stack.api.ready(), accepted)
    assert not keys_about(stack, hashlib.sha256(video.read_bytes()).hexdigest())
    assert accepted in [each["id"] for each in stack.api.http.get("/v1/videos").json()["items"]]


def test_redis_restarted_empty_loses_no_job(stack, new_video, assert_undisturbed):
    for worker in stack.workers:
        os.killpg(worker.popen.pid, signal.SIGSTOP)
    ids = [stack.api.upload(new_video()) for _ in range(4)]
    until(lambda: metric(stack, "kinesight_queue_depth") >= 2)
    stack.empty_redis()
    for worker in stack.workers:
        os.killpg(worker.popen.pid, signal.SIGCONT)
    ids.append(stack.api.upload(new_video()))
    stack.redis.start()
    for id in ids:
        assert_undisturbed(stack.api, id)


def test_a_video_deleted_in_its_extraction_leaves_nothing(stack, new_video, assert_undisturbed):
    video = new_video("long")
    id = stack.api.upload(video, label="a", dataset="doomed")
    holder(stack, id)
    assert stack.api.http.delete(f"/v1/videos/{id}").status_code == 204
    until(lambda: re.search(rf"video={id} job=\w+ was dropped", workers_log(stack)))
    until(lambda: not keys_about(stack, id))
    assert stack.api.http.get(f"/v1/videos/{id}").status_code == 404
    assert stack.api.http.get("/v1/datasets/doomed").status_code == 404


def test_a_video_that_crashes_workers_fails_after_three_tries(stack, new_video, assert_undisturbed):
    id = stack.api.upload(new_video("long"))
    others, crashed = [], set()
    while len(crashed) < 3:
        [pid] = until(lambda: set(pids_that_began(stack, id)) - crashed, every=0.01)
        os.kill(pid, signal.SIGKILL)
        crashed.add(pid)
        others.append(stack.api.upload(new_video()))
    video = stack.api.ended(id)
    assert (video["status"], video["error"]["code"]) == ("failed", "crashed")
    assert re.search(r"3 tries.*lack of memory", video["error"]["message"])
    assert len(pids_that_began(stack, id)) == 3
    # The lists follow a job's record by a moment.
    failed = until(lambda: stack.api.http.get("/v1/videos?status=failed").json()["items"])
    assert [each["id"] for each in failed] == [id]
    until(lambda: metric(stack, 'kinesight_failures_total{code="crashed"}') == 1)
    assert stack.api.http.post(f"/v1/videos/{id}/retry").status_code == 202
    for each in (*others, id):
        assert_undisturbed(stack.api, each)


def test_the_store_down_for_thirty_seconds_loses_no_job(stack, new_video, assert_undisturbed):
    ids = [stack.api.upload(new_video(length)) for length in ("long", "short", "short", "short")]
    holder(stack, ids[0])
    with pytest.raises(UnavailableError), stack.objects.open(f"videos/{ids[0]}") as half_read:  # noqa: PT012
        stack.storage.kill()
        back_at = time.monotonic() + 30
        inspect_video(half_read)

    refused = stack.api.post(new_video())
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
    assert stack.api.post(new_video(), "/v1/predictions").status_code == 200
    assert stack.api.http.get("/readyz").status_code == 503
    time.sleep(max(0, back_at - time.monotonic()))
    stack.storage.start()
    stack.api.ready()
    for id in ids:
        assert_undisturbed(stack.api, id)
    until(lambda: not stack.objects.keys("claims") and not stack.objects.keys("pending"))


def test_a_copy_of_the_store_restores_everything(
    stack, start_server, new_video, assert_undisturbed, tmp_path
):
    done = stack.api.upload(new_video(), dataset="kept", label="wave", group="g")
    stack.api.ended(done)
    until(lambda: not stack.objects.keys("pending") and not stack.objects.keys("claims"))
    for worker in stack.workers:
        os.killpg(worker.popen.pid, signal.SIGSTOP)
    try:
        queued = stack.api.upload(new_video(), dataset="kept", label="bow")
        for key in stack.objects.keys(""):
            (tmp_path / "store" / key).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "store" / key).write_bytes(stack.objects.find(key) or b"")
    finally:
        for worker in stack.workers:
            os.killpg(worker.popen.pid, signal.SIGCONT)

    restored = start_server()
    for id in (done, queued):
        assert_undisturbed(restored, id)
    assert f"video={done}" not in restored.log
    stack.api.ended(queued)
    for path in ("videos", "datasets", "datasets/kept", "models", f"videos/{done}/predictions"):
        assert restored.http.get(f"/v1/{path}").json() == stack.api.http.get(f"/v1/{path}").json()
    assert verify(Store(tmp_path / "store"))[1] == []


def test_sigterm_lets_a_worker_finish_its_task(stack, new_video):
    id = stack.api.upload(new_video())
    worker = holder(stack, id)
    worker.popen.terminate()
    assert worker.popen.wait(120) == 0
    assert stack.api.status(id) == "done"
    worker.start()
