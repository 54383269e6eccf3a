"""Job records: what was asked for, and how it ended. `kinesight.jobs.attempts` gets jobs done.

A job is unfinished for as long as `pending/<id>` exists. Queues carry only ids, and may lose them.
"""

import hashlib
import json
import operator
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, Literal, Protocol, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, computed_field

from kinesight.clips import Boxes, Clip
from kinesight.errors import NotFoundError
from kinesight.jobs.subjects import SUBJECT_ID, SubjectType, subject_id
from kinesight.presets import Preset
from kinesight.storage.catalogue import Catalogue
from kinesight.store import Store

_JOB_ID = SUBJECT_ID + "-[0-9a-f]{12}"

Status = Literal["queued", "running", "done", "failed", "cancelled"]
# Training takes minutes, so it has a queue and workers of its own and holds up no video.
QueueName = Literal["videos", "training"]


class Problem(BaseModel):
    code: str
    message: str


class Job(BaseModel):
    """Keyed by its kind, subject and parameters, so asking twice costs nothing.

    `start` and `end` narrow the subject to a range of time, in seconds, and `boxes` to a part
    of the picture.
    """

    model_config = ConfigDict(serialize_by_alias=True)

    id: str
    kind: str
    subject_type: SubjectType = "video"
    subject: str = Field(validation_alias=AliasChoices("subject", "video_id"))
    start: float | None = None
    end: float | None = None
    boxes: Boxes = Field(default=(), exclude_if=operator.not_)
    parameters: dict[str, Any] = Field(
        validation_alias=AliasChoices("parameters", "settings"), serialization_alias="settings"
    )
    submitted: datetime = Field(default_factory=lambda: datetime.now(UTC))
    status: Status = "queued"
    progress: float = 0.0
    stage: str | None = None
    # Where the next task goes on, for work that does not save its parts as features.
    bookmark: dict[str, Any] = {}
    error: Problem | None = None
    result: dict[str, Any] | None = None

    @classmethod
    def new(
        cls,
        kind: str,
        subject_type: SubjectType,
        subject: str,
        parameters: dict[str, Any],
        start: float | None = None,
        end: float | None = None,
        boxes: Boxes = (),
    ) -> Self:
        """`subject` is a video's id, or the name of a data set or camera."""
        what = json.dumps([kind, start or None, end, parameters, *boxes], sort_keys=True)
        digest = hashlib.sha256(what.encode()).hexdigest()[:12]
        return cls(
            id=f"{subject_id(subject_type, subject)}-{digest}",
            kind=kind,
            subject_type=subject_type,
            subject=subject,
            start=start,
            end=end,
            boxes=boxes,
            parameters=parameters,
        )

    @classmethod
    def extraction(cls, clip: Clip, preset: Preset) -> Self:
        parameters = preset.model_dump(mode="json")
        part = clip.start, clip.end, clip.boxes
        return cls.new("extraction", "video", clip.video_id, parameters, *part)

    @classmethod
    def timeline(
        cls,
        video_id: str,
        model_version: str,
        threshold: dict[str, float] | None = None,
        **scope: Any,
    ) -> Self:
        """`scope` holds the subjects and zones. Empty values leave the job's id as it is."""
        given = {name: value for name, value in ({"threshold": threshold} | scope).items() if value}
        return cls.new("timeline", "video", video_id, {"model": model_version} | given)

    @classmethod
    def training(cls, dataset: str, revision: str, preset: str) -> Self:
        """`revision` is that of the data set's labels, so changed labels make another job."""
        return cls.new("training", "dataset", dataset, {"revision": revision, "preset": preset})

    @classmethod
    def comparison(cls, dataset: str, revision: str, model_versions: Sequence[str]) -> Self:
        parameters = {"revision": revision, "models": list(model_versions)}
        return cls.new("comparison", "dataset", dataset, parameters)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def video_id(self) -> str | None:
        return self.subject if self.subject_type == "video" else None

    @property
    def clip(self) -> Clip:
        return Clip(self.subject, self.start, self.end, boxes=self.boxes)

    @property
    def is_urgent(self) -> bool:
        """A backlog of extractions can take days, and someone is waiting for any other job."""
        return self.kind != "extraction"

    def afresh(self) -> Self:
        """The same request, with nothing of how it went."""
        request = self.kind, self.subject_type, self.subject, self.parameters
        return self.new(*request, self.start, self.end, self.boxes)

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


def queue_of(job_id: str) -> QueueName:
    return "training" if job_id.startswith("dataset_") else "videos"


def overall(statuses: Iterable[Status]) -> Status:
    """The status of something whose jobs have these."""
    order: list[Status] = ["running", "queued", "failed", "cancelled", "done"]
    return min(statuses, key=order.index, default="queued")


class Jobs:
    """An unfinished job is in its record and in its marker, so either replaces a damaged other."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def submit(self, job: Job, *, again: bool = False) -> tuple[Job, bool]:
        """The job as it stands, and whether it is new.

        A cancelled job starts afresh, and with `again` so does one that is done or has failed.
        """
        known = self.find(job.id)
        if known and known.status == "queued":
            if self.pending(job.id):
                return known, False
            # It has ended this instant, or a deletion that was cut short took its marker.
            known = self.find(job.id)
        if known and known.status in ("done", "failed") and not again:
            return known, False
        if known or self._is_damaged(job.id):
            self.store.delete(job_key(job.id))
        # In this order no record waits without a marker, and none overwrites a worker's answer.
        self.store.put(pending_key(job.id), job.encode(), durable=True)
        self.store.create(job_key(job.id), job.encode())
        return job, True

    def cancel(self, job: Job) -> bool:
        """False if the job has ended. A worker that holds it notices at its next heartbeat."""
        if self.get(job.id).status != "queued":
            return False
        ended = job.encode(status="cancelled", error=None, stage=None, bookmark={})
        self.store.put(job_key(job.id), ended, durable=True)
        self.store.delete(pending_key(job.id))
        return True

    def find(self, job_id: str) -> Job | None:
        """The record, which says `queued` until the job has ended."""
        content = self.store.find(job_key(job_id)) if re.fullmatch(_JOB_ID, job_id) else None
        if content is None:
            return None
        return _parsed(content) or _parsed(self.store.find(pending_key(job_id)))

    def get(self, job_id: str) -> Job:
        if job := self.find(job_id):
            return job
        raise NotFoundError(f"There is no job {job_id[:85]}.")

    def pending(self, job_id: str) -> Job | None:
        """An unfinished job, with the progress that earlier tasks have saved."""
        content = self.store.find(pending_key(job_id))
        if content is None:
            return None
        job = _parsed(content) or self.find(job_id)
        if job and job.status == "queued":
            return job
        self.store.delete(pending_key(job_id))
        return None

    def notes(
        self, prefix: Literal["pending", "claims", "retries", "reports"]
    ) -> list[tuple[str, str]]:
        """The keys under a prefix with the jobs that they are about, oldest first."""
        entries = sorted(self.store.entries(prefix), key=lambda entry: entry.modified)
        found = (re.fullmatch(rf"{prefix}/({_JOB_ID})(\.[\w-]+)?", entry.key) for entry in entries)
        return [(match[0], match[1]) for match in found if match]

    def of_video(self, video_id: str) -> list[Job]:
        names = (key.rpartition("/")[2] for key in self.store.keys(f"jobs/{video_id}"))
        ids = (f"{video_id}-{name.removesuffix('.json')}" for name in names)
        return [job for job in Catalogue(self.store).each(self.find, ids) if job]

    def of_dataset(self, name: str) -> Iterator[Job]:
        """Those that were submitted or have ended most recently come first."""
        subject = subject_id("dataset", name)
        entries = self.store.entries(f"jobs/{subject}")
        for entry in sorted(entries, key=lambda entry: entry.modified, reverse=True):
            if job := self.find(f"{subject}-{entry.key.rpartition('/')[2].removesuffix('.json')}"):
                yield job

    def _is_damaged(self, job_id: str) -> bool:
        content = self.store.find(job_key(job_id))
        return content is not None and not _parsed(content)


def _parsed(content: bytes | None) -> Job | None:
    with suppress(ValidationError):
        return Job.model_validate_json(content or b"")
    return None
