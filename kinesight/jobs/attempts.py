"""Attempts, heartbeats and requeueing, for local workers and Celery alike.

Try number n of a job belongs to whoever creates `claims/<id>.<n>`, and keeps rewriting it. The
sweeper marks a silent claim as dead, which opens the next number. Work is idempotent, so a worker
that was given up too early only does it twice.
"""

import faulthandler
import logging
import math
import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel

from kinesight.errors import KinesightError, UnavailableError
from kinesight.jobs.records import Dispatcher, Job, Jobs, Problem, job_key, pending_key, video_of
from kinesight.settings import ServiceSettings
from kinesight.storage.catalogue import Catalogue, StoredVideo
from kinesight.store import Store

MAX_TRIES = 3
log = logging.getLogger("kinesight.jobs")


@dataclass(frozen=True)
class Paused:
    """There is more to do. The job's next task is handed the bookmark."""

    bookmark: dict[str, Any] = field(default_factory=dict)


# Does one bounded task of a job, and returns the result if that was the last.
Work = Callable[[Job, StoredVideo, Callable[[float], None]], dict[str, Any] | Paused]


class Claim(BaseModel):
    owner: str
    beat: int = 0
    progress: float = 0.0
    died_of: str | None = None


class Report(BaseModel):
    """Left by a worker after each task, for the API's index and metrics."""

    kind: str
    outcome: Literal["done", "failed", "paused"]
    code: str | None = None
    work_seconds: float
    queue_seconds: float | None = None


class _WithdrawnError(Exception):
    """The video was deleted, or another worker has finished the job."""


class Attempt:
    """One worker's turn at one job."""

    def __init__(self, store: Store, job_id: str, settings: ServiceSettings) -> None:
        self._store, self._job_id, self._settings = store, job_id, settings
        self._jobs, self._catalogue = Jobs(store), Catalogue(store)
        self._claim = Claim(owner=secrets.token_hex(8))
        self._keys: list[str] = []
        self._earlier_deaths: list[str] = []
        self._withdrawn = False

    def run(self, work: Work) -> Job | None:
        """Returns the job if it should be queued again at once."""
        try:
            if not self._take():
                return None
            with self._heartbeat():
                again = self._perform(work)
            for key in self._keys:
                self._patiently(partial(self._store.delete, key))
            return again
        except UnavailableError as error:
            # An outage is not the video's fault, so it costs no try. The sweeper sends it again.
            self._log(logging.WARNING, f"has to wait: {error}")
            with suppress(UnavailableError):
                self._save_progress(error=Problem(code=error.code, message=str(error)))
            self._patiently(self._give_back)
        except Exception as error:
            log.exception("video=%s job=%s crashed", *self._job_id.split("-"))
            self._claim.died_of = f"{type(error).__name__}: {error}".partition("\n")[0]
            with suppress(UnavailableError, IndexError):
                self._store.put(self._keys[-1], self._claim.model_dump_json().encode())
        return None

    def _take(self) -> bool:
        key, claim, self._earlier_deaths = _open_try(self._store, self._job_id)
        if claim or not self._store.create(key, self._claim.model_dump_json().encode()):
            return False
        self._keys = [_claim_key(self._job_id, n + 1) for n in range(len(self._earlier_deaths) + 1)]
        return True

    def _perform(self, work: Work) -> Job | None:
        video_id = video_of(self._job_id)
        job, video = self._jobs.pending(self._job_id), self._catalogue.find(video_id)
        again = False
        if job and video:
            with suppress(_WithdrawnError):
                again = self._work_on(job, video, work)
        # Looked at after the last write, so that a deletion at any moment leaves nothing behind.
        if video and video == self._catalogue.find(video_id):
            return job if again else None
        if not job and not self._earlier_deaths:
            return None
        self._log(logging.INFO, "was dropped, as its video was deleted")
        self._store.delete_below(f"features/{video_id}")
        if job:
            self._store.delete(pending_key(job.id))
            self._store.delete(job_key(job.id))
            if self._catalogue.find(video_id) and self._jobs.submit(job.afresh())[1]:
                return job
        return None

    def _work_on(self, job: Job, video: StoredVideo, work: Work) -> bool:
        began, result, problem = time.time(), None, None
        if len(self._earlier_deaths) >= MAX_TRIES:
            cause = self._earlier_deaths[-1]
            message = f"{video.name} was given up after {MAX_TRIES} tries: {cause}"
            problem = Problem(code="crashed", message=message)
        else:
            self._log(logging.INFO, f"began {job.kind}, try {len(self._keys)}")
            try:
                self._advance(job.progress)
                result = work(job, video, self._advance)
            except UnavailableError:
                raise
            except KinesightError as error:
                problem = Problem(code=error.code, message=str(error))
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
        return report.outcome == "paused"

    def _save_progress(self, **changes: Any) -> None:
        if self._keys and (job := self._jobs.pending(self._job_id)):
            progress = max(job.progress, self._claim.progress)
            self._store.put(pending_key(job.id), job.encode(progress=progress, **changes))

    def _advance(self, progress: float) -> None:
        if self._withdrawn:
            raise _WithdrawnError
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
                with suppress(UnavailableError):
                    self._store.put(self._keys[-1], self._claim.model_dump_json().encode())
                    self._withdrawn = not self._store.exists(pending_key(self._job_id))

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            faulthandler.cancel_dump_traceback_later()
            stop.set()
            thread.join()

    def _patiently(self, release: Callable[[], None]) -> None:
        """Waits out an outage, since a claim left behind would count as a crash."""
        while True:
            with suppress(UnavailableError):
                return release()
            time.sleep(self._settings.heartbeat_seconds)

    def _give_back(self) -> None:
        # If the video is gone the claim stays, so that a sweep sends someone to clear up.
        if self._keys and self._jobs.pending(self._job_id):
            self._store.delete(self._keys[-1])

    def _log(self, level: int, text: str) -> None:
        log.log(level, "video=%s job=%s %s", *self._job_id.split("-"), text)


def _claim_key(job_id: str, number: int) -> str:
    return f"claims/{job_id}.{number}"


def _open_try(store: Store, job_id: str) -> tuple[str, Claim | None, list[str]]:
    """The key and holder of the first try that has not died, and what the earlier ones died of."""
    deaths: list[str] = []
    while True:
        key = _claim_key(job_id, len(deaths) + 1)
        claim = _read_claim(store, key)
        if not claim or not claim.died_of:
            return key, claim, deaths
        deaths.append(claim.died_of)


def _read_claim(store: Store, key: str) -> Claim | None:
    content = store.find(key)
    if content == b"":
        return Claim(owner="", died_of="its machine lost power.")
    return Claim.model_validate_json(content) if content else None


def up_to_date(store: Store, job: Job) -> Job:
    """A record, with `running` and the progress filled in if it has not ended."""
    if job.status != "queued":
        return job
    job = Jobs(store).pending(job.id) or job
    _, claim, _ = _open_try(store, job.id)
    if not claim:
        return job
    progress = max(job.progress, claim.progress)
    return job.model_copy(update={"status": "running", "progress": progress})


def give_back(store: Store, job_id: str) -> None:
    """Frees the job of a worker that was stopped on purpose, at no cost in tries."""
    key, claim, _ = _open_try(store, job_id)
    if claim and Jobs(store).pending(job_id):
        store.delete(key)


@dataclass(frozen=True)
class Sweep:
    waiting: int
    running: int
    deaths: int


class Sweeper:
    """Sends again what dead workers and lost queues have dropped. Any number may run."""

    def __init__(self, store: Store, dispatcher: Dispatcher, settings: ServiceSettings) -> None:
        self._store, self._jobs, self._dispatcher = store, Jobs(store), dispatcher
        # Silence is counted in sweeps, so neither a wrong clock nor an outage condemns a worker.
        silence = max(settings.stale_seconds, 3 * settings.heartbeat_seconds)
        self._patience = math.ceil(silence / settings.sweep_seconds)
        self._silent: dict[tuple[str, str, int], int] = {}

    def sweep(self) -> Sweep:
        before, self._silent = self._silent, {}
        alive, dead, deaths = set(), set(), []
        for key, job_id in self._jobs.notes("claims"):
            claim = _read_claim(self._store, key)
            if claim and claim.died_of:
                dead.add(job_id)
            elif claim:
                pulse = (key, claim.owner, claim.beat)
                self._silent[pulse] = before.get(pulse, -1) + 1
                alive.add(job_id)
                if self._silent[pulse] >= self._patience:
                    claim.died_of = "its worker crashed, hung or was killed."
                    self._store.put(key, claim.model_dump_json().encode())
                    log.warning("video=%s job=%s lost its worker", *job_id.split("-"))
                    deaths.append(job_id)
        for job_id in deaths:
            self._dispatcher.send(job_id, urgent=True)
        waiting = self._dispatcher.waiting()
        if not waiting:
            pending = [job_id for _, job_id in self._jobs.notes("pending")]
            for job_id in dict.fromkeys([*dead, *pending]):
                if job_id not in alive:
                    self._dispatcher.send(job_id)
                    waiting += 1
        return Sweep(waiting, running=len(alive) - len(deaths), deaths=len(deaths))
