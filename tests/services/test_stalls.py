"""Clients that stall, crawl or hang up."""

import http.client
import socket
import threading
import time
from contextlib import ExitStack

import httpx
import pytest
import uvicorn

from kinesight.settings import ServiceSettings
from kinesight.storage.registry import Registry
from kinesight.store import Store
from kinesight_services import connections
from kinesight_services.app import create_app, listen
from kinesight_services.service import Service
from kinesight_services.serving import Serving

from .stack import until

HEAD = b"POST /v1/videos HTTP/1.1\r\nHost: localhost\r\n"
STALLED_UPLOAD = (
    HEAD + b"Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 9999\r\n\r\n--x\r\n"
)


@pytest.fixture
def api(tmp_path):
    """An API in this process, with no model and no workers."""
    settings = ServiceSettings(index_dir=tmp_path, threads=1, max_waiting_predictions=3)
    store = Store(tmp_path / "store")
    service = Service(settings, store, Serving(Registry(store), settings), None, is_api=True)
    config = uvicorn.Config(create_app(service), http=connections.TimedProtocol, log_config=None)
    server, listener = uvicorn.Server(config), listen("127.0.0.1", 0, settings)
    port = listener.getsockname()[1]
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    with ExitStack() as sockets:

        def connect(sent):
            client = sockets.enter_context(socket.create_connection(("127.0.0.1", port), 60))
            client.sendall(sent)
            return client

        server.connect, server.service, server.url = connect, service, f"http://127.0.0.1:{port}"
        yield server
    server.should_exit = True
    thread.join()


def status(client):
    response = http.client.HTTPResponse(client)
    response.begin()
    response.read()
    return response.status


def test_stalled_heads_and_bodies_are_closed(api, monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 1)
    silent, half, upload = map(api.connect, (b"", HEAD, STALLED_UPLOAD))
    reused = api.connect(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert status(reused) == 200
    reused.sendall(HEAD)
    assert status(upload) == 408
    assert [client.recv(1) for client in (silent, half, upload, reused)] == [b""] * 4


def test_a_head_cannot_trickle_for_ever(api, monkeypatch):
    monkeypatch.setattr(connections, "STALL_SECONDS", 1)
    client = api.connect(HEAD + b"X-Slow: ")
    with pytest.raises(ConnectionError):
        until(lambda: client.sendall(b"x"), seconds=30)


def test_a_slow_upload_that_keeps_moving_succeeds(api, monkeypatch, new_video):
    monkeypatch.setattr(connections, "STALL_SECONDS", 2)
    request = httpx.Request("POST", api.url, files={"file": new_video().read_bytes()})
    body = request.read()

    def crawl():
        step = len(body) // 25
        for first in range(0, len(body), step):
            time.sleep(0.2)
            yield body[first : first + step]

    headers = {name: request.headers[name] for name in ("Content-Type", "Content-Length")}
    answer = httpx.post(f"{api.url}/v1/videos", content=crawl(), headers=headers, timeout=60)
    assert answer.status_code == 202


def test_a_full_server_drops_the_longest_stalled_client_for_a_new_one(api, monkeypatch):
    monkeypatch.setattr(connections, "connection_limit", lambda: 20)
    monkeypatch.setattr(connections, "STALL_SECONDS", 600)
    for _ in range(100):
        api.connect(STALLED_UPLOAD)
    assert httpx.get(f"{api.url}/healthz", timeout=60).status_code == 200
    until(lambda: len(api.server_state.connections) <= 20, seconds=30)


def test_requests_that_were_abandoned_in_the_queue_are_not_computed(api, monkeypatch, new_video):
    begun, free, serving = [], threading.Event(), api.service.serving
    video = new_video().read_bytes()

    def slow_model(version):
        begun.append(version)
        free.wait(60)
        return serving.follow()

    def ask(name):
        files = {"file": video}
        request = httpx.Request("POST", api.url, files=files)
        head = "".join(f"{name}: {text}\r\n" for name, text in request.headers.items())
        line = f"POST /v1/predictions?model={name} HTTP/1.1\r\n"
        return api.connect(f"{line}{head}\r\n".encode() + request.read())

    monkeypatch.setattr(serving, "predictor", slow_model)
    first = ask("first")
    until(lambda: begun)
    impatient = [ask("abandoned") for _ in range(3)]
    until(lambda: serving.slots._room == 0)
    for client in impatient:
        client.close()
    until(lambda: serving.slots._room == 3, seconds=30)
    last = ask("last")
    free.set()
    assert (status(first), status(last)) == (503, 503)
    assert begun == ["first", "last"]
