"""Two APIs on one store: simultaneous edits, stale edits and sessions."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx
import pytest
from pydantic import SecretStr

from kinesight import Client
from kinesight.errors import ConflictError, KinesightError
from kinesight.jobs.records import Jobs
from kinesight.storage import locks
from kinesight.storage.catalogue import Catalogue
from kinesight.storage.sessions import Session, Sessions
from kinesight.store import Store

from .stack import free_port, local_server, until


def count_up_together(url, times):
    def count(store):
        for _ in range(times):
            locks.update(store, "count", lambda old: b"%d" % (int(old or 0) + 1))

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(count, [Store(url), Store(url)]))
    return int(Store(url).get("count"))


def test_simultaneous_changes_all_count(tmp_path):
    assert count_up_together(tmp_path, times=100) == 200
    assert Store(tmp_path).keys("locks") == []


@pytest.mark.parametrize("length", [0, 10, locks.TOKEN_BYTES])
def test_the_lock_of_a_process_that_died_is_broken(tmp_path, monkeypatch, length):
    store, held = Store(tmp_path), []
    locks.update(store, "count", lambda old: held.extend(store.keys("locks")))
    store.put(held[0], b"x" * length)
    monkeypatch.setattr(locks, "_ABANDONED_SECONDS", 2)
    assert count_up_together(tmp_path, times=2) == 4


@pytest.fixture(scope="module")
def apis(tmp_path_factory, kinetics_model):
    """No worker listens at their broker, so they do nothing but answer."""
    folder = tmp_path_factory.mktemp("two")
    settings = {"api_key": "key", "threads": 1, "broker_url": f"redis://127.0.0.1:{free_port()}"}
    servers = [
        local_server(folder, "serve", "--model", kinetics_model, index_dir=folder / n, **settings)
        for n in "ab"
    ]
    try:
        for server in servers:
            server.ready().store = Store(folder / "store")
        yield servers
    finally:
        for server in servers:
            server.kill()


def test_simultaneous_edits_of_different_fields_are_both_kept(apis, new_video):
    id, catalogue = apis[0].upload(new_video(), dataset="both"), Catalogue(apis[0].store)

    def together(method, path, *bodies):
        def send(api, body):
            return api.http.request(method, path, json=body).status_code

        assert list(pool.map(send, apis, bodies)) == [200, 200]

    with ThreadPoolExecutor(2) as pool:
        for turn in range(40):
            name, task = f"turn {turn}", ("single", "multi")[turn % 2]
            edits = {"dataset": "both", "labels": [name]}, {"dataset": "both", "group": name}
            together("PUT", f"/v1/videos/{id}/labels", *edits)
            together("PATCH", "/v1/datasets/both", {"task": task}, {"background": name})
            [row], config = catalogue.rows("both"), catalogue.config("both")
            assert (row.labels, row.group) == ((name,), name)
            assert (config.task, config.background) == (task, name)


def test_an_edit_that_expects_old_labels_is_refused(apis, new_video):
    with Client(apis[0].url, "key") as one, Client(apis[1].url, "key") as other:
        id = one.upload(new_video(), label="wave")["id"]
        for _ in range(2):
            one.set_labels(id, ["clap"], expected_labels=["wave"])
        with pytest.raises(ConflictError, match="now has “clap”"):
            other.set_labels(id, ["bow"], expected_labels=["wave"])
        assert other.video(id)["clips"][0]["labels"] == ["clap"]
        assert other.set_labels(id, ["bow"])["labels"] == ["bow"]


def test_a_client_that_waits_does_not_restart_a_cancelled_job(apis, new_video):
    with Client(apis[0].url, "key") as client, ThreadPoolExecutor(1) as pool:
        id = client.upload(new_video(), end=0.5)["id"]
        waiting = pool.submit(client.descriptors, id)
        until(lambda: len(Jobs(apis[0].store).of_video(id)) == 2)
        for job in Jobs(apis[0].store).of_video(id):
            assert client.cancel(job.id)["status"] == "cancelled"
        assert waiting.exception(60).code == "cancelled"
        with pytest.raises(KinesightError, match=r"\.mkv was cancelled"):
            client.wait(id)
        assert client.job(job.id)["status"] == "cancelled"
        assert client.retry(id)["status"] == "queued"


def test_sending_a_damaged_video_or_row_again_restores_it(apis, new_video):
    api, video = apis[0], new_video()
    id = api.upload(video, dataset="hurt", label="wave")
    keys = [f"videos/{id}", *Catalogue(api.store).label_keys(id)]
    before = [api.store.get(key) for key in keys]
    for key in keys:
        api.store.put(key, b"")
    for answer in (api.http.get(f"/v1/videos/{id}/file"), api.post(video, dataset="hurt")):
        assert answer.json()["error"]["code"] == "bad_format"
    api.upload(video, dataset="hurt", label="wave")
    assert [api.store.get(key) for key in keys] == before


def with_cookie(api, token, method="GET", path="/v1/videos"):
    headers = {"Cookie": f"kinesight_session={token}"}
    return httpx.request(method, api.url + path, headers=headers).status_code


def sign_in(api):
    headers = {"Authorization": "Bearer key"}
    return httpx.post(f"{api.url}/v1/session", headers=headers).cookies["kinesight_session"]


def test_signing_out_ends_that_session_alone_on_every_api(apis):
    one, other = apis
    first, second = sign_in(one), sign_in(one)
    assert [with_cookie(api, first) for api in apis] == [200, 200]
    assert with_cookie(one, first, "POST", "/v1/session") == 401
    assert with_cookie(other, first, "DELETE", "/v1/session") == 204
    assert [with_cookie(api, first) for api in apis] == [401, 401]
    assert [with_cookie(api, second) for api in apis] == [200, 200]


def test_a_session_ends_with_time_with_damage_and_with_its_key(tmp_path):
    store = Store(tmp_path)
    sessions = Sessions(store, SecretStr("key"))
    token = sessions.open()
    assert Sessions(Store(tmp_path), SecretStr("key")).is_open(token)
    assert not Sessions(store, SecretStr("new key")).is_open(token)
    [key] = store.keys("sessions")
    expired = Session(expires=datetime.now(UTC) - timedelta(seconds=1)).model_dump_json().encode()
    for content in (b"", store.get(key)[:-5], expired):
        store.put(key, content)
        assert not sessions.is_open(token)
    os.utime(tmp_path / key, (0, 0))
    sessions.open()
    assert not store.exists(key)
