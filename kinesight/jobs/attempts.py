"""One worker's turn at one job, for local workers and Celery alike."""

import faulthandler
import logging
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Protocol, TypeVar

from pydantic import BaseModel

from kinesight.errors import KinesightError, StoreRefusedError, UnavailableError
from kinesight.jobs import subjects
from kinesight.jobs.claims import Claim, claim_key, give_back, open_try
from kinesight.jobs.crashes import MAX_TRIES, CrashError, crash_of_exception, given_up
from kinesight.jobs.records import Job, Jobs, Problem, job_key, pending_key
from kinesight.settings import ServiceSettings
from kinesight.store import Store

log = logging.getLogger("kinesight.jobs")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Paused:
    """There is more to do. The job's next task is handed the bookmark."""

    bookmark: dict[str, Any] = field(default_factory=dict)


class OnFraction(Protocol):
    """Takes the fraction done. It raises once the job is cancelled, which stops the work."""

    def __call__(self, fraction: float, stage: str | None = None, /) -> None: ...


Outcome = dict[str, Any] | Paused
# Does one bounded task of a job, and returns the result if that was the last.
Work = Callable[[Job, OnFraction], Outcome]


class Report(BaseModel):
    """Left by a worker after each task, for the API's index and metrics."""

    kind: str
    outcome: Literal["done", "failed", "paused"]
    code: str | None = None
    work_seconds: float
    queue_seconds: float | None = None


class _WithdrawnError(Exception):
    """The job was cancelled or deleted, or another worker has finished it."""


def patiently(action: Callable[[], Result], settings: ServiceSettings) -> Result:
    """Waits out an outage of the store."""
    logged = False
    while True:
        try:
            return action()
        except UnavailableError as error:
            if not logged:
                log.warning("Waiting for the store: %s", error)
            logged = True
        time.sleep(settings.heartbeat_seconds)


class Attempt:
    def __init__(
        self, store: Store, job_id: str, settings: ServiceSettings, owner: str | None = None
    ) -> None:
        self._store, self._job_id, self._settings = store, job_id, settings
        self._jobs, self._retry_key = Jobs(store), f"retries/{job_id}"
        self._claim = Claim(owner=owner or secrets.token_hex(8))
        self._keys: list[str] = []
        self._earlier_deaths: list[str] = []
        self._withdrawn = False

    def run(self, work: Work) -> Job | None:
        """Returns the job if it should be queued again at once."""
        try:
            if not self._take():
                return None
            with self._heartbeat():
                self._perform(work)
            # A claim left behind would count as a crash.
            for key in (self._retry_key, *reversed(self._keys)):
                patiently(partial(self._store.delete, key), self._settings)
            self._keys = []
            return self._jobs.pending(self._job_id)
        except (UnavailableError, StoreRefusedError) as error:
            self._postpone(error)
        except Exception as error:
            prefix, is_explained = subjects.log_prefix(self._job_id), isinstance(error, CrashError)
            log.error("%s crashed: %s", prefix, error, exc_info=not is_explained)
            self._claim.died_of = str(crash_of_exception(error))
            with suppress(KinesightError, IndexError):
                self._store.put(self._keys[-1], self._claim.encode())
        return None

    def _take(self) -> bool:
        key, claim, self._earlier_deaths = open_try(self._store, self._job_id)
        if claim or not self._store.create(key, self._claim.encode()):
            return False
        self._keys = [claim_key(self._job_id, n + 1) for n in range(len(self._earlier_deaths) + 1)]
        return True

    def _postpone(self, error: KinesightError) -> None:
        """An outage is not the job's fault, so it costs no try. The sweeper sends it again."""
        level = logging.WARNING if isinstance(error, UnavailableError) else logging.ERROR
        self._log(level, f"has to wait: {error}")
        with suppress(KinesightError):
            self._save_progress(error=Problem(code=error.code, message=str(error)))
        with suppress(StoreRefusedError):
            if self._keys:
                patiently(partial(give_back, self._store, self._job_id), self._settings)
            patiently(partial(self._store.put, self._retry_key, b""), self._settings)

    def _perform(self, work: Work) -> None:
        subject = subjects.subject_of(self._job_id)
        job, revision = self._jobs.pending(self._job_id), subjects.revision(self._store, subject)
        if job and revision is not None:
            try:
                self._work_on(job, work)
            except _WithdrawnError:
                self._log(logging.INFO, "stopped, as it is no longer wanted")
        # Looked at after the last write, so that a deletion at any moment leaves nothing behind.
        now = subjects.revision(self._store, subject)
        if (now is not None and now == revision) or not (job or self._earlier_deaths):
            return
        self._log(logging.INFO, "was dropped, as its subject was deleted")
        subjects.discard_results(self._store, subject)
        if job:
            self._store.delete(pending_key(job.id))
            self._store.delete(job_key(job.id))
            if subjects.revision(self._store, subject) is not None:
                self._jobs.submit(job.afresh())

    def _work_on(self, job: Job, work: Work) -> None:
        self._stop_if_ended()
        began, result, problem = time.time(), None, None
        has_tries_left = len(self._earlier_deaths) < MAX_TRIES
        try:
            if not has_tries_left:
                name = subjects.display_name(self._store, job.subject)
                raise given_up(name, self._earlier_deaths[-1])
            self._log(logging.INFO, f"began {job.kind}, try {len(self._keys)}")
            self._advance(job.progress)
            result = work(job, self._advance)
        except UnavailableError:
            raise
        except KinesightError as error:
            # A process that the work started has died, which costs a try as this one's death does.
            if isinstance(error, CrashError) and has_tries_left:
                raise
            problem = Problem(code=error.code, message=str(error))
        self._stop_if_ended()
        report = Report(
            kind=job.kind,
            outcome="failed" if problem else "paused" if isinstance(result, Paused) else "done",
            code=problem.code if problem else None,
            work_seconds=time.time() - began,
            queue_seconds=None if job.progress else max(0, began - job.submitted.timestamp()),
        )
        if isinstance(result, Paused):
            self._save_progress(error=None, bookmark=result.bookmark)
        else:
            progress = max(job.progress, self._claim.progress) if problem else 1.0
            ended = job.encode(
                status=report.outcome, progress=progress, error=problem, result=result, bookmark={}
            )
            self._store.put(job_key(job.id), ended, durable=True)
        self._store.put(f"reports/{job.id}.{self._claim.owner}", report.model_dump_json().encode())
        if report.outcome != "paused":
            self._store.delete(pending_key(job.id))
        because = f": {problem.message}" if problem else ""
        self._log(logging.INFO, f"{report.outcome} after {report.work_seconds:.1f} s{because}")

    def _stop_if_ended(self) -> None:
        """A job that has ended is never overwritten, even if its marker was left behind."""
        record = self._jobs.find(self._job_id)
        if record and record.status != "queued":
            self._store.delete(pending_key(self._job_id))
            raise _WithdrawnError

    def _save_progress(self, **changes: Any) -> None:
        if self._keys and (job := self._jobs.pending(self._job_id)):
            progress = max(job.progress, self._claim.progress)
            self._store.put(pending_key(job.id), job.encode(progress=progress, **changes))

    def _advance(self, progress: float, stage: str | None = None) -> None:
        if self._withdrawn:
            raise _WithdrawnError
        self._claim.stage = stage
        self._claim.progress = max(self._claim.progress, progress)
        # A hung decoder cannot be interrupted. Ending the process turns the hang into a crash.
        faulthandler.dump_traceback_later(
            self._settings.stall_seconds, exit=True, file=sys.__stderr__ or 2
        )

    @contextmanager
    def _heartbeat(self) -> Iterator[None]:
        stop = threading.Event()

        def beat() -> None:
            while not stop.wait(self._settings.heartbeat_seconds):
                self._claim.beat += 1
                with suppress(KinesightError):
                    self._store.put(self._keys[-1], self._claim.encode())
                    self._withdrawn = not self._store.exists(pending_key(self._job_id))

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            stop.set()
            thread.join()

    def _log(self, level: int, text: str) -> None:
        log.log(level, "%s %s", subjects.log_prefix(self._job_id), text)
