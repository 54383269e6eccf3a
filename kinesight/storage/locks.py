"""Read, change and write a key so that no other process's change is lost.

A folder has no compare-and-swap, so the lock is a key that only one writer can create.
"""

import hashlib
import random
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kinesight.errors import UnavailableError
from kinesight.store import Store

TOKEN_BYTES = 32
# A lock that keeps one holder for this long was left by a process that died.
_ABANDONED_SECONDS = 20.0


def update(store: Store, key: str, change: Callable[[bytes | None], bytes | None]) -> bytes | None:
    """Replaces a key's content, durably, with what `change` makes of it. None means no key."""
    with _locked(store, key) as deadline:
        old = store.find(key)
        new = change(old)
        if new != old:
            if time.monotonic() > deadline:
                raise UnavailableError(f"The store {store.url} was too slow to change {key}.")
            if new is None:
                store.delete(key, durable=True)
            else:
                store.put(key, new, durable=True)
        return new


@contextmanager
def _locked(store: Store, name: str) -> Iterator[float]:
    """Yields the time until which a write can begin before others may break the lock."""
    key = f"locks/{hashlib.sha256(name.encode()).hexdigest()[:32]}"
    token = secrets.token_hex(TOKEN_BYTES // 2).encode()
    # The wait is timed on this machine, so a wrong clock elsewhere cannot break a lock.
    holder, since = None, 0.0
    while True:
        now = time.monotonic()
        if store.create(key, token):
            break
        found = store.find(key)
        if found != holder:
            holder, since = found, time.monotonic()
        elif found is not None and (len(found) != TOKEN_BYTES or now - since > _ABANDONED_SECONDS):
            # Only one waiter at a time may break it, or the second would remove the first's lock.
            with _locked(store, f"{name} {found!r}"):
                _release(store, key, found)
        time.sleep(random.uniform(0.002, 0.03))
    try:
        yield now + _ABANDONED_SECONDS / 2
    finally:
        _release(store, key, token)


def _release(store: Store, key: str, token: bytes) -> None:
    if store.find(key) == token:
        store.delete(key)
