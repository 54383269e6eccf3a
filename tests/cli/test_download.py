import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from kinesight.errors import NotFoundError
from kinesight.specs.backbones import RESNET18
from kinesight.specs.base import Checkpoint
from kinesight_worker.networks.checkpoints import download
from kinesight_workflows.drawn_clips import draw_clip


@pytest.fixture
def hub():
    """Stands in for the model hub and for a proxy. It refuses everything, and keeps a list."""

    class Refuser(BaseHTTPRequestHandler):
        def parse_request(self):
            self.server.requests.append(self.raw_requestline)
            return super().parse_request()

    with ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_the_listed_folders_serve_a_machine_with_no_network(kinesight, hub, tmp_path, monkeypatch):
    [listed] = kinesight("download", "--json").lines
    assert len(listed["checkpoints"]) == 4
    for home, folders in (("home/hub", listed["checkpoints"]), ("cache", listed["prepared"][:1])):
        (tmp_path / home).mkdir(parents=True)
        for folder in map(Path, folders):
            (tmp_path / home / folder.name).symlink_to(folder)
    (tmp_path / "cache/kernels").symlink_to(Path(listed["prepared"][0]).with_name("kernels"))
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "home/hub"))
    for variable in ("HF_ENDPOINT", "http_proxy", "https_proxy"):
        monkeypatch.setenv(variable, hub.url)
    video = tmp_path / "walk.mp4"
    draw_clip(video, "walk", 1, seconds=0.8)
    elsewhere = {"cache_dir": tmp_path / "cache", "store_url": tmp_path / "store"}

    kinesight("extract", video, **elsewhere)
    [answer] = kinesight("predict", video, "--labels", "walking,cooking", "--json").lines
    assert answer["predictions"][0]["label"] == "walking"
    assert hub.requests == []

    # The same hub does hear of a checkpoint that is missing.
    (tmp_path / "home/hub" / Path(listed["checkpoints"][0]).name).unlink()
    kinesight("download", status=1, **elsewhere)
    assert len(hub.requests) == 1


def test_a_model_out_of_reach_gets_one_sentence(kinesight, tmp_path, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
        done = kinesight("download", status=1)
    _, error = done.stderr.splitlines()
    assert error.startswith("error: The model microsoft/xclip-base-patch32 could not be downloaded")
    assert "refused" in error


def test_a_checkpoint_may_be_a_folder(tmp_path):
    folder = download(RESNET18.weights)
    assert (folder / "model.safetensors").is_file()
    assert download(Checkpoint(repository=str(folder), revision="mine")) == folder
    with pytest.raises(NotFoundError, match="does not exist"):
        download(Checkpoint(repository=str(tmp_path / "absent"), revision="mine"))


def test_revisions_that_start_alike_share_no_export():
    named = [("a", "checkpoint-2026-01"), ("a", "checkpoint-2026-02"), ("b", "checkpoint-2026-02")]
    assert len({Checkpoint(repository=a, revision=b).short_revision for a, b in named}) == 3
    assert RESNET18.weights.short_revision == "491b427b45c9"
