"""The rules of attempts on a real store, with work that fails on cue."""

import io
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kinesight.errors import UnavailableError, VideoError
from kinesight.jobs.attempts import Attempt, Paused, Sweeper, up_to_date
from kinesight.jobs.records import Job, Jobs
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
    def work(job, video, on_progress):
        on_progress(0.5)
        meanwhile()
        if isinstance(OUTCOMES[outcome], BaseException):
            raise OUTCOMES[outcome]
        return OUTCOMES[outcome]

    try:
        return Attempt(store, JOB.id, SETTINGS).run(work)
    except SystemExit:
        return None


def sweep_until_sent(store):
    queue = Queue()
    sweeper = Sweeper(store, queue, SETTINGS)
    for _ in range(4):
        sweeper.sweep()
    return queue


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

    def last_task(job, video, on_progress):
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
