"""The rules of attempts on a real store, with work that fails on cue."""

import io
import json
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.errors import StoreRefusedError, UnavailableError, VideoError
from kinesight.jobs.attempts import Attempt, Paused
from kinesight.jobs.claims import record_crash, up_to_date
from kinesight.jobs.records import Job, Jobs, job_key, pending_key
from kinesight.jobs.sweeper import Sweeper
from kinesight.settings import ServiceSettings
from kinesight.storage.catalogue import Catalogue, StoredVideo
from kinesight.store import Store

ID = "a" * 64
JOB = Job.timeline(ID, "any")
# No heartbeat falls within a test, and a claim is given up at the fourth sweep that sees it.
SETTINGS = ServiceSettings(heartbeat_seconds=1000, sweep_seconds=1000)
OUTCOMES = {
    "outage": UnavailableError("The store is away."),
    "bug": RuntimeError("boom"),
    "kill": SystemExit(),
    "bad video": VideoError("It is damaged."),
    "pause": Paused({"page": 7}),
    "finish": {"answer": 1},
}


class Queue(list):
    def send(self, job_id, *, urgent=False):
        self.append(job_id)

    def waiting(self):
        return len(self)


def upload(store):
    size = {"bytes": 1, "width": 1, "height": 1, "seconds": 1}
    video = StoredVideo(id=ID, name="clip.mp4", uploaded=datetime.now(UTC), **size)
    Catalogue(store).add(video, io.BytesIO(b"x"))
    Jobs(store).submit(JOB)
    return store


def attempt(store, outcome, meanwhile=lambda: None):
    def work(job, on_progress):
        on_progress(0.5)
        meanwhile()
        if isinstance(OUTCOMES[outcome], BaseException):
            raise OUTCOMES[outcome]
        return OUTCOMES[outcome]

    try:
        return Attempt(store, JOB.id, SETTINGS).run(work)
    except SystemExit:
        return None


def sweep_until_sent(store, name="videos"):
    queue = Queue()
    sweeper = Sweeper(store, queue, SETTINGS, name)
    for _ in range(4):
        sweeper.sweep()
    return list(dict.fromkeys(queue))


@given(st.lists(st.sampled_from(sorted(OUTCOMES)), max_size=8))
def test_every_job_ends_and_only_three_crashes_in_a_row_fail_it(tmp_path_factory, story):
    store, crashes, expected = upload(Store(tmp_path_factory.mktemp("store"))), 0, None
    for outcome in [*story, "finish"]:
        assert sweep_until_sent(store) == [JOB.id]
        attempt(store, outcome)
        if crashes == 3:
            expected = "failed", "crashed"
        elif outcome in ("finish", "bad video"):
            expected = ("done", None) if outcome == "finish" else ("failed", "bad_video")
        if expected:
            break
        crashes = 0 if outcome == "pause" else crashes + (outcome != "outage")
    job = Jobs(store).get(JOB.id)
    assert (job.status, job.error and job.error.code) == expected
    assert sweep_until_sent(store) == store.keys("claims") == store.keys("pending") == []
    assert store.keys("retries") == []


def test_a_job_in_hand_is_not_begun_twice(tmp_path):
    store, seen = upload(Store(tmp_path)), []

    def second_worker():
        attempt(store, "bad video")
        seen.append(up_to_date(store, Jobs(store).get(JOB.id)).status)

    attempt(store, "finish", second_worker)
    attempt(store, "bad video")
    assert seen == ["running"]
    assert Jobs(store).get(JOB.id).result == {"answer": 1}


def test_a_bookmark_outlasts_crashes_and_outages(tmp_path):
    store, handed = upload(Store(tmp_path)), []

    def last_task(job, on_progress):
        handed.append(job.bookmark)
        return {}

    assert attempt(store, "pause").is_urgent
    for outcome in ("kill", "outage", "bug"):
        attempt(store, outcome)
        sweep_until_sent(store)
    Attempt(store, JOB.id, SETTINGS).run(last_task)
    assert handed == [{"page": 7}]
    assert Jobs(store).get(JOB.id).bookmark == {}


def test_a_waiting_job_says_what_it_waits_for(tmp_path):
    store = upload(Store(tmp_path))
    attempt(store, "outage")
    job = up_to_date(store, Jobs(store).get(JOB.id))
    assert (job.status, job.progress, job.error.message) == ("queued", 0.5, "The store is away.")


@pytest.mark.parametrize("outcome", ["finish", "pause", "bad video", "kill", "bug", "outage"])
def test_a_deletion_leaves_nothing_however_the_task_ends(tmp_path, outcome):
    store = upload(Store(tmp_path))

    def delete():
        Catalogue(store).delete(ID)
        store.put(f"features/{ID}/late", b"")

    attempt(store, outcome, delete)
    for _ in sweep_until_sent(store):
        attempt(store, "finish")
    assert [key for key in store.keys("") if ID in key and not key.startswith("reports")] == []


def test_a_video_deleted_and_sent_again_in_its_task_is_done_afresh(tmp_path):
    store = upload(Store(tmp_path))
    assert attempt(store, "finish", lambda: (Catalogue(store).delete(ID), upload(store)))
    assert Jobs(store).get(JOB.id).status == "queued"
    attempt(store, "finish")
    assert Jobs(store).get(JOB.id).status == "done"


@pytest.mark.parametrize("outcome", ["outage", "bug", "kill"])
def test_an_interrupted_job_goes_ahead_of_a_backlog_but_ever_more_rarely(tmp_path, outcome):
    store, sent = upload(Store(tmp_path)), []

    class Backlog:
        def send(self, job_id, *, urgent=False):
            sent.append((job_id, urgent))

        def waiting(self):
            return 1000

    attempt(store, outcome)
    sweeper = Sweeper(store, Backlog(), SETTINGS)
    assert sum(sweeper.sweep().deaths for _ in range(20)) == (outcome != "outage")
    assert sent == [(JOB.id, True)] * 5


@pytest.mark.parametrize("kept", [0, 0.5])
@pytest.mark.parametrize(
    "damaged", [["pending"], ["jobs"], ["claims"], ["pending", "claims"], ["jobs", "claims"]]
)
def test_a_job_outlasts_keys_that_are_empty_or_cut_short(tmp_path, damaged, kept):
    store = upload(Store(tmp_path))
    attempt(store, "kill")
    for key in (key for prefix in damaged for key in store.keys(prefix)):
        store.put(key, store.get(key)[: int(kept * len(store.get(key)))])
    [job] = Jobs(store).of_video(ID)
    assert up_to_date(store, job).status in ("queued", "running")
    assert sweep_until_sent(store) == [JOB.id]
    attempt(store, "finish")
    assert Jobs(store).get(JOB.id).result == {"answer": 1}
    assert sweep_until_sent(store) == []


@pytest.mark.parametrize("content", [b"", b'{"id": "aa'])
def test_a_job_of_which_nothing_is_readable_can_be_asked_for_again(tmp_path, content):
    store = upload(Store(tmp_path))
    for key in (job_key(JOB.id), pending_key(JOB.id)):
        store.put(key, content)
    attempt(store, "finish")
    assert Jobs(store).of_video(ID) == sweep_until_sent(store) == []
    assert Jobs(store).submit(JOB)[1]
    assert Jobs(store).of_video(ID) == [JOB]


@pytest.mark.parametrize("outcome", ["finish", "pause", "bad video", "kill", "bug", "outage"])
def test_a_cancelled_job_stays_so_until_it_is_asked_for_again(tmp_path, outcome):
    jobs = Jobs(store := upload(Store(tmp_path)))
    assert not attempt(store, outcome, lambda: jobs.cancel(JOB))
    for _ in sweep_until_sent(store):
        attempt(store, "finish")
    assert (jobs.get(JOB.id).status, sweep_until_sent(store)) == ("cancelled", [])

    assert jobs.submit(JOB)[1]
    attempt(store, "finish")
    assert not jobs.cancel(JOB)
    assert jobs.get(JOB.id).status == "done"


@pytest.mark.parametrize(("subject_type", "queue"), [("dataset", "training"), ("camera", "videos")])
def test_a_job_need_not_be_about_a_video(tmp_path, subject_type, queue):
    jobs = Jobs(store := Store(tmp_path))
    job, _ = jobs.submit(Job.new("count", subject_type, "hall/east-1", {"up_to": 3}))
    sent = {name: sweep_until_sent(store, name) for name in ("videos", "training")}
    assert sent == {"videos": [], "training": []} | {queue: [job.id]}
    Attempt(store, job.id, SETTINGS).run(lambda job, _: {job.subject: job.parameters["up_to"]})
    assert (jobs.get(job.id).result, job.video_id) == ({"hall/east-1": 3}, None)


def test_a_job_of_release_0_1_0_keeps_its_id_and_keys_and_is_finished(tmp_path):
    store = upload(Store(tmp_path))
    old = {"id": f"{ID}-e9f81a1c718d", "kind": "timeline", "video_id": ID, "start": None}
    old |= {"end": None, "settings": {"model": "any"}, "submitted": "2026-01-01T00:00:00Z"}
    old |= {"status": "queued", "progress": 0.0, "bookmark": {}, "error": None, "result": None}
    for key in (job_key(old["id"]), pending_key(old["id"])):
        store.put(key, json.dumps(old).encode())
    attempt(store, "finish")
    ended = old | {"status": "done", "progress": 1, "result": {"answer": 1}}
    assert store.get_json(job_key(old["id"])).items() >= ended.items()


def test_a_store_that_refuses_is_logged_and_not_waited_for(tmp_path, monkeypatch, caplog):
    store = upload(Store(tmp_path))

    def refuse(*_, **__):
        raise StoreRefusedError("AccessDenied")

    for method in ("put", "create", "delete"):
        monkeypatch.setattr(store, method, refuse)
    assert attempt(store, "finish") is None
    [line] = caplog.records
    assert (line.levelname, "AccessDenied" in line.message) == ("ERROR", True)


def test_late_news_of_a_crash_spares_the_worker_that_took_over(tmp_path):
    store = upload(Store(tmp_path))

    def work(job, on_progress):
        record_crash(store, JOB.id, "killed", owner="the earlier worker")
        assert up_to_date(store, JOB).status == "running"
        record_crash(store, JOB.id, "killed", owner="this-worker")
        return {"status": up_to_date(store, JOB).status}

    Attempt(store, JOB.id, SETTINGS, "this-worker").run(work)
    assert Jobs(store).find(JOB.id).result == {"status": "queued"}
    assert [job_id for _, job_id in Jobs(store).notes("reports")] == [JOB.id]
