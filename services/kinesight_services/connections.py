"""Closes connections whose clients have stalled, so that they cannot use up the server's files."""

import asyncio
import json
import sys
from functools import cache

from uvicorn.protocols.http.h11_impl import H11Protocol

# The time for a request's whole head, and the longest silence within its body.
STALL_SECONDS = 30.0
_WANTED_FILES = 10_240


@cache
def connection_limit() -> int:
    """Raises this process's limit on open files, and returns how many connections fit in it."""
    files = _WANTED_FILES
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        files = files if hard == resource.RLIM_INFINITY else min(files, hard)
        if 0 <= soft < files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (files, hard))
    # An upload holds a socket and a temporary file, and the rest of the server needs files too.
    return files // 3


class TimedProtocol(H11Protocol):
    """Uvicorn itself times only the pause between two requests."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.heard = self.loop.time()
        self._timer = self.loop.call_later(STALL_SECONDS, self._check)
        if len(self.connections) > connection_limit():
            # The connection that has been silent for longest makes room at once.
            timed = (each for each in self.connections if isinstance(each, TimedProtocol))
            waiting = (each for each in timed if each.waits_for_client())
            min(waiting, key=lambda each: each.heard, default=self).give_up()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # Only the first bytes of a head count, so that it cannot be sent a byte at a time.
        if self._is_answering() or not self.conn.trailing_data[0]:
            self.heard = self.loop.time()
        super().data_received(data)

    def waits_for_client(self) -> bool:
        if self.transport.is_closing() or self.flow.read_paused:
            return False
        if self._is_answering():
            return self.cycle.more_body
        return not self.transport.get_write_buffer_size()

    def give_up(self) -> None:
        if self._is_answering() and not self.cycle.response_started:
            message = "The request stalled before all of it had arrived."
            body = json.dumps({"error": {"code": "stalled", "message": message}}).encode()
            self.transport.write(
                b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n"
                b"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%b"
                % (len(body), body)
            )
        self.transport.abort()

    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _check(self) -> None:
        now = self.loop.time()
        if not self.waits_for_client() or self.timeout_keep_alive_task:
            self.heard = now
        if now - self.heard < STALL_SECONDS:
            self._timer = self.loop.call_at(self.heard + STALL_SECONDS, self._check)
        else:
            self.give_up()
