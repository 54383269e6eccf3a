"""Removes the oldest events that nobody has reviewed, to keep within an age and a size."""

from collections import defaultdict
from datetime import UTC, datetime

from kinesight.events.changes import announce, changes_since
from kinesight.events.records import event_key, hour_of, id_of, is_event_id, time_of
from kinesight.store import Entry, Store


class Retention:
    """Lists each hour once, and again only when it has changed."""

    def __init__(self, store: Store, days: float, size_bytes: float) -> None:
        self._store, self._seconds, self._size_bytes = store, days * 86400, size_bytes
        self._mark: str | None = None
        # For each hour with unreviewed events: their bytes, and the id of the oldest.
        self._hours: dict[str, tuple[int, str]] = {}

    def enforce(self) -> None:
        changed, mark = changes_since(self._store, self._mark)
        if changed is None:
            self._hours, changed = {}, set(self._store.children("events"))
        for hour in {hour_of(name) if is_event_id(name) else name for name in changed}:
            self._count(hour, self._unreviewed(hour))
        self._mark = mark
        excess = sum(size for size, _ in self._hours.values()) - self._size_bytes
        for hour, (_, oldest) in sorted(self._hours.items()):
            if excess <= 0 and not self._has_expired(oldest):
                break
            events = self._unreviewed(hour)
            for id in sorted(events):
                if excess <= 0 and not self._has_expired(id):
                    break
                excess -= self._remove(id, events.pop(id))
            announce(self._store, [hour])
            self._store.remove_if_empty(hour)
            self._count(hour, events)

    def _has_expired(self, id: str) -> bool:
        return (datetime.now(UTC) - time_of(id)).total_seconds() > self._seconds

    def _unreviewed(self, hour: str) -> dict[str, list[Entry]]:
        events = defaultdict(list)
        for entry in self._store.entries(hour):
            if id := id_of(entry.key):
                events[id].append(entry)
        return {
            id: entries
            for id, entries in events.items()
            if not any(entry.key.endswith(".review") for entry in entries)
        }

    def _count(self, hour: str, events: dict[str, list[Entry]]) -> None:
        self._hours.pop(hour, None)
        if events:
            size = sum(entry.size for entries in events.values() for entry in entries)
            self._hours[hour] = size, min(events)

    def _remove(self, id: str, entries: list[Entry]) -> int:
        # It may have been reviewed since the hour was listed.
        if not self._store.exists(event_key(id, "review")):
            for entry in entries:
                self._store.delete(entry.key)
        return sum(entry.size for entry in entries)
