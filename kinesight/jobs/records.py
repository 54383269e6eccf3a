"""Job records: what was asked for, and how it ended. `kinesight.jobs.attempts` gets jobs done.

A job is owed for as long as `pending/<id>` exists. Queues carry only ids, and may lose them.
"""

import hashlib
import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any, Literal, Protocol, Self

from pydantic import BaseModel, Field

from kinesight.clips import Clip
from kinesight.errors import NotFoundError
from kinesight.presets import Preset
from kinesight.store import Store

_JOB_ID = "[0-9a-f]{64}-[0-9a-f]{12}"

Kind = Literal["extraction", "timeline"]
Status = Literal["queued", "running", "done", "failed"]


class Problem(BaseModel):
    code: str
    message: str


class Job(BaseModel):
    """Keyed by its kind, clip and settings, so asking twice costs nothing."""

    id: str
    kind: Kind
    video_id: str
    start: float | None = None
    end: float | None = None
    settings: dict[str, Any]
    submitted: datetime = Field(default_factory=lambda: datetime.now(UTC))
    status: Status = "queued"
    progress: float = 0.0
    # Where the next task goes on, for work that does not save its parts as features.
    bookmark: dict[str, Any] = {}
    error: Problem | None = None
    result: dict[str, Any] | None = None

    @classmethod
    def extraction(cls, clip: Clip, preset: Preset) -> Self:
        return cls._keyed("extraction", clip, preset.model_dump(mode="json"))

    @classmethod
    def timeline(cls, video_id: str, model_version: str) -> Self:
        return cls._keyed("timeline", Clip(video_id), {"model": model_version})

    @classmethod
    def _keyed(cls, kind: Kind, clip: Clip, settings: dict[str, Any]) -> Self:
        what = json.dumps([kind, clip.start or None, clip.end, settings], sort_keys=True)
        return cls(
            id=f"{clip.video_id}-{hashlib.sha256(what.encode()).hexdigest()[:12]}",
            kind=kind,
            video_id=clip.video_id,
            start=clip.start,
            end=clip.end,
            settings=settings,
        )

    @property
    def clip(self) -> Clip:
        return Clip(self.video_id, self.start, self.end)

    @property
    def is_urgent(self) -> bool:
        """Someone is waiting for a timeline, and a backlog of uploads can take days."""
        return self.kind == "timeline"

    def afresh(self) -> Self:
        """The same request, with nothing of how it went."""
        return self._keyed(self.kind, self.clip, self.settings)

    def encode(self, **changes: Any) -> bytes:
        return self.model_copy(update=changes).model_dump_json().encode()


class Dispatcher(Protocol):
    """A queue of job ids. It raises UnavailableError when it is out of reach."""

    def send(self, job_id: str, *, urgent: bool = False) -> None: ...

    def waiting(self) -> int: ...


def job_key(job_id: str) -> str:
    return f"jobs/{job_id.replace('-', '/')}.json"


def pending_key(job_id: str) -> str:
    return f"pending/{job_id}"


def video_of(job_id: str) -> str:
    return job_id.partition("-")[0]


def overall(statuses: Iterable[Status]) -> Status:
    """The status of a video whose clips have these."""
    order: list[Status] = ["running", "queued", "failed", "done"]
    return min(statuses, key=order.index, default="queued")


class Jobs:
    def __init__(self, store: Store) -> None:
        self.store = store

    def submit(self, job: Job, *, again: bool = False) -> tuple[Job, bool]:
        """The job as it stands, and whether it is new. `again` reopens one that has ended."""
        known = self.find(job.id)
        if known and known.status == "queued":
            if self.pending(job.id):
                return known, False
            # It has ended this instant, or a deletion that was cut short took its marker.
            known = self.find(job.id)
        if known and known.status != "queued" and not again:
            return known, False
        if known and again:
            self.store.delete(job_key(job.id))
        # In this order no record waits without a marker, and none overwrites a worker's answer.
        self.store.put(pending_key(job.id), job.encode(), durable=True)
        self.store.create(job_key(job.id), job.encode())
        return job, True

    def find(self, job_id: str) -> Job | None:
        """The record, which says `queued` until the job has ended."""
        return self._read(job_key(job_id)) if re.fullmatch(_JOB_ID, job_id) else None

    def get(self, job_id: str) -> Job:
        if job := self.find(job_id):
            return job
        raise NotFoundError(f"There is no job {job_id[:77]}.")

    def pending(self, job_id: str) -> Job | None:
        """A job that is still owed, with the progress that earlier tasks have saved."""
        return self._read(pending_key(job_id))

    def notes(self, prefix: Literal["pending", "claims", "reports"]) -> list[tuple[str, str]]:
        """The keys under a prefix with the jobs that they are about, oldest first."""
        entries = sorted(self.store.entries(prefix), key=lambda entry: entry.modified)
        found = (re.fullmatch(rf"{prefix}/({_JOB_ID})(\.\w+)?", entry.key) for entry in entries)
        return [(match[0], match[1]) for match in found if match]

    def of_video(self, video_id: str) -> list[Job]:
        return [job for job in map(self._read, self.store.keys(f"jobs/{video_id}")) if job]

    def _read(self, key: str) -> Job | None:
        content = self.store.find(key)
        return Job.model_validate_json(content) if content else None
