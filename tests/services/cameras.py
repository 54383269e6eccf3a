"""Real cameras, receivers and watchers on loopback, for the tests and for benchmarks/watch.py."""

import itertools
import json
import threading
import time
from contextlib import suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socket import create_connection

import av
from paho.mqtt.client import CallbackAPIVersion, Client

from .stack import KINESIGHT, Process, free_port, until, variables

PASSWORD = "p@ss#w0rd!"


def _listens(port):
    with suppress(OSError), create_connection(("127.0.0.1", port)):
        return True
    return False


class RtspServer(Process):
    """MediaMTX. Anyone may publish, and reading needs the password."""

    def __init__(self, folder):
        self.port = free_port()
        config = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
            "rtspAddress": f"127.0.0.1:{self.port}",
            "rtspTransports": ["tcp"],
            "readTimeout": "1h",
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
            "paths": {"all_others": {}},
        }
        (folder / "mediamtx.yml").write_text(json.dumps(config))
        super().__init__(["mediamtx", folder / "mediamtx.yml"], {}, folder / "mediamtx.log")
        until(lambda: _listens(self.port))

    def url(self, name):
        """As an operator writes it."""
        return f"rtsp://viewer:${{CAMERA_PASSWORD}}@127.0.0.1:{self.port}/{name}"


class Publisher:
    """Sends H.264 files to the server without encoding them. Assign `playlist` to change scenes.

    The last file of the playlist is repeated. `began` has each file with the time that it began.
    """

    def __init__(self, server, name, *playlist, speed=1):
        self.playlist, self.speed, self.began, self.sent = list(playlist), speed, [], 0
        self.running, self._stopped = threading.Event(), threading.Event()
        self.running.set()
        url = f"rtsp://127.0.0.1:{server.port}/{name}"
        self._thread = threading.Thread(target=self._publish, args=(url,), daemon=True)
        self._thread.start()
        until(lambda: self.sent)

    def stop(self):
        self._stopped.set()
        self.running.set()
        self._thread.join()

    def _publish(self, url):
        with av.open(url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as output:
            with av.open(self.playlist[0]) as first:
                stream = output.add_stream_from_template(first.streams.video[0])
            due, offset = time.monotonic(), Fraction(1)
            while True:
                path = self.playlist.pop(0) if len(self.playlist) > 1 else self.playlist[0]
                with av.open(path) as file:
                    step = 1 / file.streams.video[0].average_rate
                    self.began.append((path, time.time() + due - time.monotonic()))
                    for packet in itertools.takewhile(lambda p: p.size, file.demux(video=0)):
                        if not self.running.is_set():
                            self.running.wait()
                            due = time.monotonic()
                        if self._stopped.wait(max(0, due - time.monotonic())):
                            return
                        shift = round(offset / packet.time_base) - packet.dts
                        packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                        packet.stream = stream
                        output.mux(packet)
                        due, offset = due + float(step) / self.speed, offset + step
                        self.sent += 1


class Hook:
    """A webhook's receiver. It answers with `status`, and `alerts` has those that it accepted."""

    def __init__(self):
        self.status, self.requests, self.alerts, self.times = 204, [], [], []
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["Content-Length"])), hook.status
                hook.requests.append((self.headers, body))
                if status < 300:
                    hook.times.append(time.time())
                    hook.alerts.append(json.loads(body))
                self.send_response(status)
                self.end_headers()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", free_port()), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()


class Mosquitto(Process):
    def __init__(self, folder):
        self.port, self._clients = free_port(), []
        (folder / "mosquitto.conf").write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\n"
        )
        super().__init__(["mosquitto", "-c", "mosquitto.conf"], {}, folder / "mosquitto.log")
        self.url = f"mqtt://127.0.0.1:{self.port}"

    def subscribe(self):
        """A list that is given the retained messages and all later ones, as (topic, text)."""
        messages, subscribed = [], threading.Event()
        client = Client(CallbackAPIVersion.VERSION2, reconnect_on_failure=False)
        client.on_message = lambda _, __, m: messages.append((m.topic, m.payload.decode()))
        client.on_subscribe = lambda *_: subscribed.set()
        until(lambda: _listens(self.port))
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        client.loop_start()
        self._clients.append(client)
        until(subscribed.is_set)
        return messages

    def kill(self):
        super().kill()
        while self._clients:
            self._clients.pop().loop_stop()


def toml(cameras, alerts=()):
    def value(given):
        if isinstance(given, dict):
            return "{" + ", ".join(f"{json.dumps(k)} = {value(v)}" for k, v in given.items()) + "}"
        return json.dumps(given)

    tables = [*(("camera", each) for each in cameras), *(("alert", each) for each in alerts)]
    return "\n".join(
        f"[[{kind}]]\n" + "".join(f"{key} = {value(given)}\n" for key, given in table.items())
        for kind, table in tables
    )


class Watch(Process):
    """`kinesight watch` on a folder's `cameras.toml` and store. Each `machine` has its own disk."""

    def __init__(self, folder, *arguments, machine="one", environment=None, **settings):
        settings = {"store_url": folder / "store", "state_dir": folder / machine} | settings
        environment = {"CAMERA_PASSWORD": PASSWORD} | (environment or {}) | variables(**settings)
        command = [KINESIGHT, "watch", "cameras.toml", *arguments]
        super().__init__(command, environment, folder / f"watch-{machine}.log")

    def events(self, **wanted):
        lines = [json.loads(line) for line in self.log.split("\n")[:-1] if line.startswith("{")]
        return [each for each in lines if wanted.items() <= each.items()]

    def wait_for(self, count=1, **wanted):
        """The last of the first `count` such events."""

        def found():
            has_ended = self.popen.poll() is not None
            events = self.events(**wanted)[count - 1 :]
            assert events or not has_ended, self.log
            return events

        try:
            return until(found)[0]
        except TimeoutError:
            raise AssertionError(f"There is no event with {wanted}:\n{self.log}") from None

    def stop(self):
        self.popen.terminate()
        assert self.popen.wait(60) == 0, self.log
        assert "Traceback" not in self.log, self.log
