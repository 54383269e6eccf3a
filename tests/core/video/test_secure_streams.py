"""Loopback cameras behind a certificate authority of our own, and one that falls silent."""

import re
import shutil
import socketserver
import ssl
import struct
import subprocess
import threading
from contextlib import contextmanager, suppress

import av
import pytest

from kinesight.errors import UnavailableError
from kinesight.settings import Settings
from kinesight.video import streams
from kinesight.video.streams import Stream

SDP = b"v=0\r\ns=camera\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:one\r\n"


@pytest.fixture(scope="module")
def certificates(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    folder = tmp_path_factory.mktemp("certificates")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    signed = "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName="
    for name, more in [
        ("ca", ""),
        ("stranger", "-addext subjectAltName=IP:127.0.0.1"),
        ("camera", f"{signed}IP:127.0.0.1"),
        ("elsewhere", f"{signed}DNS:elsewhere.test"),
    ]:
        command = f"{new} -subj /CN={name} -keyout {name}.key -out {name}.pem {more}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@contextmanager
def serving(talk, certificate=None):
    """Yields the port of a server that calls `talk` with each connection."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError, StopIteration):
                if not certificate:
                    return talk(self.request)
                context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
                context.load_cert_chain(f"{certificate}.pem", f"{certificate}.key")
                with context.wrap_socket(self.request, server_side=True) as secure:
                    talk(secure)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def requests(connection):
    with connection.makefile("rb") as lines:
        while first := lines.readline():
            yield first + b"".join(iter(lambda: lines.readline().strip(b"\r\n"), b""))


def http_camera(path):
    def talk(connection):
        content = path.read_bytes()
        if b".m3u8" in next(requests(connection)):
            content = b"#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\na.ts\n#EXT-X-ENDLIST\n"
        connection.sendall(
            b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n\r\n" % len(content) + content
        )

    return talk


def rtsp_camera(path, then=lambda connection: None):
    def talk(connection):
        for request in requests(connection):
            body = SDP if request.startswith(b"DESCRIBE") else b""
            connection.sendall(
                b"RTSP/1.0 200 OK\r\nCSeq: %s\r\nSession: 1\r\nContent-Length: %d\r\n"
                b"Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n%s"
                % (re.search(rb"CSeq: (\d+)", request)[1], len(body), body)
            )
            if request.startswith(b"PLAY"):
                connection.sendall(b"".join(rtp_packets(path)))
                return then(connection)

    return talk


def rtp_packets(path, first=0):
    count = first
    with av.open(path) as file:
        for number, packet in enumerate(file.demux()):
            for unit in filter(None, re.split(b"\0?\0\0\1", bytes(packet))):
                count += 1
                rtp = struct.pack(">BBHII", 0x80, 96, count, number * 3600, 1) + unit
                yield struct.pack(">cBH", b"$", 0, len(rtp)) + rtp


@pytest.fixture(scope="module")
def clip(write_video, counter):
    return write_video(counter.pictures(50), "ts", bf="0")


def numbers(address, counter):
    with Stream(address, Settings()) as stream:
        return [counter.number(live.frame) for live in stream.frames()]


@pytest.mark.parametrize("address", ["https://{}/a.ts", "https://{}/a.m3u8", "rtsps://{}/a"])
def test_only_a_valid_certificate_is_accepted(address, clip, counter, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "ca.pem"))
    talk = (rtsp_camera if "rtsp" in address else http_camera)(clip)
    with serving(talk, certificates / "camera") as port:
        assert numbers(address.format(f"127.0.0.1:{port}"), counter)[:40] == list(range(40))
    for wrong in ("stranger", "elsewhere"):
        with serving(talk, certificates / wrong) as port, pytest.raises(UnavailableError):
            numbers(address.format(f"127.0.0.1:{port}"), counter)


@pytest.mark.parametrize("holder", ["camera", "stranger", "elsewhere"])
def test_rtmps_talks_only_to_a_valid_certificate(holder, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificates / "ca.pem"))
    heard = []
    with (
        serving(lambda connection: heard.append(connection.recv(1)), certificates / holder) as port,
        pytest.raises(UnavailableError),
    ):
        Stream(f"rtmps://127.0.0.1:{port}/live/a", Settings())
    assert (b"\3" in heard) == (holder == "camera")  # RTMP's handshake opens with its version


def test_a_silent_camera_is_dropped_at_the_first_timeout(clip, counter, monkeypatch):
    monkeypatch.setattr(streams, "_TIMEOUT_SECONDS", 1)
    timed_out = threading.Event()

    def resume(connection):
        timed_out.wait(60)
        connection.sendall(b"".join(rtp_packets(clip, first=66)))

    seen = []
    with (
        serving(rtsp_camera(clip, resume)) as port,
        Stream(f"rtsp://127.0.0.1:{port}/a", Settings()) as stream,
    ):
        for live in stream.frames():
            seen.append(counter.number(live.frame))
            if seen[-1] == 49:  # FFmpeg holds the last frame back until it times out
                timed_out.set()
    assert (seen, stream.broke) == (list(range(50)), True)
