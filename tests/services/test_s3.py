"""The store on SeaweedFS, behind a proxy that counts, slows or alters what passes."""

import http.client
import io
import subprocess
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import av
import numpy as np
import pytest

from kinesight.errors import StoreRefusedError
from kinesight.features import Features
from kinesight.presets import PRESETS
from kinesight.search import SearchIndex
from kinesight.storage import s3
from kinesight.storage.catalogue import Catalogue, StoredVideo
from kinesight.store import Store
from kinesight.video import open_video, video_id

from .stack import Stack
from .test_edits import count_up_together

URL = "s3://bucket/store"


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(len(body) * proxy.seconds_per_byte)
        upstream = http.client.HTTPConnection("127.0.0.1", proxy.upstream_port)
        upstream.request(self.command, self.path, body, dict(self.headers))
        answer = upstream.getresponse()
        content = answer.read()
        upstream.close()
        proxy.fetched += len(content)
        overwrites = proxy.ignores_conditions and answer.status == 412
        self.send_response_only(200 if overwrites else answer.status)
        if overwrites:
            self.send_header("ETag", '"new"')
        for name, text in answer.getheaders():
            if name.lower() not in ("transfer-encoding", "content-length"):
                self.send_header(name, text)
        self.send_header("Content-Length", answer.getheader("Content-Length", len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay


@pytest.fixture(scope="module")
def storage(programs, tmp_path_factory):
    stack = Stack(tmp_path_factory.mktemp("s3"))
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in stack.aws_variables().items():
                patch.setenv(name, value)
            stack.store()
            yield stack
    finally:
        stack.close()


@pytest.fixture
def proxy(storage, monkeypatch, tmp_path):
    proxy = ThreadingHTTPServer(("127.0.0.1", 0), Relay)
    proxy.upstream_port, proxy.fetched = storage.ports["8333"], 0
    proxy.seconds_per_byte, proxy.ignores_conditions = 0, False
    proxy.url = f"http://127.0.0.1:{proxy.server_port}"
    monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
    monkeypatch.setenv("KINESIGHT_CACHE_DIR", str(tmp_path / "cache"))
    threading.Thread(target=proxy.serve_forever, daemon=True).start()
    yield proxy
    proxy.shutdown()
    proxy.server_close()


@pytest.mark.parametrize(
    ("container", "options"),
    [("matroska", {}), ("mpegts", {}), ("mp4", {"movflags": "frag_keyframe+empty_moov"})],
)
def test_the_tasks_of_a_job_fetch_a_video_once(proxy, container, options):
    file, rng = io.BytesIO(), np.random.default_rng(0)
    with av.open(file, "w", container, options=options) as output:
        encoding = {"preset": "ultrafast", "qp": "5", "g": "10"}
        stream = output.add_stream("libx264", 10, encoding, width=320, height=240)
        for _ in range(80):
            picture = rng.integers(0, 255, (240, 320, 3), np.uint8)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
        output.mux(stream.encode())
    id, size = video_id(file), len(file.getvalue())
    facts = {"bytes": size, "width": 320, "height": 240, "seconds": 8}
    video = StoredVideo(id=id, name="noise", uploaded=datetime.now(UTC), **facts)
    Catalogue(Store(URL)).add(video, file)
    for first in range(0, 120, 30):
        with Catalogue(Store(URL)).open(id) as source, open_video(source) as opened:
            assert len(list(opened.at_ticks(range(first, first + 30)))) == 30
    assert size > 6_000_000
    assert proxy.fetched < 1.05 * size


def test_a_refusal_keeps_its_cause_and_is_no_outage(proxy, monkeypatch):
    Store(URL)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(StoreRefusedError, match="403 Forbidden: SignatureDoesNotMatch: The req"):
        Store(URL)


def signed(storage, method, path):
    """A request that obstore cannot make."""
    variables = storage.aws_variables()
    user = f"{variables['AWS_ACCESS_KEY_ID']}:{variables['AWS_SECRET_ACCESS_KEY']}"
    command = ["curl", "--fail", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", user]
    address = f"{variables['AWS_ENDPOINT_URL']}/{path}"
    subprocess.run([*command, "-X", method, address], check=True, capture_output=True)


def test_a_bucket_that_is_gone_is_not_taken_for_a_missing_key(storage):
    store = Store("s3://doomed")
    store.delete("kinesight-store.json")
    signed(storage, "DELETE", "doomed")
    for read in (store.find, store.keys):
        with pytest.raises(StoreRefusedError, match="NoSuchBucket"):
            read("records")


def test_folder_markers_are_not_listed(storage, tmp_path):
    store, id = Store(URL), "f" * 64
    store.put("labels/empty", b"")
    for folder in ("features", f"features/{id}", "labels", "labels/set", "labels/set/more"):
        signed(storage, "PUT", f"bucket/store/{folder}/")
    assert (store.keys("features"), store.keys("labels")) == ([], ["labels/empty"])
    assert not {"features", "labels"} & set(store.keys(""))
    SearchIndex(Features(store, PRESETS["fast"]), tmp_path).resynchronise()


def test_sending_may_take_longer_than_the_wait_for_an_answer(proxy, monkeypatch):
    monkeypatch.setattr(s3, "ANSWER_SECONDS", 1)
    store = Store(URL)
    proxy.seconds_per_byte = 1 / 60_000
    store.put("slow", io.BytesIO(bytes(150_000)))
    assert store.entry("slow").size == 150_000


def test_a_store_that_ignores_conditional_writes_is_refused(proxy):
    store = Store(URL)
    store.check_conditional_writes()
    proxy.ignores_conditions = True
    with pytest.raises(StoreRefusedError, match="ignores conditional writes"):
        store.check_conditional_writes()
    assert store.keys("locks") == []


def test_simultaneous_changes_all_count(storage):
    assert count_up_together(URL, times=5) == 10
