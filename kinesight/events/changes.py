"""One small object names the latest changes to events, so that no reader has to list them."""

import json
import secrets
from collections.abc import Iterable
from contextlib import suppress

from kinesight.errors import FormatError
from kinesight.storage.locks import update
from kinesight.store import Store

CHANGES_KEY = "event-changes.json"
# A change is a random mark, and an event's id or the prefix of a whole hour.
Changes = list[tuple[str, str]]
_KEPT = 1000


def announce(store: Store, changed: Iterable[str]) -> None:
    added = [(secrets.token_hex(6), name) for name in dict.fromkeys(changed)]

    def extended(content: bytes | None) -> bytes:
        return json.dumps([*_parsed(store, content), *added][-_KEPT:]).encode()

    if added:
        update(store, CHANGES_KEY, extended)


def changes_since(store: Store, mark: str | None) -> tuple[set[str] | None, str]:
    """What has changed after a mark, and the next mark. None means that anything may have."""
    changes = _parsed(store, store.find(CHANGES_KEY))
    marks = [each for each, _ in changes] or [""]
    if mark not in marks:
        return None, marks[-1]
    return {name for _, name in changes[marks.index(mark) + 1 :]}, marks[-1]


def _parsed(store: Store, content: bytes | None) -> Changes:
    with suppress(FormatError):
        return store.parse(CHANGES_KEY, content or b"[]", Changes)
    return []
