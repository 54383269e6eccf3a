"""Brings events from the spool into the store, whenever the store can be reached."""

import logging
import threading
from collections.abc import Callable

import av

from kinesight.events.changes import announce
from kinesight.events.records import CameraEvent, Part, event_key, id_of
from kinesight.store import Store
from kinesight_workflows.watch.footage import playable
from kinesight_workflows.watch.spool import Spool

log = logging.getLogger("kinesight.watch")
# Beyond this, events wait for the store without pictures and clips.
_MOST_WAITING_BYTES = 2**30
_BATCH = 30


class Archive:
    def __init__(self, spool: Spool, wake: Callable[[], None]) -> None:
        self._spool, self._wake, self._lock = spool, wake, threading.Lock()
        # The size of each waiting object, in the order of their last writes.
        self._waiting: dict[str, int] = {}
        self._rewritten: set[str] = set()
        self._bytes = 0

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    def load(self) -> None:
        """Finds what earlier watchers left in the spool."""
        with self._lock:
            found = self._spool.sizes("events")
            for key in sorted(filter(id_of, found), key=lambda key: (key.endswith("json"), key)):
                self._queue(key, found[key])

    def keep(self, event: CameraEvent) -> None:
        """Also for an event that has changed."""
        self._add(event_key(event.id), event.model_dump_json(exclude_none=True).encode(), True)

    def attach(self, event: CameraEvent, part: Part, content: bytes) -> bool:
        has_room = self._bytes < _MOST_WAITING_BYTES
        return has_room and self._add(event_key(event.id, part), content, False)

    def next_batch(self) -> list[str]:
        with self._lock:
            self._rewritten.clear()
            return list(self._waiting)[:_BATCH]

    def upload(self, store: Store, keys: list[str]) -> None:
        """An object leaves the spool only once the store's readers have been told of it."""
        for key in keys:
            if content := self._content(key):
                store.put(key, content, durable=True)
        announce(store, filter(None, (id_of(key) for key in keys if key.endswith(".json"))))
        with self._lock:
            for key in set(keys) - self._rewritten:
                self._spool.delete(key)
                self._bytes -= self._waiting.pop(key)

    def _content(self, key: str) -> bytes | None:
        content = self._spool.find(key)
        if not content or not key.endswith(".mp4"):
            return content
        try:
            clip = playable(content)
        except (av.FFmpegError, ValueError, LookupError):
            log.warning("The clip %s cannot be decoded, and is left out.", key)
            return None
        if clip is not content:
            # So that it is not encoded again for every try at a store that is down.
            self._spool.put(key, clip, is_needed=False)
        return clip

    def _add(self, key: str, content: bytes, is_needed: bool) -> bool:
        with self._lock:
            if is_kept := self._spool.put(key, content, is_needed=is_needed):
                self._queue(key, len(content))
        return is_kept

    def _queue(self, key: str, size: int) -> None:
        self._bytes += size - self._waiting.pop(key, 0)
        self._waiting[key] = size
        self._rewritten.add(key)
        self._wake()
