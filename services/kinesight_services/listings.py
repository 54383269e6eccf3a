"""A SQLite copy of the store's records, behind the paged lists. Delete it, and it is rebuilt."""

import hashlib
import json
import logging
import math
import sqlite3
import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from kinesight.clips import TICKS_PER_SECOND
from kinesight.errors import NotFoundError, StoreRefusedError, UnavailableError, UsageError
from kinesight.features import LONGEST_CLIP_TICKS
from kinesight.jobs.records import Job, Status, overall
from kinesight.storage.catalogue import Catalogue, LabelledClip, StoredVideo
from kinesight.store import Store
from kinesight_services.schemas import Dataset, DatasetVideo, ListedVideo, Page

log = logging.getLogger("kinesight.index")

# A clip has a row for each filter (facet) that finds it, so that a page is one range of an index.
_ALL, _UNLABELLED, _LABEL = "all", "unlabelled", "label:"
_SCHEMA = """
PRAGMA journal_mode = WAL;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS objects (key PRIMARY KEY, tag) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS videos (id PRIMARY KEY, position, status, body);
CREATE INDEX IF NOT EXISTS videos_in_order ON videos (position);
CREATE INDEX IF NOT EXISTS videos_by_status ON videos (status, position);
CREATE TABLE IF NOT EXISTS jobs (video_id, key, status, PRIMARY KEY (video_id, key)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS clips (
    key, dataset, facet, position, video_position, name, body, PRIMARY KEY (key, facet)
);
CREATE INDEX IF NOT EXISTS clips_by_video ON clips (dataset, facet, video_position);
CREATE INDEX IF NOT EXISTS clips_in_order ON clips (dataset, facet, position);
CREATE TABLE IF NOT EXISTS counts (dataset, facet, clips, PRIMARY KEY (dataset, facet));
CREATE TRIGGER IF NOT EXISTS counted AFTER INSERT ON clips BEGIN
    INSERT INTO counts VALUES (new.dataset, new.facet, 1)
    ON CONFLICT DO UPDATE SET clips = clips + 1;
END;
CREATE TRIGGER IF NOT EXISTS discounted AFTER DELETE ON clips BEGIN
    UPDATE counts SET clips = clips - 1 WHERE dataset = old.dataset AND facet = old.facet;
    DELETE FROM counts WHERE dataset = old.dataset AND facet = old.facet AND clips = 0;
END;
CREATE TEMP TABLE listed (key PRIMARY KEY, tag) WITHOUT ROWID;
"""
_DIFFERENCES = """
SELECT key FROM listed LEFT JOIN objects USING (key) WHERE objects.tag IS NOT listed.tag
UNION ALL SELECT key FROM objects WHERE key NOT IN (SELECT key FROM listed)
"""
_IS_WHOLE = "(key LIKE '%/0.000-end.json')"
_BATCH = 1000
_LONGEST_CLIP_SECONDS = LONGEST_CLIP_TICKS / TICKS_PER_SECOND


class Listings:
    def __init__(self, store: Store, folder: Path) -> None:
        self._store, self._catalogue = store, Catalogue(store)
        self._lock = threading.Lock()
        self.complete = threading.Event()
        name = hashlib.sha256(f"{store.folder or store.url}{_SCHEMA}".encode()).hexdigest()[:16]
        self._path = folder / f"{name}.sqlite"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                self._connect()
            except sqlite3.DatabaseError:
                self._start_afresh()
        except (OSError, sqlite3.Error) as error:
            raise UsageError(f"The index cannot be kept in {folder}: {error}.") from None

    def refresh(self, keys: Iterable[str]) -> None:
        """Reads these keys again. After a failure, the lists lag until `resynchronise`."""
        try:
            self._apply([self._read(key) for key in keys])
        except (UnavailableError, StoreRefusedError) as error:
            log.warning("The lists lag behind the store: %s", error)

    def resynchronise(self) -> None:
        """Catches up with whatever other processes have written or deleted."""
        with self._transaction() as database:
            database.execute("DELETE FROM listed")
        for prefix in ("records", "jobs", "labels"):
            entries = self._store.entries(prefix)
            while batch := [(entry.key, entry.tag) for entry in islice(entries, _BATCH)]:
                with self._transaction() as database:
                    database.executemany("INSERT OR REPLACE INTO listed VALUES (?, ?)", batch)
        with self._transaction() as database:
            changed = [key for (key,) in database.execute(_DIFFERENCES)]
        for first in range(0, len(changed), _BATCH):
            self._apply(self._catalogue.each(self._read, changed[first : first + _BATCH]))
        self.complete.set()

    def videos(
        self, *, status: Status | None, running: Collection[str], cursor: str | None, limit: int
    ) -> Page[ListedVideo]:
        """Newest first. `running` names the videos that a worker holds just now."""
        held = "id IN (SELECT value FROM json_each(:running))"
        condition = {
            None: "true",
            "running": f"+status = 'queued' AND {held}",
            "queued": f"status = 'queued' AND NOT {held}",
        }.get(status, "status = :status")
        rows = self._query(
            f"SELECT position, body, iif(status = 'queued' AND {held}, 'running', status) "
            f"FROM videos WHERE {condition} AND position < :cursor "
            "ORDER BY position DESC LIMIT :limit + 1",
            status=status,
            running=json.dumps(list(running)),
            cursor=cursor or "g",
            limit=limit,
        )
        items = [ListedVideo(**json.loads(body), status=now) for _, body, now in rows[:limit]]
        return Page(items=items, next=_next_cursor(rows, limit))

    def without_jobs(self, video_ids: Collection[str]) -> list[str]:
        """Those of these videos that have no readable record of an extraction."""
        rows = self._query(
            "SELECT value FROM json_each(:ids) WHERE value NOT IN (SELECT video_id FROM jobs)",
            ids=json.dumps(list(video_ids)),
        )
        return [video_id for (video_id,) in rows]

    def datasets(self, *, cursor: str | None, limit: int) -> Page[Dataset]:
        rows = self._query(
            "SELECT hex(dataset), dataset, json_group_object(facet, clips) FROM counts "
            "WHERE hex(dataset) > :cursor GROUP BY dataset ORDER BY dataset LIMIT :limit + 1",
            cursor=cursor or "",
            limit=limit,
        )
        items = [_dataset(name, json.loads(counts)) for _, name, counts in rows[:limit]]
        return Page(items=items, next=_next_cursor(rows, limit))

    def dataset(self, name: str) -> Dataset:
        counts = self._query("SELECT facet, clips FROM counts WHERE dataset = :name", name=name)
        if not counts:
            raise NotFoundError(f"There is no data set named {name!r}.")
        return _dataset(name, dict(counts))

    def videos_in(
        self,
        dataset: str,
        *,
        unlabelled: bool = False,
        named: str = "",
        cursor: str | None,
        limit: int,
    ) -> Page[DatasetVideo]:
        """A data set's videos by name, each with a summary of its rows.

        With `unlabelled`, only those that have an unlabelled row.
        """
        self.dataset(dataset)
        background = self._catalogue.config(dataset).background
        rows = self._query(
            f"SELECT video_position, body, sum(NOT {_IS_WHOLE}), "
            f"max(iif({_IS_WHOLE}, body, NULL)), "
            "(SELECT body FROM videos WHERE id = json_extract(clips.body, '$.video_id')) "
            "FROM clips INDEXED BY clips_by_video WHERE dataset = :dataset AND facet = :facet "
            "AND video_position > :cursor AND instr(name, :named) "
            "GROUP BY video_position HAVING min(json_array_length(body, '$.labels')) <= :labels "
            "ORDER BY video_position LIMIT :limit + 1",
            labels=0 if unlabelled else math.inf,
            dataset=dataset,
            facet=_ALL,
            named=named.casefold(),
            cursor=cursor or "",
            limit=limit,
        )
        items = []
        for _, any_row, ranges, whole_row, record in rows[:limit]:
            row = LabelledClip.model_validate_json(whole_row or any_row)
            is_open = row.is_whole_video and not row.labels
            seconds = json.loads(record)["seconds"] if record else None
            has_no_action = row.labels in ((), (background,))
            video = DatasetVideo(
                video_id=row.video_id,
                name=row.name,
                seconds=seconds,
                split=row.split,
                ranges=ranges,
                whole=row if row.is_whole_video else None,
                fully_labelled=bool(background) and not is_open,
                is_recording=ranges > 0
                or (has_no_action and (seconds or 0) > _LONGEST_CLIP_SECONDS),
            )
            items.append(video)
        return Page(items=items, next=_next_cursor(rows, limit))

    def clips(
        self,
        dataset: str,
        *,
        label: str | None,
        unlabelled: bool,
        named: str = "",
        cursor: str | None,
        limit: int,
    ) -> Page[LabelledClip]:
        """A data set's rows, by name."""
        self.dataset(dataset)
        rows = self._query(
            "SELECT position, body FROM clips WHERE dataset = :dataset AND facet = :facet "
            "AND position > :cursor AND instr(name, :named) ORDER BY position LIMIT :limit + 1",
            dataset=dataset,
            named=named.casefold(),
            facet=_UNLABELLED if unlabelled else _LABEL + label if label else _ALL,
            cursor=cursor or "",
            limit=limit,
        )
        items = [LabelledClip.model_validate_json(body) for _, body in rows[:limit]]
        return Page(items=items, next=_next_cursor(rows, limit))

    def _read(self, key: str) -> tuple[str, bytes | None, str | None]:
        try:
            content, tag = self._store.get_tagged(key)
            # Reading a damaged record through the catalogue rebuilds it.
            if key.startswith("records/") and not content.endswith(b"}"):
                self._catalogue.find(Path(key).stem)
                content, tag = self._store.get_tagged(key)
            return key, content, tag
        except NotFoundError:
            return key, None, None

    def _apply(self, objects: list[tuple[str, bytes | None, str | None]]) -> None:
        writers = {"records": _put_video, "jobs": _put_job, "labels": _put_clip}
        with self._transaction() as database:
            for key, content, tag in objects:
                database.execute("DELETE FROM objects WHERE key = ?", (key,))
                if tag:
                    database.execute("INSERT INTO objects VALUES (?, ?)", (key, tag))
                try:
                    writers[key.partition("/")[0]](database, key, content)
                except (ValidationError, IndexError):
                    log.warning("%s is damaged, and is left out of the lists.", key)

    def _query(self, statement: str, **values: object) -> list[tuple]:
        if not self.complete.wait(10):
            raise UnavailableError("The lists are still being built from the store.")
        with self._transaction() as database:
            return database.execute(statement, values).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                with self._database:
                    yield self._database
            except sqlite3.DatabaseError as error:
                if not isinstance(error, sqlite3.OperationalError):
                    self._start_afresh()
                raise UnavailableError(f"The index {self._path} failed: {error}.") from error

    def _connect(self) -> None:
        self._database = sqlite3.connect(self._path, check_same_thread=False, timeout=30)
        self._database.executescript(_SCHEMA)

    def _start_afresh(self) -> None:
        self.complete.clear()
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self._path}{suffix}").unlink(missing_ok=True)
        self._connect()


def _put_video(database: sqlite3.Connection, key: str, content: bytes | None) -> None:
    database.execute("DELETE FROM videos WHERE id = ?", (Path(key).stem,))
    if content is not None:
        video = StoredVideo.model_validate_json(content)
        position = f"{round(video.uploaded.timestamp() * 1e6):016x}{video.id[:16]}"
        row = (video.id, position, _status(database, video.id), content)
        database.execute("INSERT OR REPLACE INTO videos VALUES (?, ?, ?, ?)", row)


def _put_job(database: sqlite3.Connection, key: str, content: bytes | None) -> None:
    video_id = Path(key).parent.name
    database.execute("DELETE FROM jobs WHERE video_id = ? AND key = ?", (video_id, key))
    if content is not None and (job := Job.model_validate_json(content)).kind == "extraction":
        database.execute("INSERT INTO jobs VALUES (?, ?, ?)", (video_id, key, job.status))
    status = _status(database, video_id)
    database.execute("UPDATE videos SET status = ? WHERE id = ?", (status, video_id))


def _put_clip(database: sqlite3.Connection, key: str, content: bytes | None) -> None:
    database.execute("DELETE FROM clips WHERE key = ?", (key,))
    if content is not None:
        clip = LabelledClip.model_validate_json(content)
        video = f"{clip.name} {clip.video_id[:16]}"
        order = f"{video} {clip.start or 0:012.3f} {clip.end}"
        order += f" {clip.subject}" if clip.subject else ""
        places = order.encode().hex(), video.encode().hex(), clip.name.casefold()
        facets = {_ALL, *([_LABEL + label for label in clip.labels] or [_UNLABELLED])}
        rows = [(key, clip.dataset, facet, *places, content.decode()) for facet in facets]
        database.executemany("INSERT INTO clips VALUES (?, ?, ?, ?, ?, ?, ?)", rows)


def _status(database: sqlite3.Connection, video_id: str) -> Status:
    rows = database.execute("SELECT DISTINCT status FROM jobs WHERE video_id = ?", (video_id,))
    return overall(status for (status,) in rows)


def _dataset(name: str, counts: dict[str, int]) -> Dataset:
    labels = {key.removeprefix(_LABEL): n for key, n in counts.items() if key.startswith(_LABEL)}
    unlabelled = counts.get(_UNLABELLED, 0)
    return Dataset(name=name, clips=counts[_ALL], unlabelled=unlabelled, labels=labels)


def _next_cursor(rows: list[tuple], limit: int) -> str | None:
    return rows[limit - 1][0] if len(rows) > limit else None
