"""A SQLite copy of the store's events, behind their paged list. Delete it, and it is rebuilt."""

import logging
import math
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, get_args

from kinesight.errors import FormatError, UnavailableError
from kinesight.events.cameras import digest
from kinesight.events.changes import changes_since
from kinesight.events.records import CameraEvent, find_event, hour_of, id_of, is_event_id
from kinesight.storage.catalogue import Catalogue
from kinesight.store import Store
from kinesight_services.schemas import Page

log = logging.getLogger("kinesight.index")
Kind = Literal["unreviewed", "reviewed", "end", "health"]

# Whatever the filters, each kind's share of a page is one range of an index.
# `owed` has the ids of the events, and the prefixes of the hours, that must be read again.
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS events (id PRIMARY KEY, hour, kind, camera, label, tag, body);
CREATE INDEX IF NOT EXISTS by_hour ON events (hour);
CREATE INDEX IF NOT EXISTS by_kind ON events (kind, id);
CREATE INDEX IF NOT EXISTS by_kind_camera ON events (kind, camera, id);
CREATE INDEX IF NOT EXISTS by_kind_label ON events (kind, label, id);
CREATE INDEX IF NOT EXISTS by_kind_camera_label ON events (kind, camera, label, id);
CREATE TABLE IF NOT EXISTS owed (is_event, name, PRIMARY KEY (is_event, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS position (only PRIMARY KEY, mark);
"""
# How long a request helps an index that is behind, before it answers with what is there.
_REQUEST_SECONDS = 2
_BATCH = 100


class EventIndex:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._each = store, Catalogue(store).each
        self._path = folder / f"events-{digest(f'{store.folder or store.url}{_SCHEMA}')}.sqlite"
        self._connection: sqlite3.Connection | None = None
        self._lock, self._catching_up = threading.Lock(), threading.Lock()

    def page(
        self,
        *,
        kinds: Collection[Kind],
        camera: str | None,
        label: str | None,
        cursor: str | None,
        limit: int,
    ) -> Page[CameraEvent]:
        """Newest first."""
        self.catch_up(_REQUEST_SECONDS)
        given = {"camera": camera, "label": label and label.casefold()}
        columns = ["kind", *(name for name, value in given.items() if value)]
        query = (
            f"SELECT id, body FROM events INDEXED BY by_{'_'.join(columns)} "
            f"WHERE {' AND '.join(f'{name} = :{name}' for name in columns)} AND id < :cursor "
            "ORDER BY id DESC LIMIT :limit + 1"
        )
        values = given | {"cursor": cursor or "g", "limit": limit}
        with self._transaction() as database:
            found = [
                row
                for kind in set(kinds or get_args(Kind))
                for row in database.execute(query, values | {"kind": kind})
            ]
        found.sort(reverse=True)
        items = [CameraEvent.model_validate_json(body) for _, body in found[:limit]]
        return Page(items=items, next=items[-1].id if len(found) > limit else None)

    def catch_up(self, seconds: float = math.inf) -> None:
        """Reads what has changed: single events first, and then whole hours from the newest."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if not self._catching_up.acquire(timeout=min(left, 3600)):
                return
            try:
                if not self._step():
                    return
            finally:
                self._catching_up.release()

    def _step(self) -> bool:
        """Returns whether more is owed."""
        self._note_changes()
        with self._transaction() as database:
            query = "SELECT name FROM owed ORDER BY is_event DESC, name DESC LIMIT ?"
            owed = [name for (name,) in database.execute(query, (_BATCH + 1,))]
        done = [name for name in owed[:_BATCH] if is_event_id(name)]
        tags = dict.fromkeys(done, "")
        if owed and not done:
            done, tags = owed[:1], self._differences(owed[0])
        events = self._each(self._read, tags) if tags else []
        with self._transaction() as database:
            database.executemany("DELETE FROM events WHERE id = ?", zip(tags))
            rows = [_row(event, tags[event.id]) for event in events if event]
            database.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
            database.executemany(
                "DELETE FROM owed WHERE is_event IN (0, 1) AND name = ?", zip(done)
            )
        return len(owed) > len(done)

    def _note_changes(self) -> None:
        with self._transaction() as database:
            [(known,)] = database.execute("SELECT max(mark) FROM position")
        changed, mark = changes_since(self._store, known)
        if mark == known:
            return
        stored = self._store.children("events") if changed is None else changed
        with self._transaction() as database:
            if changed is None:
                database.execute("INSERT OR IGNORE INTO owed SELECT DISTINCT 0, hour FROM events")
            rows = [(is_event_id(name), name) for name in stored]
            database.executemany("INSERT OR IGNORE INTO owed VALUES (?, ?)", rows)
            database.execute("INSERT OR REPLACE INTO position VALUES (0, ?)", (mark,))

    def _differences(self, hour: str) -> dict[str, str]:
        """The present tag of each of an hour's events that the index has otherwise."""
        listed: dict[str, str] = defaultdict(str)
        for entry in sorted(self._store.entries(hour), key=lambda entry: entry.key):
            if entry.key.endswith((".json", ".review")) and (id := id_of(entry.key)):
                listed[id] += entry.tag
        with self._transaction() as database:
            known = dict(database.execute("SELECT id, tag FROM events WHERE hour = ?", (hour,)))
        return {id: listed[id] for id in {*listed, *known} if listed.get(id) != known.get(id)}

    def _read(self, id: str) -> CameraEvent | None:
        try:
            event = find_event(self._store, id)
        except FormatError as error:
            log.warning("%s", error)
            return None
        return event if event and event.id == id else None

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                if not self._connection:
                    connection = sqlite3.connect(self._path, check_same_thread=False, timeout=30)
                    self._connection = connection.executescript(_SCHEMA).connection
                with self._connection:
                    yield self._connection
            except sqlite3.DatabaseError as error:
                self._connection = None
                if not isinstance(error, sqlite3.OperationalError):
                    for suffix in ("", "-wal", "-shm"):
                        Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                raise UnavailableError(f"The index {self._path} failed: {error}.") from error


def _row(event: CameraEvent, tag: str) -> tuple[str | None, ...]:
    kind: Kind = "end" if event.event == "end" else "health"
    if event.is_reviewable:
        kind = "reviewed" if event.review else "unreviewed"
    label, body = event.label and event.label.casefold(), event.model_dump_json(exclude_none=True)
    return event.id, hour_of(event.id), kind, event.camera, label, tag, body
