"""A camera or a network stream. Only the command line opens one, where its user says."""

import queue
import re
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import av
import certifi
from av.container import InputContainer

from kinesight.errors import UnavailableError, UsageError, VideoError
from kinesight.settings import Settings
from kinesight.video.containers import BARE_STREAMS, VIDEO_FORMATS, main_stream
from kinesight.video.frame import Display, Frame

_SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp", "rtp")
_OPTIONS = {
    "protocol_whitelist": ",".join([*_SCHEMES, "tls", "crypto"]),
    "format_whitelist": f"{VIDEO_FORMATS},rtsp,rtp,hls,aac,live_flv",
    "rtsp_flags": "prefer_tcp",
    "tls_verify": "1",
    "analyzeduration": "500000",
    "overrun_nonfatal": "1",
}
_TIMEOUT_SECONDS = 10
_MAX_LAG_SECONDS = 2
_MAX_WAITING = 300
_CLOCK_JUMP_SECONDS = 30
_CLOCK_DRIFT = 0.002


def without_secrets(address: str) -> str:
    """Hides the password before an @, and values named like a password, token or key."""
    address = re.sub(r"(://[^:/]*:).*@", r"\1***@", address, flags=re.DOTALL)
    address = re.sub(r"://[^:/]*@", "://***@", address)
    secret = r"(?i)((?:pass|pwd?|pas|token|key|secret|auth|sig|credential)[a-z]*=|[?&]p=)[^&]*"
    return re.sub(secret, r"\1***", address)


@dataclass(frozen=True)
class LiveFrame:
    frame: Frame
    lag_seconds: float


class Stream:
    """One connection. A thread keeps receiving, so that a busy reader loses frames, not time."""

    def __init__(self, address: str, settings: Settings) -> None:
        self.name = without_secrets(address)
        self._container = _connect(address, self.name)
        try:
            self._stream = main_stream(self._container, self.name, settings)
        except VideoError:
            self._container.close()
            raise
        self.is_recording = bool(self._container.duration)
        self.broke = False
        self.epoch = float("inf")  # the wall-clock time of the first frame
        self._waiting: queue.Queue[tuple[float, av.Packet] | None] = queue.Queue(_MAX_WAITING)
        self._closing = False
        self._receiver = threading.Thread(target=self._receive, daemon=True)
        self._receiver.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        while self._receiver.is_alive():
            with suppress(queue.Empty):
                self._waiting.get(timeout=0.05)
        self._container.close()

    def frames(self) -> Iterator[LiveFrame]:
        """Until the connection ends. Times count from its first frame and never go back."""
        has_clock = self._container.format.name not in BARE_STREAMS
        display, previous, seconds = None, None, 0.0
        for arrival, picture in self._pictures():
            stamp = picture.time if has_clock and picture.pts is not None else arrival
            if previous:
                waited, step = arrival - previous[0], stamp - previous[1]
                seconds += step if 0 <= step < waited + _CLOCK_JUMP_SECONDS else waited
                self.epoch += _CLOCK_DRIFT * waited
            previous = arrival, stamp
            lag = time.monotonic() - arrival
            # The frame that was delayed least tells best when the first one was filmed.
            self.epoch = min(self.epoch, time.time() - lag - seconds)
            display = display or Display(picture, self._stream.sample_aspect_ratio)
            yield LiveFrame(Frame(seconds, picture, display), 0 if self.is_recording else lag)

    def _pictures(self) -> Iterator[tuple[float, av.VideoFrame]]:
        decoder, needs_keyframe, arrival = self._stream.codec_context, True, 0.0
        for arrival, packet in iter(self._waiting.get, None):
            late = time.monotonic() - arrival > _MAX_LAG_SECONDS and not self.is_recording
            needs_keyframe = late or (needs_keyframe and not packet.is_keyframe)
            if not needs_keyframe:
                # Networks lose packets, and the picture mends itself at the next keyframe.
                with suppress(av.FFmpegError):
                    yield from ((arrival, picture) for picture in decoder.decode(packet))
        with suppress(av.FFmpegError):
            yield from ((arrival, picture) for picture in decoder.decode(None))

    def _receive(self) -> None:
        try:
            asked = time.monotonic()
            for packet in self._container.demux(self._stream):
                # At a timeout FFmpeg first gives the frame that it held back, and would wait again.
                self.broke = time.monotonic() - asked >= _TIMEOUT_SECONDS
                if packet.size:
                    self._waiting.put((time.monotonic(), packet))
                if self._closing or self.broke:
                    break
                asked = time.monotonic()
        except av.FFmpegError:
            self.broke = True
        finally:
            self._waiting.put(None)


def _connect(address: str, name: str) -> InputContainer:
    scheme, _, rest = address.partition("://")
    if scheme.lower() in _SCHEMES:
        # PyAV's GnuTLS looks for authorities only where the system that built it keeps them.
        authorities = {"ca_file": ssl.get_default_verify_paths().cafile or certifi.where()}
        target, device, options = f"{scheme.lower()}://{rest}", None, _OPTIONS | authorities
    elif rest:
        raise UsageError(f"{name} cannot be followed: use one of {', '.join(_SCHEMES)}.")
    else:
        target, device, options = *_camera(address.removeprefix("camera:")), {}
    try:
        return av.open(
            target,
            "r",
            device,
            container_options=options,
            timeout=_TIMEOUT_SECONDS,
            metadata_errors="replace",
        )
    except av.FFmpegError as error:
        # FFmpeg's own error repeats the address, password and all.
        reason = "it does not answer" if isinstance(error, av.ExitError) else error.strerror
    raise UnavailableError(f"{name} cannot be opened: {reason}.")


def _camera(which: str) -> tuple[str, str]:
    """The device, and FFmpeg's name for this system's camera interface."""
    if sys.platform == "darwin":
        return which, "avfoundation"
    if sys.platform == "win32":
        return f"video={which}", "dshow"
    return f"/dev/video{which}" if which.isdigit() else which, "v4l2"
