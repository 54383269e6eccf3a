"""A folder on this machine for what has not yet reached its receiver or the store."""

import itertools
import logging
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from kinesight.errors import UnavailableError, UsageError
from kinesight.store import Store

log = logging.getLogger("kinesight.watch")
_PREFIXES = ("outbox", "events")
_NAME_KEY = "name"


class Spool:
    """Each watcher of a file locks the first free slot, so one that restarts finds its own again.

    Keys are those of the store. What a full disk refuses is held in memory, if it is needed.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._unwritten: dict[str, bytes] = {}
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for slot in map(str, itertools.count()):
                self._slot_lock = FileLock(folder / f"{slot}.lock", thread_local=False)
                with suppress(Timeout):
                    self._slot_lock.acquire(blocking=False)
                    break
            self._files = Store(folder / slot)
            self.name = (self.find(_NAME_KEY) or secrets.token_hex(4).encode()).decode()
            self._files.put(_NAME_KEY, self.name.encode(), durable=True)
        except (OSError, UnavailableError) as error:
            raise UsageError(
                f"Alerts cannot be kept in {folder}, so set KINESIGHT_STATE_DIR: {error}"
            ) from None

    def close(self) -> None:
        self._slot_lock.release()

    def put(self, key: str, content: bytes, *, is_needed: bool = True) -> bool:
        try:
            self._files.put(key, content, durable=is_needed)
            self._unwritten.pop(key, None)
        except UnavailableError as error:
            if not self._unwritten:
                log.warning("%s", error)
            if not is_needed:
                return False
            self._unwritten[key] = content
        return True

    def find(self, key: str) -> bytes | None:
        return self._unwritten.get(key) or self._files.find(key)

    def delete(self, key: str) -> None:
        self._unwritten.pop(key, None)
        with suppress(UnavailableError):
            self._files.delete(key)

    def sizes(self, prefix: str) -> dict[str, int]:
        """Of what is on disk. Folders that have become empty are removed."""
        for folder in self._files.children(prefix):
            self._files.remove_if_empty(folder)
        return {entry.key: entry.size for entry in self._files.entries(prefix)}

    def inherit(self) -> bool:
        """Takes over what this machine's dead watchers left. Returns whether there was any."""
        found = False
        for lock in self._folder.glob("*.lock"):
            with suppress(Timeout), self._abandoned(lock) as files:
                for key in [key for prefix in _PREFIXES for key in files.keys(prefix)]:
                    found = self.put(key, files.get(key))
                    files.delete(key)
        return found

    @contextmanager
    def _abandoned(self, lock: Path) -> Iterator[Store]:
        with self._lock, FileLock(lock, blocking=False):
            yield Store(lock.with_suffix(""))
