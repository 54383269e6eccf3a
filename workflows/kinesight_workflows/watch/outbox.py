"""Delivers each alert at least once, and a camera's alerts in the order that they were raised.

An alert is on this machine's disk before it is sent. A copy in the store lets another watcher send
it if this machine is lost, but no delivery waits for the store.
"""

import json
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping
from typing import Protocol

from kinesight.errors import KinesightError
from kinesight.events.cameras import digest
from kinesight.events.records import CameraEvent
from kinesight.store import Store
from kinesight_workflows.watch.spool import Spool

log = logging.getLogger("kinesight.watch")
_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.25, 5
_TRIES_IF_REJECTED = 6


class RejectedError(KinesightError):
    """The receiver works, and will not have this alert."""


class Receiver(Protocol):
    name: str

    def send(self, event: CameraEvent, body: bytes) -> None:
        """Returns once the receiver has the alert, and otherwise raises a KinesightError."""


class Outbox:
    """An alert's key is `outbox/<camera>/<receiver>/<order>-<id>`. Each receiver has a thread."""

    def __init__(
        self, spool: Spool, receivers: Mapping[str, Receiver], wake: Callable[[], None]
    ) -> None:
        self._spool, self._receivers, self._wake = spool, receivers, wake
        self._changed = threading.Condition()
        # The keys that wait, by receiver and then by camera.
        self._queues: dict[str, dict[str, deque[str]]] = {name: {} for name in receivers}
        self._uncopied: set[str] = set()
        self._delivered: set[str] = set()
        self._order, self._is_closed = 0, False

    def start(self) -> None:
        for name in self._receivers:
            threading.Thread(target=self._deliver, args=(name,), daemon=True).start()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def waiting(self, camera: str | None = None) -> int:
        with self._changed:
            return sum(
                len(keys)
                for queues in self._queues.values()
                for name, keys in queues.items()
                if camera is None or name == digest(camera)
            )

    @property
    def is_copied(self) -> bool:
        return not self._uncopied and not self._delivered

    def add(self, event: CameraEvent, receivers: Iterable[str]) -> None:
        body = json.dumps(event.as_json()).encode()
        for receiver in receivers:
            with self._changed:
                self._order = max(self._order + 1, time.time_ns())
                key = f"outbox/{digest(event.camera)}/{receiver}/{self._order:016x}-{event.id}"
            self._spool.put(key, body)
            self._queue([key])

    def load(self) -> None:
        """Finds what earlier watchers left in the spool."""
        with self._changed:
            self._queue(self._spool.sizes("outbox"))

    def adopt(self, store: Store, camera: str) -> None:
        """Takes on the alerts that a camera's last watcher did not deliver."""
        found = {key: store.find(key) for key in store.keys(f"outbox/{digest(camera)}")}
        with self._changed:
            bodies = {key: body for key, body in found.items() if key not in self._delivered}
            self._queue(
                [key for key, body in bodies.items() if body and self._spool.put(key, body)]
            )

    def copy_to(self, store: Store) -> None:
        with self._changed:
            uncopied, delivered = sorted(self._uncopied), sorted(self._delivered)
        for key in uncopied:
            if body := self._spool.find(key):
                store.put(key, body, durable=True)
            self._uncopied.discard(key)
        for key in delivered:
            store.delete(key)
            self._delivered.discard(key)

    def _queue(self, keys: Iterable[str]) -> None:
        with self._changed:
            for key in sorted(keys):
                _, camera, receiver, name = key.split("/")
                if receiver not in self._queues:
                    log.warning(
                        "The alert %s is dropped: its address has left the file.", name[17:]
                    )
                    self._forget(key)
                    continue
                self._order = max(self._order, int(name[:16], 16))
                queue = self._queues[receiver].setdefault(camera, deque())
                if not queue or queue[-1] < key:
                    queue.append(key)
                else:
                    self._queues[receiver][camera] = deque(sorted({*queue, key}))
                self._uncopied.add(key)
            self._changed.notify_all()
        self._wake()

    def _forget(self, key: str) -> None:
        self._spool.delete(key)
        self._uncopied.discard(key)
        self._delivered.add(key)
        self._wake()

    def _deliver(self, name: str) -> None:
        receiver, queues = self._receivers[name], self._queues[name]
        failures, rejections, due = Counter[str](), Counter[str](), dict[str, float]()
        while True:
            with self._changed:
                if self._is_closed:
                    return
                turns = [(due.get(camera, 0), keys[0], camera) for camera, keys in queues.items()]
                if not turns or min(turns)[0] > time.monotonic():
                    self._changed.wait(min(turns)[0] - time.monotonic() if turns else None)
                    continue
                _, key, camera = min(turns)
            try:
                self._send(receiver, key)
            except Exception as error:
                rejections[key] += isinstance(error, RejectedError)
                if rejections[key] < _TRIES_IF_REJECTED:
                    if not failures:
                        is_bug = not isinstance(error, KinesightError)
                        log.warning("Alerts wait for %s: %s", receiver.name, error, exc_info=is_bug)
                    wait = _FIRST_WAIT_SECONDS * 2 ** min(failures[camera], 10)
                    failures[camera] += 1
                    due[camera] = time.monotonic() + min(wait, _LONGEST_WAIT_SECONDS)
                    continue
                # Otherwise it would hold back all of its camera's later alerts.
                log.error("The alert %s is given up by %s: %s", key[-24:], receiver.name, error)
            if failures.pop(camera, 0) and not failures:
                log.info("Alerts reach %s again.", receiver.name)
            del rejections[key]
            due[camera] = time.monotonic()
            with self._changed:
                queues[camera].remove(key)
                if not queues[camera]:
                    del queues[camera]
                self._forget(key)

    def _send(self, receiver: Receiver, key: str) -> None:
        body = self._spool.find(key) or b""
        try:
            event = CameraEvent.model_validate_json(body)
        except ValueError:
            log.error("The alert %s is damaged, and cannot be sent.", key[-24:])
        else:
            receiver.send(event, body)
