"""A camera or a network stream. Only the command line opens one, where its user says."""

import queue
import re
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

import av
import certifi
from av.container import InputContainer

from kinesight.errors import UnavailableError, UsageError
from kinesight.settings import Settings
from kinesight.video.containers import BARE_STREAMS, VIDEO_FORMATS, main_stream, open_container
from kinesight.video.frame import Display, Frame

SCHEMES = ("rtsp", "rtsps", "rtmp", "rtmps", "http", "https", "tcp", "udp", "rtp")
_OPTIONS = {
    "protocol_whitelist": ",".join([*SCHEMES, "tls", "crypto"]),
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
_NO_PICTURE_SECONDS = 60
# No start of an action is told this soon after it, so a rest delays none.
_REST_SECONDS = 0.45
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.5, 10
# A camera that shares the computer is read at most this many times faster than real time, and at
# most this many packets a second, apart from the burst that follows a stall.
_FASTEST_PACE, _MOST_PACKETS_PER_SECOND, _BURST_SECONDS = 2, 150, 15


def is_live(address: str) -> bool:
    return bool(re.match(r"[a-zA-Z][a-zA-Z0-9+]+://|camera:|/dev/(video\d|v4l/)", address))


def retry_waits() -> Iterator[float]:
    """The seconds to wait before each further try to connect."""
    wait = _FIRST_WAIT_SECONDS
    while True:
        yield wait
        wait = min(2 * wait, _LONGEST_WAIT_SECONDS)


def without_secrets(address: str) -> str:
    """Hides the password before an @, and values named like a password, token or key."""
    address = re.sub(r"(://[^:/]*:).*@", r"\1***@", address, flags=re.DOTALL)
    address = re.sub(r"://[^:/]*@", "://***@", address)
    secret = r"(?i)((?:pass|pwd?|pas|token|key|secret|auth|sig|credential)[a-z]*=|[?&]p=)[^&]*"
    return re.sub(secret, r"\1***", address)


# Is given each packet before it is decoded or dropped, with about its time in the stream.
OnPacket = Callable[[av.Packet, float], None]


@dataclass(frozen=True)
class LiveFrame:
    frame: Frame
    lag_seconds: float


class Stream:
    """One connection. A thread keeps receiving, so that a busy reader loses frames, not time.

    A stream that is `shared` with others cannot flood them out, and plays a recording in real time.
    """

    def __init__(
        self, address: str, settings: Settings, *, name: str | None = None, shared: bool = False
    ) -> None:
        self.name, self._is_shared = name or without_secrets(address), shared
        with ExitStack() as cleanup:
            self._container = cleanup.enter_context(
                _connect(address, self.name)
                if is_live(address)
                else open_container(_opened(address, self.name, cleanup), self.name, settings)
            )
            self.video = main_stream(self._container, self.name, settings)
            self._cleanup = cleanup.pop_all()
        self.is_recording = bool(self._container.duration) or not is_live(address)
        self._has_clock = self._container.format.name not in BARE_STREAMS
        self._waits_in_socket = self._has_clock and address.lower().startswith(("rts", "rtm"))
        self._resting_until = 0.0
        self.broke = False
        self.epoch = float("inf")  # the wall-clock time of the first frame
        self.decoded = self.dropped = 0
        self.lag_seconds = self._seconds = 0.0
        self._held_back_at = -float("inf")
        self._waiting: queue.Queue[tuple[float, av.Packet] | None] = queue.Queue(_MAX_WAITING)
        self._closing = threading.Event()
        self._receiver = threading.Thread(target=self._receive, daemon=True)
        self._receiver.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        while self._receiver.is_alive():
            with suppress(queue.Empty):
                self._waiting.get(timeout=0.05)
        self._cleanup.close()

    @property
    def is_flooding(self) -> bool:
        return not self.is_recording and time.monotonic() - self._held_back_at < _MAX_LAG_SECONDS

    @property
    def is_drained(self) -> bool:
        return self._waiting.empty()

    @property
    def age_seconds(self) -> float:
        """How long ago the latest frame was filmed, wherever it has been held up since."""
        return time.time() - self.epoch - self._seconds

    def rest(self) -> None:
        """Lets the next frames gather, as taking several at once costs far less than one by one.

        They gather in the socket, unless they are timed by their arrival or could be lost there.
        """
        if self.age_seconds < _REST_SECONDS:
            if self._waits_in_socket:
                self._resting_until = time.monotonic() + _REST_SECONDS
            self._closing.wait(_REST_SECONDS + 0.01)

    def stop(self) -> None:
        """Ends `frames` at once, from any thread."""
        self._closing.set()
        with suppress(queue.Full):
            self._waiting.put_nowait(None)

    def frames(self, on_packet: OnPacket | None = None) -> Iterator[LiveFrame]:
        """Until the connection ends. Times count from its first frame and never go back."""
        display, previous = None, None
        for arrival, picture in self._pictures(on_packet):
            stamp = picture.time if self._has_clock and picture.pts is not None else arrival
            if previous:
                waited, step = arrival - previous[0], stamp - previous[1]
                self._seconds += step if 0 <= step < waited + _CLOCK_JUMP_SECONDS else waited
                self.epoch += _CLOCK_DRIFT * waited
            previous = arrival, stamp
            lag = time.monotonic() - arrival
            # The frame that was delayed least tells best when the first one was filmed.
            self.epoch = min(self.epoch, time.time() - lag - self._seconds)
            self.decoded, self.lag_seconds = self.decoded + 1, lag
            display = display or Display(picture, self.video.sample_aspect_ratio)
            frame = Frame(self._seconds, picture, display)
            yield LiveFrame(frame, 0 if self.is_recording else lag)

    def _pictures(self, on_packet: OnPacket | None) -> Iterator[tuple[float, av.VideoFrame]]:
        decoder, needs_keyframe, arrival = self.video.codec_context, True, 0.0
        pictured, is_behind = time.monotonic(), False
        for arrival, packet in iter(self._waiting.get, None):
            self.broke |= arrival - pictured > _NO_PICTURE_SECONDS
            if self._closing.is_set() or arrival - pictured > _NO_PICTURE_SECONDS:
                break
            if on_packet:
                on_packet(packet, self._seconds + (arrival - pictured if self.decoded else 0))
            late = time.monotonic() - arrival > _MAX_LAG_SECONDS and not self.is_recording
            needs_keyframe = late or (needs_keyframe and not packet.is_keyframe)
            is_behind = late or (is_behind and needs_keyframe)
            self.dropped += is_behind
            if not needs_keyframe:
                # Networks lose packets, and the picture mends itself at the next keyframe.
                with suppress(av.FFmpegError):
                    for picture in decoder.decode(packet):
                        pictured = arrival
                        yield arrival, picture
        with suppress(av.FFmpegError):
            yield from ((arrival, picture) for picture in decoder.decode(None))

    def _receive(self) -> None:
        try:
            asked = time.monotonic()
            wait_for_turn = self._pacer()
            for packet in self._container.demux(self.video):
                # At a timeout FFmpeg first gives the frame that it held back, and would wait again.
                self.broke |= time.monotonic() - asked >= _TIMEOUT_SECONDS
                if packet.size:
                    if self._is_shared:
                        wait_for_turn(packet)
                    self._waiting.put((time.monotonic(), packet))
                if self._closing.is_set() or self.broke:
                    break
                if (rest := self._resting_until - time.monotonic()) > 0:
                    time.sleep(rest)
                asked = time.monotonic()
        except av.FFmpegError:
            self.broke = True
        finally:
            self._waiting.put(None)

    def _pacer(self) -> Callable[[av.Packet], None]:
        pace, burst = (1, 0) if self.is_recording else (_FASTEST_PACE, _BURST_SECONDS)
        # A bare stream's times are FFmpeg's guess.
        unit = float(self.video.time_base or 0) if self.is_recording or self._has_clock else 0
        due, latest = time.monotonic() - burst, None

        def wait_for_turn(packet: av.Packet) -> None:
            nonlocal due, latest
            stamp = packet.pts if packet.dts is None else packet.dts
            step = 0.0 if stamp is None or latest is None else unit * (stamp - latest)
            # A small step back is a frame out of order, and a large one a new clock.
            if stamp is not None and not -1 < step < 0:
                latest = stamp
            seconds = step / pace if 0 < step < _CLOCK_JUMP_SECONDS else 0
            now = time.monotonic()
            due = max(due + max(seconds, 1 / _MOST_PACKETS_PER_SECOND), now - max(burst, 1))
            if due > now:
                self._held_back_at = due
                self._closing.wait(due - now)

        return wait_for_turn


def _opened(path: str, name: str, cleanup: ExitStack) -> BinaryIO:
    try:
        return cleanup.enter_context(Path(path).open("rb"))
    except OSError as error:
        raise UnavailableError(f"{name} cannot be opened: {error.strerror}.") from None


def _connect(address: str, name: str) -> InputContainer:
    scheme, _, rest = address.partition("://")
    if scheme.lower() in SCHEMES:
        # PyAV's GnuTLS looks for authorities only where the system that built it keeps them.
        authorities = {"ca_file": ssl.get_default_verify_paths().cafile or certifi.where()}
        target, device, options = f"{scheme.lower()}://{rest}", None, _OPTIONS | authorities
    elif rest:
        raise UsageError(f"{name} cannot be followed: use one of {', '.join(SCHEMES)}.")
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
