import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import cv2
import pytest

from kinesight.errors import UsageError
from kinesight.settings import Settings
from kinesight.video import streams
from kinesight.video.streams import Stream, without_secrets


@pytest.fixture
def camera():
    """A loopback camera. Each connection plays the next function put in `camera.shows`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if server.shows.empty():
                return self.send_error(503)
            self.send_response(200)
            self.end_headers()
            server.shows.get()(self.wfile.write)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.shows = queue.Queue()
        server.url = f"http://admin:hunter2@127.0.0.1:{server.server_port}/live?token=hunter2"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("rtsp://admin:s3@cr/et@cam:554/1", "rtsp://admin:***@cam:554/1"),
        ("rtsp://me@firm.test:s3cret@cam/1", "rtsp://***@firm.test:***@cam/1"),
        ("https://s3cret@cam/1", "https://***@cam/1"),
        ("http://cam/v?user=a&Password=s3cret&n=1", "http://cam/v?user=a&Password=***&n=1"),
        ("http://cam/v?loginpas=s3cret&api_key=s3cret", "http://cam/v?loginpas=***&api_key=***"),
        ("rtsp://cam:554/stream1", "rtsp://cam:554/stream1"),
    ],
)
def test_secrets_are_hidden(address, shown):
    assert without_secrets(address) == shown


def test_only_stream_protocols_are_followed(tmp_path):
    with pytest.raises(UsageError, match="rtsp"):
        Stream(f"file://{tmp_path}/clip.mp4", Settings())


def test_a_slow_reader_loses_frames_and_resumes_at_a_keyframe(
    camera, write_video, counter, monkeypatch
):
    monkeypatch.setattr(streams, "_MAX_LAG_SECONDS", 1)
    content = write_video(counter.pictures(240), "ts", sc_threshold="0", bf="0").read_bytes()
    reader_is_back = threading.Event()

    def show(send):
        send(content[: len(content) // 2])
        reader_is_back.wait(60)
        send(content[len(content) // 2 :])

    camera.shows.put(show)
    with Stream(camera.url, Settings()) as stream:
        time.sleep(2)
        reader_is_back.set()
        numbers = [counter.number(live.frame) for live in stream.frames()]
    assert 0 < numbers[0] <= 132
    assert numbers[0] % 12 == 0
    assert numbers[-1] == 239


def test_motion_jpeg_is_timed_by_its_arrival(camera, counter):
    def show(send):
        for picture in counter.pictures(8):
            jpeg = cv2.imencode(".jpg", picture)[1].tobytes()
            send(b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg))
            send(jpeg + b"\r\n")
            time.sleep(0.25)

    camera.shows.put(show)
    with Stream(camera.url, Settings()) as stream:
        frames = [live.frame for live in stream.frames()]
    assert counter.number(frames[-1]) == 7
    assert frames[-1].seconds > 0.5  # FFmpeg's own clock would say 7/25


def test_a_camera_that_is_down_is_named_without_its_password(camera, kinesight, weizmann_model):
    done = kinesight("predict", camera.url, "--model", weizmann_model, "--json", status=1)
    assert done.lines[0]["error"]["code"] == "unavailable"
    assert "hunter2" not in done.stdout + done.stderr


def test_predict_follows_a_stream_across_a_lost_connection(
    camera, data, write_video, weizmann_model
):
    with av.open(data / "weizmann" / "jack" / "daria_jack.avi") as clip:
        action = [frame.to_ndarray(format="rgb24") for frame in clip.decode(video=0)][:75]
    path = write_video([action[0]] * 25 + action + [action[-1]] * 25, "ts", bf="0")
    with av.open(path) as file:
        starts = [packet.pos for packet in file.demux() if packet.size]
    content, began = path.read_bytes(), []

    def show(send):
        began.append(time.time())
        for index, (start, end) in enumerate(
            zip([0, *starts[1:]], [*starts[1:], None], strict=True)
        ):
            time.sleep(max(0, began[-1] + index / 25 - time.time()))
            send(content[start:end])

    camera.shows.put(show)
    camera.shows.put(show)
    command = [Path(sys.executable).with_name("kinesight"), "predict", camera.url]
    with subprocess.Popen(
        [*command, "--model", weizmann_model],
        env=os.environ | {"KINESIGHT_THREADS": "1"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        watchdog = threading.Timer(90, process.kill)
        watchdog.start()
        lines = []
        for line in process.stdout:
            lines.append(line)
            if "disconnected" in line and len(began) == 2:
                process.send_signal(signal.SIGTERM)
        watchdog.cancel()
    assert process.returncode == 0, lines
    assert "hunter2" not in "".join(lines)
    records = [json.loads(line) for line in lines]
    assert [each["event"] for each in records] == ["connected", "start", "end", "disconnected"] * 2
    for zero, (start, end) in zip(began, (records[1:3], records[5:7]), strict=True):
        assert start["label"] == end["label"] == "jack"
        times = [datetime.fromisoformat(each["time"]).timestamp() - zero for each in (start, end)]
        assert times == pytest.approx([1, 4], abs=1)
